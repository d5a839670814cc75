//! The task that makes a projection read, while the projection runs on this node.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use airside_core::ActorRef;
use airside_core::internal::trace::unsampled;
use airside_core::internal::util::Lock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::Projection;
use super::entity::{ProjectionMessage, source_shards};
use crate::runtime::DurableRuntime;
use crate::shard::NudgeTarget;

const MAX_EVENTS: usize = 4096;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(10);

/// The shards that may have events which the projection has not read.
#[derive(Default)]
pub(super) struct UnreadShards {
    shards: Lock<BTreeSet<u16>>,
    added: Notify,
}

impl NudgeTarget for UnreadShards {
    fn nudge(&self, shards: &[u16]) {
        self.shards.lock().extend(shards);
        self.added.notify_one();
    }
}

pub(super) async fn run<P: Projection>(
    runtime: &DurableRuntime,
    projection: &ActorRef<ProjectionMessage<P::View>>,
    unread: &UnreadShards,
) {
    let mut next_poll = Instant::now();
    let mut limit = MAX_EVENTS;
    let mut backoff = FIRST_BACKOFF;
    for round in 0_usize.. {
        if Instant::now() >= next_poll {
            next_poll = Instant::now() + runtime.settings.poll_interval;
            unread.shards.lock().extend(0..source_shards::<P>());
        }
        let mut shards = Vec::from_iter(mem::take(&mut *unread.shards.lock()));
        let is_here =
            runtime.sharding().owner(P::NAME, 0).as_ref() == Some(runtime.cluster.network().id());
        if shards.is_empty() || !is_here {
            let _ = timeout_at(next_poll, unread.added.notified()).await;
            continue;
        }
        // A poll may end before the last shards. The order rotates, so that no shard starves.
        let first = round % shards.len();
        shards.rotate_left(first);
        let poll = |reply| ProjectionMessage::Poll { shards: shards.clone(), limit, reply };
        // There is no timeout, because a second poll would only queue behind a slow one.
        match unsampled(projection.ask(poll, Duration::MAX)).await {
            Ok(unfinished) => {
                unread.shards.lock().extend(unfinished);
                limit = MAX_EVENTS.min(limit * 2);
                backoff = FIRST_BACKOFF;
            }
            // The entity has logged the failure. Small polls commit the events before the one that
            // fails, so that those are not applied again at every attempt.
            Err(_) => {
                unread.shards.lock().extend(shards);
                limit = 1;
                sleep(backoff).await;
                backoff = MAX_BACKOFF.min(backoff * 2);
            }
        }
    }
}
