//! A subscriber that keeps all that it gets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use airside::testkit::Simulation;
use airside::{Gap, Node, RemoteMessage, Subscription};
use futures_util::FutureExt;

/// What one subscriber has got so far.
pub(crate) struct Feed<M>(Arc<Mutex<Vec<Result<M, Gap>>>>);

impl<M: RemoteMessage + Clone + Sync> Feed<M> {
    /// Subscribes to `topic`, and reads it in a task of `node`.
    pub(crate) async fn start(sim: &Simulation, node: &Node, topic: &str) -> Self {
        Self::with_pause(sim, node, topic, Duration::ZERO).await
    }

    /// Does the same as `start`, but the subscriber takes `pause` for each message.
    pub(crate) async fn with_pause(
        sim: &Simulation,
        node: &Node,
        topic: &str,
        pause: Duration,
    ) -> Self {
        let mut subscription = node.topic::<M>(topic).subscribe().await.unwrap();
        let items = Arc::<Mutex<Vec<_>>>::default();
        let feed = Self(items.clone());
        sim.spawn_on(node.address(), async move {
            while let Some(item) = subscription.next().await {
                items.lock().unwrap().push(item);
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
            }
        });
        feed
    }

    pub(crate) fn items(&self) -> Vec<Result<M, Gap>> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn messages(&self) -> Vec<M> {
        self.items().into_iter().flatten().collect()
    }

    pub(crate) fn gaps(&self) -> Vec<Gap> {
        self.items().into_iter().filter_map(Result::err).collect()
    }
}

/// Takes what `subscription` can give without waiting.
pub(crate) fn ready<M: Clone>(subscription: &mut Subscription<M>) -> Vec<Result<M, Gap>> {
    let next = || tokio::task::unconstrained(subscription.next()).now_or_never().flatten();
    std::iter::from_fn(next).collect()
}

/// Asserts that `items` are the numbers below `end` in order, with a gap wherever some are missing.
#[track_caller]
pub(crate) fn assert_complete_or_gaps(items: &[Result<u64, Gap>], end: u64) {
    let (mut next, mut has_gap) = (0, false);
    for item in items.iter().chain([&Ok(end)]) {
        match *item {
            Ok(number) => {
                assert!(number == next || (number > next && has_gap), "{number} for {next}");
                (next, has_gap) = (number + 1, false);
            }
            Err(_) => has_gap = true,
        }
    }
}
