//! Group commit: the task that writes the changes of all of a node's shards.
//!
//! It has one batch in flight. The next batch is whatever has gathered in the meantime, so there is
//! no timer, and a lone change is written at once.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::DurableRuntime;
use super::client::RETRY_PAUSE;
use crate::shard::{BatchSize, ShardSession, WaitingReplies};
use crate::store::{Batch, CommitOutcome, ShardCommit, StoreError};

/// The committer itself sends the replies of a batch that has at most this many handlers.
const MAX_INLINE_REPLIES: usize = 32;

pub(super) async fn run(runtime: &DurableRuntime) {
    // Batch ids count up from a random start, so no other node uses the same ids.
    let mut id = runtime.cluster.network().id().incarnation.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    loop {
        runtime.uncommitted.wait_for_item().await;
        let (sessions, shards) = gather(runtime);
        if shards.is_empty() {
            continue;
        }
        id = id.wrapping_add(1);
        let batch = Arc::new(Batch { id, shards });
        let started_at = Instant::now();
        match commit(runtime, &batch).await {
            Ok(outcomes) => {
                if let Some(observe) = runtime.commit_observer.get() {
                    observe(started_at.elapsed(), batch.shards.iter().map(ShardCommit::rows).sum());
                }
                let mut released = Vec::new();
                for ((session, commit), outcome) in
                    sessions.into_iter().zip(&batch.shards).zip(outcomes)
                {
                    handle_outcome(runtime, session, commit, outcome, &mut released);
                }
                // Publications leave from this task, so that those of one entity keep their order.
                for waiting in &mut released {
                    waiting.replies.publish();
                }
                announce(runtime, batch, released);
            }
            Err(error) => {
                let why = error.to_string();
                for session in sessions {
                    end_session(runtime, &session, &why);
                }
            }
        }
    }
}

/// Sends the replies and the nudges of a batch that has been committed. For a large batch another
/// task does that, so that the store does not wait meanwhile.
fn announce(runtime: &DurableRuntime, batch: Arc<Batch>, released: Vec<WaitingReplies>) {
    let is_large = released.len() > MAX_INLINE_REPLIES;
    let nudges = runtime.nudges.clone();
    let send_all = move || {
        nudges.announce(&batch);
        for waiting in released {
            waiting.replies.release();
        }
    };
    if is_large {
        runtime.task_spawner.spawn(async { send_all() });
    } else {
        send_all();
    }
}

/// Builds the next batch. Returns its sessions and their commits, in the same order.
fn gather(runtime: &DurableRuntime) -> (Vec<Arc<ShardSession>>, Vec<ShardCommit>) {
    let mut size = BatchSize::default();
    let (mut sessions, mut commits) = (Vec::new(), Vec::new());
    while !size.is_full()
        && let Some(session) = runtime.uncommitted.pop()
    {
        let Some(commit) = session.begin_commit(&mut size) else { continue };
        sessions.push(session);
        commits.push(commit);
    }
    // A shard may have been handed off and granted again since it was taken from the queue. Only its
    // last session is alive then, and a batch must not have a shard twice.
    sessions.into_iter().zip(commits).filter(|(session, _)| !session.has_ended()).unzip()
}

/// Sends `batch` until the store answers, or the timeout has passed. Only a write can settle whether
/// an earlier attempt has taken effect, because that attempt may still be applied just after a read.
async fn commit(
    runtime: &DurableRuntime,
    batch: &Arc<Batch>,
) -> Result<Vec<CommitOutcome>, StoreError> {
    let deadline = Instant::now() + runtime.settings.timeout;
    loop {
        match runtime.client.commit(batch.clone()).await {
            Err(_) if Instant::now() + RETRY_PAUSE < deadline => sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
}

fn handle_outcome(
    runtime: &DurableRuntime,
    session: Arc<ShardSession>,
    commit: &ShardCommit,
    outcome: CommitOutcome,
    released: &mut Vec<WaitingReplies>,
) {
    match outcome {
        CommitOutcome::Applied => {
            if session.confirm_commit(commit.head, released) {
                runtime.uncommitted.push(session);
            }
        }
        CommitOutcome::Refused { version } if version < commit.expected_version => {
            if let Some(shard) = session.owner.upgrade() {
                shard.handle_lost_commits(commit.expected_version, version);
            }
        }
        CommitOutcome::Refused { .. } => {
            end_session(runtime, &session, "the shard has been claimed again in the store");
        }
    }
}

/// Ends `session`, and has its shard claimed again. That claim raises the shard's version, so a
/// commit that is in doubt cannot be applied after it.
fn end_session(runtime: &DurableRuntime, session: &ShardSession, why: &str) {
    if let Some(shard) = session.owner.upgrade()
        && shard.end_session(why)
    {
        runtime.unclaimed.push(shard);
    }
}
