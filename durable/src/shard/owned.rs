//! A shard that the quorum has granted to this node, and the state of its claim in the store.

use std::mem;
use std::sync::Arc;

use airside_core::internal::util::Observable;
use tokio::sync::Notify;

use super::delivery_token::DeliveryToken;
use super::session::ShardSession;
use crate::store::{ShardHead, ShardId};

/// Sends a token to an entity of the shard.
pub(super) type DeliverFn = Box<dyn Fn(&str, DeliveryToken) + Send + Sync>;

/// What all sessions of a shard share.
pub(super) struct ShardContext {
    pub(super) deliver: DeliverFn,
    /// Wakes the scanner of the shard's type.
    pub(super) scanner: Arc<Notify>,
    pub(super) max_attempts: u32,
}

/// A shard from its grant until its hand-off.
pub(crate) struct OwnedShard {
    pub(crate) id: ShardId,
    pub(crate) fence: u64,
    pub(super) context: Arc<ShardContext>,
    claim: Observable<ClaimState>,
}

enum ClaimState {
    /// The shard is in the claimer's queue, or its claim is in progress.
    Claiming {
        /// The highest version that the store has confirmed to this node.
        known_version: u64,
        last_error: Option<String>,
    },
    Claimed(Arc<ShardSession>),
    /// The shard is never claimed again under this grant, for this reason.
    Closed(String),
}

impl OwnedShard {
    pub(super) fn new(id: ShardId, fence: u64, context: ShardContext) -> Self {
        let claim = Observable::new(ClaimState::Claiming { known_version: 0, last_error: None });
        Self { id, fence, context: Arc::new(context), claim }
    }

    pub(crate) fn session(&self) -> Option<Arc<ShardSession>> {
        self.claim.read(|claim| match claim {
            ClaimState::Claimed(session) => Some(session.clone()),
            _ => None,
        })
    }

    /// Waits until the shard is claimed. The error says why it never will be.
    pub(crate) async fn wait_for_session(&self) -> Result<Arc<ShardSession>, String> {
        let session = self.claim.until(|claim| match claim {
            ClaimState::Claiming { .. } => None,
            ClaimState::Claimed(session) => Some(Ok(session.clone())),
            ClaimState::Closed(why) => Some(Err(why.clone())),
        });
        session.await
    }

    pub(crate) fn is_claiming(&self) -> bool {
        self.claim.read(|claim| matches!(claim, ClaimState::Claiming { .. }))
    }

    /// Returns why the last claim has failed, if the shard is not claimed.
    pub(crate) fn claim_error(&self) -> Option<String> {
        self.claim.read(|claim| match claim {
            ClaimState::Claiming { last_error, .. } => last_error.clone(),
            _ => None,
        })
    }

    pub(crate) fn handle_failed_claim(&self, why: &str) {
        self.claim.update(|claim| {
            if let ClaimState::Claiming { last_error, .. } = claim {
                *last_error = Some(why.to_owned());
            }
        });
    }

    /// Begins a session, with the counters that a claim has returned.
    pub(crate) fn handle_claim(self: &Arc<Self>, head: ShardHead) {
        let lost_version = self.claim.update(|claim| match *claim {
            // A claim raises the version, so a version that has not risen means lost commits.
            ClaimState::Claiming { known_version, .. } if head.version <= known_version => {
                Some(known_version)
            }
            ClaimState::Claiming { .. } => {
                self.log(format_args!("claimed it at version {}", head.version));
                *claim = ClaimState::Claimed(Arc::new(ShardSession::new(self, head)));
                None
            }
            _ => None,
        });
        match lost_version {
            Some(known_version) => self.handle_lost_commits(known_version, head.version - 1),
            None => self.context.scanner.notify_one(),
        }
    }

    /// Ends the session, whose commit was refused or is in doubt. Returns whether the shard must be
    /// claimed again.
    pub(crate) fn end_session(&self, why: &str) -> bool {
        // No entity may be given the session after it has ended, so it is unpublished first.
        let session = self.claim.update(|claim| {
            let ClaimState::Claimed(session) = claim else { return None };
            let session = session.clone();
            *claim = ClaimState::Claiming { known_version: 0, last_error: None };
            Some(session)
        });
        let Some(version) = session.and_then(|session| session.end(why)) else { return false };
        self.log(format_args!("dropped its uncommitted changes, because {why}"));
        self.claim.update(|claim| {
            if let ClaimState::Claiming { known_version, .. } = claim {
                *known_version = version;
            }
        });
        true
    }

    /// Stops the shard, because the store has lost commits that it had confirmed.
    pub(crate) fn handle_lost_commits(&self, confirmed: u64, found: u64) {
        let ShardId { entity_type, number } = &self.id;
        let why = format!(
            "the store has lost confirmed commits: shard {number} of {entity_type} was at version \
             {confirmed}, and is now at {found}. It was restored from a backup, or has failed over \
             to an asynchronous standby. Stop every node, run `airside store adopt`, and start \
             them again"
        );
        tracing::error!("{why}");
        self.close(&why);
    }

    /// Waits until the changes so far are committed or lost.
    pub(crate) async fn flush(&self) {
        if let Some(session) = self.session() {
            session.flush().await;
        }
    }

    pub(super) fn close(&self, why: &str) {
        self.log(format_args!("closed it, because {why}"));
        let previous =
            self.claim.update(|claim| mem::replace(claim, ClaimState::Closed(why.to_owned())));
        if let ClaimState::Claimed(session) = previous {
            session.end(why);
        }
    }

    fn log(&self, step: std::fmt::Arguments<'_>) {
        let ShardId { entity_type, number } = &self.id;
        tracing::debug!(%entity_type, shard = number, fence = self.fence, "the owner of a durable shard has {step}");
    }
}
