//! Leaving the cluster and stopping the node.

use std::sync::Arc;
use std::time::Duration;

use airside_core::Shutdown;
use airside_core::internal::util::deadline_after;
use airside_remote::Network;
use tokio::time::{Instant, sleep, timeout};

use super::{Cluster, run_on};
use crate::membership::MembershipCommand;

/// How long other nodes get to react to the news that this node is leaving. Groups and plain refs
/// have no routees to withdraw, so there is no event that this node could wait for.
const LEAVE_NOTICE: Duration = Duration::from_millis(250);
/// The longest time that a leaving node reserves for closing its connections.
const MAX_GOODBYE_TIME: Duration = Duration::from_secs(2);
/// How long a node whose actors have stopped waits for its last messages to entities.
#[cfg(feature = "entities")]
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// How long it then waits for its last publications to arrive.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(5);

impl Cluster {
    /// Returns a future that resolves when the node has left.
    ///
    /// Dropping the future before that stops the network, so that a node whose runtime has ended
    /// does not look alive to its peers.
    pub fn shutdown_guard(&self) -> impl Future<Output = ()> + use<> {
        let guard = ShutdownGuard(self.context.network.clone());
        async move { guard.0.closed().await }
    }

    /// Leaves the cluster within `deadline`.
    ///
    /// The node tells the other members to send it no new work, and waits until they have moved
    /// their work away. Then it stops every actor and says goodbye to its peers.
    pub async fn leave(&self, deadline: Duration) -> Shutdown {
        let end = deadline_after(deadline);
        let time_left = || end.duration_since(Instant::now());
        let goodbye_time = MAX_GOODBYE_TIME.min(deadline / 8);
        #[cfg(feature = "entities")]
        if let Some(sharding) = &self.sharding {
            let _ = timeout(deadline / 8, sharding.catch_up()).await;
        }
        if self.membership.send(MembershipCommand::Leave).is_ok() {
            let _ = timeout(deadline / 2, self.drain()).await;
        }
        let shutdown = self.system.shutdown(time_left().saturating_sub(goodbye_time)).await;
        #[cfg(feature = "entities")]
        if let Some(sharding) = &self.sharding {
            let flush_timeout = time_left().saturating_sub(goodbye_time).min(FLUSH_TIMEOUT);
            let _ = timeout(flush_timeout, sharding.flush()).await;
        }
        let publish_timeout = time_left().saturating_sub(goodbye_time).min(PUBLISH_TIMEOUT);
        let _ = timeout(publish_timeout, self.pubsub.finish_publishing()).await;
        let network = self.context.network.clone();
        let close_timeout = goodbye_time.min(time_left() * 9 / 10);
        let platform = self.network().platform();
        run_on(&platform.task_spawner(), async move { network.close(close_timeout).await }).await;
        platform.stop().await;
        #[cfg(feature = "entities")]
        if let Some(sharding) = &self.sharding {
            sharding.close();
        }
        shutdown
    }

    /// Waits until the other members have moved their work away.
    async fn drain(&self) {
        let notice = if self.members().len() > 1 { LEAVE_NOTICE } else { Duration::ZERO };
        let hand_off = async {
            #[cfg(feature = "entities")]
            if let Some(sharding) = &self.sharding {
                sharding.hand_off_all().await;
            }
        };
        tokio::join!(biased; hand_off, self.hosted_routees.drain(), sleep(notice));
        self.network().flushed().await;
    }
}

/// Stops a node's network when it is dropped.
struct ShutdownGuard(Arc<Network>);

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        if !self.0.is_closed() {
            self.0.abandon();
            drop(self.0.platform().stop());
        }
    }
}
