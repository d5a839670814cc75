//! The `recover` command.

use airside_core::Config;

use super::exit::Exit;

#[cfg(feature = "entities")]
pub(super) async fn recover(config: &Config) -> Result<(), Exit> {
    use airside_cluster::{Recovery, Settings};

    use super::exit::say;

    let quorum = Settings::read(config)?.quorum;
    let folder =
        quorum.data_dir.ok_or(Exit::Usage("name the voter's folder with --data-dir".into()))?;
    if !folder.is_dir() {
        return Err(Exit::Usage(format!(
            "there is no folder {folder:?}; create it if it was lost"
        )));
    }
    let recovery = Recovery::prepare(&folder).map_err(Exit::failed)?;
    let (wait, fence) = (recovery.longest_lease.max(quorum.lease), recovery.fence);
    say(format_args!("Waiting {wait:?} for the leases of the old quorum to run out."));
    tokio::time::sleep(wait).await;
    recovery.finish().map_err(Exit::failed)?;
    say(format_args!(
        "{folder:?} now begins a new quorum, whose fences are above {fence}.\n\
         Start this voter, and the others with empty folders."
    ));
    Ok(())
}

#[cfg(not(feature = "entities"))]
pub(super) async fn recover(_: &Config) -> Result<(), Exit> {
    Err(Exit::Usage("this program is built without the entities feature of airside".into()))
}
