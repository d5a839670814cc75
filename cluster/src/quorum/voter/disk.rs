//! Looks after a voter's disk: warns while it is slow, and reopens the store after a failure.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::quorum::peers::QuorumPeers;
use crate::quorum::store::{StoreChange, VoterStore};

/// Warns of a slow disk, and measures it from time to time, because an idle voter would not notice
/// its recovery. It never returns, and writes nothing to a disk that is not slow.
pub(super) async fn watch_disk(peers: &QuorumPeers, store: &Arc<VoterStore>) {
    let timing = peers.timing();
    loop {
        sleep(timing.heartbeat()).await;
        let disk = store.disk_state();
        if disk.write_time() <= timing.slow_write() {
            continue;
        }
        peers.warn(format!(
            "this voter has a slow disk: a write to {} takes more than {:?}, which delays elections \
             and the moves of shards",
            store_name(peers),
            timing.slow_write()
        ));
        let idle_for = disk.last_write.map(|write| write.started_at.elapsed() - write.took);
        if !disk.is_writing() && idle_for >= Some(timing.probe_interval()) {
            // The voter's main task deals with a failure.
            let _ = store.save(&**peers.cluster.network.platform(), StoreChange::Probe).await;
        }
    }
}

/// Tries to reopen a failed store until that succeeds. It waits for `delay` before each attempt,
/// and lengthens `delay` each time.
pub(super) async fn reopen_store(
    peers: &QuorumPeers,
    store: &Arc<VoterStore>,
    delay: &mut Duration,
) {
    loop {
        sleep(*delay).await;
        // The delay soon exceeds the election timeout, so a leader that keeps failing is replaced.
        *delay = (*delay * 4).min(peers.timing().lease / 2);
        match store.reopen(&**peers.cluster.network.platform()).await {
            Ok(()) => return,
            Err(error) => {
                peers.warn(format!("this voter cannot reopen {} yet: {error}", store_name(peers)));
            }
        }
    }
}

pub(super) fn store_name(peers: &QuorumPeers) -> String {
    match &peers.settings.data_dir {
        Some(folder) => format!("the store in {folder:?}"),
        None => "its store".to_owned(),
    }
}
