//! The `recover` command.

use airside_core::Config;

use super::exit::CliError;

#[cfg(feature = "entities")]
pub(super) async fn recover(config: &Config) -> Result<(), CliError> {
    use airside_cluster::{ClusterSettings, Recovery};

    use super::exit::print_line;

    let quorum = ClusterSettings::read(config)?.quorum;
    let folder =
        quorum.data_dir.ok_or(CliError::Usage("name the voter's folder with --data-dir".into()))?;
    if !folder.is_dir() {
        return Err(CliError::Usage(format!(
            "there is no folder {folder:?}; create it if it was lost"
        )));
    }
    let recovery = Recovery::prepare(&folder).map_err(CliError::failed)?;
    let wait = recovery.longest_lease.max(quorum.lease);
    let fence = recovery.fence;
    print_line(format_args!("Waiting {wait:?} for the leases of the old quorum to run out."));
    tokio::time::sleep(wait).await;
    recovery.finish().map_err(CliError::failed)?;
    print_line(format_args!(
        "{folder:?} now begins a new quorum, whose fences are above {fence}.\n\
         Start this voter, and the others with empty folders."
    ));
    Ok(())
}

#[cfg(not(feature = "entities"))]
pub(super) async fn recover(_: &Config) -> Result<(), CliError> {
    Err(CliError::Usage("this program is built without the entities feature of airside".into()))
}
