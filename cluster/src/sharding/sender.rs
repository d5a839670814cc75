//! The state machine of one node as a sender to one shard. It does no I/O and reads no clock.
//!
//! ```text
//! NoOwner ──▶ Opening ──▶ Sending ──▶ Closing ──▶ NoOwner
//!               └──▶ Pausing ──▶ NoOwner
//! ```
//!
//! Messages do not pass through the machine. It knows only when the buffered ones expire, and that
//! deadline holds in every state.

use std::fmt::Display;
use std::time::Duration;

use airside_remote::NodeId;
use tokio::time::Instant;

use super::hand_off_log::HandOffLog;

const OPEN_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause before an owner is asked again. Each further pause is twice the last one, plus this.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// After this many failures the pause stops growing, and the owner is asked again only while a
/// message is buffered.
const MAX_FAILURES: u32 = 5;
/// The least time between two searches of the buffer for expired messages.
const EXPIRY_SPACING: Duration = Duration::from_millis(5);

/// The node that owns a shard, and the fence of its grant.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ShardOwner {
    pub(super) node: NodeId,
    pub(super) fence: u64,
}

/// The shard's grant, as this node sees it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Grant {
    pub(super) owner: ShardOwner,
    pub(super) status: OwnerStatus,
}

/// Whether this node can send to the owner, or why it cannot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OwnerStatus {
    Ready,
    Recalled,
    /// The owner is leaving, is unreachable for the whole cluster, or is not a member.
    Absent,
    /// The owner is up for other nodes, but does not answer this node.
    Silent,
}

/// What the machine knows of the buffer. Both times are `None` if the buffer is empty. They may be
/// earlier than the truth, but never later.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct BufferTimes {
    /// When the oldest message was buffered.
    pub(super) oldest: Option<Instant>,
    /// When the first ask expires.
    pub(super) first_ask_expiry: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum SenderEvent {
    GrantChanged(Option<Grant>),
    BufferChanged(BufferTimes),
    IngressOpened,
    OpenFailed,
    /// The ingress has refused a message, and will refuse all others.
    IngressRefused,
    IngressTerminated,
    /// This node is closing, has nothing left to send, and waits for no reply.
    Flushed,
    /// The time that `next_deadline` returned has come.
    Deadline,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum SenderAction {
    /// Ask the owner for an ingress, and report `IngressOpened` or `OpenFailed`.
    OpenIngress(ShardOwner),
    CancelOpen,
    /// Send the buffer and all later messages through the ingress.
    StartSending(ShardOwner),
    /// Buffer further messages, and close the ingress after the last message that was sent.
    CloseIngress,
    /// Forget the ingress. If its owner is silent, fail the asks that went through it.
    DropIngress(ShardOwner),
    /// Drop the expired asks, and any message that was buffered at `buffered_by` or earlier. Then
    /// report `BufferChanged`.
    Expire {
        buffered_by: Option<Instant>,
    },
    /// Warn that the link to this owner does not work.
    WarnOfLink(NodeId),
    Finish,
}

#[derive(Clone, Debug, PartialEq)]
enum State {
    NoOwner,
    /// A recall does not end this state. Otherwise the owner could wait for an ingress that nobody
    /// closes.
    Opening {
        owner: ShardOwner,
        until: Instant,
    },
    Pausing {
        until: Instant,
    },
    Sending {
        owner: ShardOwner,
    },
    /// Messages through the next ingress must not overtake the messages through this one. So this
    /// state lasts until the ingress has terminated, or the owner has lost the shard.
    Closing {
        owner: ShardOwner,
    },
    Finished,
}

/// The time limits of a sender.
#[derive(Clone, Copy)]
pub(super) struct SenderLimits {
    pub(super) owner_timeout: Duration,
    /// How long an owner may be silent before this node warns of a broken link. An owner that has
    /// crashed loses its shards within this time.
    pub(super) silence: Duration,
}

/// Decides where one node sends the messages for one shard, and when it gives them up.
pub(super) struct Sender {
    entity_type: String,
    shard: u16,
    limits: SenderLimits,
    state: State,
    grant: Option<Grant>,
    buffer: BufferTimes,
    /// How many attempts to get a working ingress have failed in a row.
    failures: u32,
    /// When the last ingress was closed. Before that, messages waited for room and not for an owner.
    sent_until: Instant,
    no_expiry_before: Instant,
    warn_of_link_at: Option<Instant>,
    is_flushed: bool,
}

impl Sender {
    pub(super) fn new(now: Instant, entity_type: &str, shard: u16, limits: SenderLimits) -> Self {
        Self {
            entity_type: entity_type.to_owned(),
            shard,
            limits,
            state: State::NoOwner,
            grant: None,
            buffer: BufferTimes::default(),
            failures: 0,
            sent_until: now,
            no_expiry_before: now,
            warn_of_link_at: None,
            is_flushed: false,
        }
    }

    pub(super) fn grant(&self) -> Option<&Grant> {
        self.grant.as_ref()
    }

    pub(super) fn buffer(&self) -> BufferTimes {
        self.buffer
    }

    pub(super) fn is_sending(&self) -> bool {
        matches!(self.state, State::Sending { .. })
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.is_flushed
    }

    /// Returns when the machine next needs a `Deadline` event. An idle sender needs none.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let state_deadline = match self.state {
            State::Opening { until, .. } => Some(until),
            State::Pausing { until } if self.wants_retry() => Some(until),
            State::Finished => return None,
            _ => None,
        };
        [state_deadline, self.next_expiry(), self.warn_of_link_at].into_iter().flatten().min()
    }

    pub(super) fn handle(&mut self, now: Instant, event: SenderEvent) -> Vec<SenderAction> {
        let mut actions = Vec::new();
        match (event, self.state.clone()) {
            (_, State::Finished) => return actions,
            (SenderEvent::GrantChanged(grant), _) => self.set_grant(now, grant),
            (SenderEvent::BufferChanged(buffer), _) => self.buffer = buffer,
            (SenderEvent::Flushed, _) => self.is_flushed = true,
            (SenderEvent::Deadline, _) => self.handle_deadline(now, &mut actions),
            (SenderEvent::IngressOpened, State::Opening { owner, .. }) => {
                self.log(&owner, "the sender has opened an ingress");
                actions.push(SenderAction::StartSending(owner.clone()));
                self.state = State::Sending { owner };
            }
            (SenderEvent::OpenFailed, State::Opening { owner, .. }) => self.retry(now, &owner),
            (SenderEvent::IngressRefused, State::Sending { owner }) => {
                self.close(now, owner, "the ingress takes no more messages", &mut actions);
            }
            (SenderEvent::IngressTerminated, State::Sending { owner }) => {
                self.close(now, owner.clone(), "the ingress has terminated", &mut actions);
                actions.push(SenderAction::DropIngress(owner));
                self.pause(now);
            }
            (SenderEvent::IngressTerminated, State::Closing { owner }) => {
                self.end_closing(owner, "the sender sees that its ingress is closed", &mut actions);
            }
            (event, state) => debug_assert!(false, "{event:?} cannot happen in {state:?}"),
        }
        self.advance(now, &mut actions);
        actions
    }

    fn set_grant(&mut self, now: Instant, grant: Option<Grant>) {
        if grant == self.grant {
            return;
        }
        let is_silent = grant.as_ref().is_some_and(|grant| grant.status == OwnerStatus::Silent);
        self.warn_of_link_at = now.checked_add(self.limits.silence).filter(|_| is_silent);
        self.grant = grant;
        self.failures = 0;
        if let State::Pausing { .. } = self.state {
            self.state = State::NoOwner;
        }
    }

    fn handle_deadline(&mut self, now: Instant, actions: &mut Vec<SenderAction>) {
        if self.next_expiry().is_some_and(|expiry| expiry <= now) {
            self.no_expiry_before = now + EXPIRY_SPACING;
            let has_timed_out = self.owner_deadline().is_some_and(|deadline| deadline <= now);
            let buffered_by = now.checked_sub(self.limits.owner_timeout).filter(|_| has_timed_out);
            actions.push(SenderAction::Expire { buffered_by });
        }
        if self.warn_of_link_at.take_if(|at| *at <= now).is_some()
            && let Some(grant) = &self.grant
        {
            actions.push(SenderAction::WarnOfLink(grant.owner.node.clone()));
        }
        match self.state.clone() {
            State::Opening { owner, until } if until <= now => {
                actions.push(SenderAction::CancelOpen);
                self.retry(now, &owner);
            }
            State::Pausing { until } if until <= now && self.wants_retry() => {
                self.state = State::NoOwner;
            }
            _ => {}
        }
    }

    /// Makes the transitions that follow from what the machine knows, whichever event came last.
    fn advance(&mut self, now: Instant, actions: &mut Vec<SenderAction>) {
        // A message may have been buffered after the node was found to be flushed.
        if self.buffer.oldest.is_some() {
            self.is_flushed = false;
        }
        if let State::Sending { owner } = &self.state
            && let Some(why) = self.why_stop_sending(owner)
        {
            self.close(now, owner.clone(), why, actions);
        }
        if let State::Closing { owner } = &self.state
            && self.status_of(owner).is_none()
        {
            let step = "the sender stops waiting for its ingress, because the grant has ended";
            self.end_closing(owner.clone(), step, actions);
        }
        if self.is_flushed && matches!(self.state, State::NoOwner | State::Pausing { .. }) {
            self.state = State::Finished;
            actions.push(SenderAction::Finish);
        }
        if self.state == State::NoOwner
            && let Some(Grant { owner, status: OwnerStatus::Ready }) = self.grant.clone()
        {
            self.log(&owner, "the sender has found the owner, and asks it for an ingress");
            actions.push(SenderAction::OpenIngress(owner.clone()));
            self.state = State::Opening { owner, until: now + OPEN_TIMEOUT };
        }
    }

    /// Returns `None` if the shard is no longer granted under the fence of `owner`.
    fn status_of(&self, owner: &ShardOwner) -> Option<OwnerStatus> {
        self.grant.as_ref().filter(|grant| grant.owner == *owner).map(|grant| grant.status)
    }

    fn why_stop_sending(&self, owner: &ShardOwner) -> Option<&'static str> {
        match self.status_of(owner) {
            None => Some("the owner has lost the shard"),
            Some(OwnerStatus::Recalled) => Some("the leader has recalled the shard"),
            Some(OwnerStatus::Absent) => Some("the owner is leaving, unreachable or removed"),
            Some(OwnerStatus::Silent) => Some("the owner is silent"),
            Some(OwnerStatus::Ready) => self.is_flushed.then_some("its own node is closing"),
        }
    }

    fn close(
        &mut self,
        now: Instant,
        owner: ShardOwner,
        why: &str,
        actions: &mut Vec<SenderAction>,
    ) {
        self.log(&owner, format_args!("the sender sees that {why}"));
        self.log(&owner, "the sender buffers further messages");
        self.log(&owner, "the sender closes its ingress");
        actions.push(SenderAction::CloseIngress);
        self.failures = 0;
        self.sent_until = now;
        self.state = State::Closing { owner };
    }

    fn end_closing(&mut self, owner: ShardOwner, step: &str, actions: &mut Vec<SenderAction>) {
        self.log(&owner, step);
        actions.push(SenderAction::DropIngress(owner));
        self.state = State::NoOwner;
    }

    fn retry(&mut self, now: Instant, owner: &ShardOwner) {
        self.log(owner, "the sender got no ingress, and will try again");
        self.pause(now);
    }

    fn pause(&mut self, now: Instant) {
        self.failures = MAX_FAILURES.min(self.failures + 1);
        self.state = State::Pausing { until: now + FIRST_PAUSE * ((1 << self.failures) - 1) };
    }

    fn wants_retry(&self) -> bool {
        self.failures < MAX_FAILURES || self.buffer.oldest.is_some()
    }

    /// Returns when the oldest message will have waited for an owner for the whole timeout.
    fn owner_deadline(&self) -> Option<Instant> {
        let oldest = self.buffer.oldest.filter(|_| !self.is_sending())?;
        oldest.max(self.sent_until).checked_add(self.limits.owner_timeout)
    }

    fn next_expiry(&self) -> Option<Instant> {
        let first = self.owner_deadline().into_iter().chain(self.buffer.first_ask_expiry).min()?;
        Some(first.max(self.no_expiry_before))
    }

    fn log(&self, owner: &ShardOwner, step: impl Display) {
        HandOffLog::new(&self.entity_type, self.shard, owner.fence)
            .step_with_owner(&owner.node, step);
    }
}
