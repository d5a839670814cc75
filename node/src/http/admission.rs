//! Limits the number and the bytes of the requests that actors have not taken yet.
//!
//! A request counts from its head until its actor takes the message, whether or not the client is
//! still there. Each *target*, which is a served name or one entity, may use half of each limit. So
//! one stuck actor does not stop the requests for the others.
//!
//! This node does not learn when an entity or an actor on another node takes a request. Such a
//! request stops counting when it is serialized, but it keeps its place in the target's [`Backlog`]
//! until it or a later request is answered, or until its timeout has passed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use airside_core::internal::delivery::RequestGuard;
use airside_core::internal::util::{Lock, LogThrottle};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::backlog::{Backlog, TRIAL_PERIOD};
use super::error_response::ErrorResponse;
use super::settings::RequestLimits;
use crate::metrics::HttpCounters;

const WARNING_PERIOD: Duration = Duration::from_secs(10);

/// The limit that a refused request has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Overload {
    #[error("too many requests wait for actors (airside.http.max-pending-requests)")]
    Requests,
    #[error("too many bytes wait for actors (airside.http.max-pending-size)")]
    Bytes,
    #[error(
        "the actor is busy with requests whose clients gave up \
         (airside.http.max-abandoned-requests)"
    )]
    Abandoned,
    #[error("too many connections wait for replies (airside.http.max-connections, ulimit -n)")]
    Connections,
}

/// Counts the pending requests. Its lock is also taken on the actors' threads, and is innermost.
pub(super) struct Admission {
    limits: RequestLimits,
    pending: Lock<Pending>,
    counters: Arc<HttpCounters>,
    warnings: LogThrottle,
}

#[derive(Default)]
struct Pending {
    total: Usage,
    /// A target is listed while a `BacklogPlace` names it.
    targets: BTreeMap<Arc<str>, Target>,
    last_number: u64,
}

struct Target {
    usage: Usage,
    /// How many `BacklogPlace`s name this target.
    places: usize,
    backlog: Backlog,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    requests: usize,
    bytes: usize,
}

impl Usage {
    /// Checks that this usage stays within `limit` if `more` is added.
    fn check_room(self, more: Self, limit: Self) -> Result<(), Overload> {
        if self.requests + more.requests > limit.requests {
            return Err(Overload::Requests);
        }
        if self.bytes + more.bytes > limit.bytes {
            return Err(Overload::Bytes);
        }
        Ok(())
    }
}

impl Pending {
    /// Checks that there is room for `more` at `target`.
    fn check(&self, limits: &RequestLimits, target: &str, more: Usage) -> Result<(), Overload> {
        let own = self.targets.get(target).map(|target| target.usage).unwrap_or_default();
        self.total.check_room(more, Usage { requests: limits.requests, bytes: limits.bytes })?;
        own.check_room(more, Usage { requests: limits.requests / 2, bytes: limits.bytes / 2 })
    }

    fn target_of(&mut self, place: &BacklogPlace) -> &mut Target {
        self.targets.get_mut(&place.target).expect("a place keeps its target listed")
    }
}

impl Admission {
    pub(super) fn new(limits: RequestLimits, counters: Arc<HttpCounters>) -> Arc<Self> {
        let warnings = LogThrottle::new(1, WARNING_PERIOD);
        Arc::new(Self { limits, pending: Lock::default(), counters, warnings })
    }

    /// Admits a request whose head declares a body of `length` bytes. The bytes are counted only as
    /// they arrive, so a client that sends none takes no room from others.
    pub(super) fn admit(self: &Arc<Self>, target: &str, length: usize) -> Result<Permit, Overload> {
        let mut pending = self.pending.lock();
        pending.check(&self.limits, target, Usage { requests: 1, bytes: length })?;
        let target = Arc::<str>::from(target);
        let entry = pending.targets.entry(target.clone()).or_insert_with(|| Target {
            usage: Usage::default(),
            places: 0,
            backlog: Backlog::new(self.limits.abandoned, Instant::now()),
        });
        if entry.backlog.is_full() {
            return Err(Overload::Abandoned);
        }
        entry.usage.requests += 1;
        entry.places += 1;
        pending.total.requests += 1;
        pending.last_number += 1;
        self.update_counters(pending.total);
        let place = BacklogPlace { admission: self.clone(), target, number: pending.last_number };
        Ok(Permit { place: Arc::new(place), serialized: Arc::default(), bytes: 0 })
    }

    /// Counts and logs a refusal, and returns its response.
    pub(super) fn refuse(&self, target: &str, overload: Overload) -> ErrorResponse {
        self.counters.refused.fetch_add(1, Relaxed);
        if let Some(suppressed) = self.warnings.admit() {
            warn!(route = ?target, suppressed, "the HTTP server refuses requests: {overload}");
        }
        ErrorResponse::overloaded(format!("the node is overloaded: {overload}"))
    }

    fn update_counters(&self, total: Usage) {
        self.counters.pending_requests.store(total.requests, Relaxed);
        self.counters.pending_bytes.store(total.bytes, Relaxed);
    }
}

/// One request's place in the backlog of its target.
struct BacklogPlace {
    admission: Arc<Admission>,
    target: Arc<str>,
    number: u64,
}

impl BacklogPlace {
    fn with_backlog<T>(&self, change: impl FnOnce(&mut Backlog) -> T) -> T {
        change(&mut self.admission.pending.lock().target_of(self).backlog)
    }
}

impl Drop for BacklogPlace {
    fn drop(&mut self) {
        let mut pending = self.admission.pending.lock();
        let target = pending.target_of(self);
        target.backlog.remove(self.number, Instant::now());
        target.places -= 1;
        if target.places == 0 {
            pending.targets.remove(&self.target);
        }
    }
}

/// Holds a request's place once the request has been serialized.
type SerializedPlace = Arc<OnceLock<Arc<BacklogPlace>>>;

/// One request's part of the limits. It travels with the message, and is dropped when the actor
/// takes the message.
pub(crate) struct Permit {
    place: Arc<BacklogPlace>,
    serialized: SerializedPlace,
    bytes: usize,
}

impl Permit {
    /// Counts `bytes` more of the body.
    pub(super) fn add_bytes(&mut self, bytes: usize) -> Result<(), Overload> {
        let BacklogPlace { admission, target, .. } = &*self.place;
        let mut pending = admission.pending.lock();
        pending.check(&admission.limits, target, Usage { requests: 0, bytes })?;
        pending.target_of(&self.place).usage.bytes += bytes;
        pending.total.bytes += bytes;
        admission.update_counters(pending.total);
        self.bytes += bytes;
        Ok(())
    }

    /// Waits until the request may be sent to its target, which is usually at once. The ask will
    /// have at most `ask_timeout`.
    pub(super) async fn wait_to_send(
        &self,
        ask_timeout: Duration,
    ) -> Result<AwaitedReply, Overload> {
        let place = &*self.place;
        let signal = place.with_backlog(|backlog| {
            if backlog.is_full() {
                return Err(Overload::Abandoned);
            }
            Ok(backlog.push(place.number, Instant::now()))
        })?;
        if let Some(mut signal) = signal {
            while timeout(TRIAL_PERIOD, &mut signal).await.is_err() {
                place.with_backlog(|backlog| backlog.release_held(Instant::now()));
            }
        }
        Ok(AwaitedReply {
            admission: place.admission.clone(),
            target: place.target.clone(),
            number: place.number,
            serialized: self.serialized.clone(),
            ask_timeout,
            outcome: Outcome::Abandoned,
        })
    }
}

impl RequestGuard for Permit {
    fn on_serialized(&self) {
        self.serialized.get_or_init(|| self.place.clone());
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let admission = &self.place.admission;
        let mut pending = admission.pending.lock();
        let target = pending.target_of(&self.place);
        target.usage.requests -= 1;
        target.usage.bytes -= self.bytes;
        pending.total.requests -= 1;
        pending.total.bytes -= self.bytes;
        admission.update_counters(pending.total);
    }
}

/// How a request ended for its client.
pub(super) enum Outcome {
    Answered,
    /// The ask failed for another reason than its timeout.
    Failed,
    /// The client has hung up, or the ask has timed out.
    Abandoned,
}

/// A client's interest in a reply. If this is dropped before `end`, the request is abandoned.
pub(super) struct AwaitedReply {
    admission: Arc<Admission>,
    target: Arc<str>,
    number: u64,
    serialized: SerializedPlace,
    ask_timeout: Duration,
    outcome: Outcome,
}

impl AwaitedReply {
    pub(super) fn end(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for AwaitedReply {
    fn drop(&mut self) {
        let mut pending = self.admission.pending.lock();
        let Some(target) = pending.targets.get_mut(&self.target) else { return };
        match self.outcome {
            Outcome::Answered => target.backlog.handle_answered(self.number, Instant::now()),
            Outcome::Failed => {}
            Outcome::Abandoned => {
                target.backlog.handle_abandoned(self.number);
                // A serialized request may still be in a mailbox, so a task keeps its place until
                // the timeout. The lock is released first: a runtime that is ending drops that task
                // at once, and dropping a place takes the lock.
                drop(pending);
                if let Some(place) = self.serialized.get().cloned()
                    && let Ok(runtime) = tokio::runtime::Handle::try_current()
                {
                    let ask_timeout = self.ask_timeout;
                    runtime.spawn(async move {
                        sleep(ask_timeout).await;
                        drop(place);
                    });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admission() -> Arc<Admission> {
        Admission::new(RequestLimits { requests: 4, bytes: 200, abandoned: 1 }, Arc::default())
    }

    #[test]
    fn a_target_gets_half_of_the_requests() {
        let admission = admission();
        let mut permits = Vec::new();
        for (target, is_admitted) in
            [("a", true), ("a", true), ("a", false), ("b", true), ("c", true), ("d", false)]
        {
            let permit = admission.admit(target, 0);
            assert_eq!(permit.as_ref().err(), (!is_admitted).then_some(&Overload::Requests));
            permits.push(permit);
        }
        drop(permits);
        assert!(admission.pending.lock().targets.is_empty());
        assert!(admission.admit("d", 0).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn an_abandoned_request_that_was_serialized_keeps_its_place_until_its_timeout() {
        let admission = admission();
        let ask_timeout = Duration::from_secs(30);
        for (outcome, keeps_place) in
            [(Outcome::Answered, false), (Outcome::Failed, false), (Outcome::Abandoned, true)]
        {
            let permit = admission.admit("a", 0).unwrap();
            let awaited = permit.wait_to_send(ask_timeout).await.unwrap();
            permit.on_serialized();
            drop(permit);
            awaited.end(outcome);
            assert_eq!(admission.pending.lock().targets.contains_key("a"), keeps_place);
        }
        sleep(2 * ask_timeout).await;
        assert!(admission.pending.lock().targets.is_empty());
    }

    #[test]
    fn bytes_count_from_their_arrival_until_the_permit_is_dropped() {
        let admission = admission();
        let mut first = admission.admit("a", 100).unwrap();
        let mut second = admission.admit("a", 100).unwrap();
        first.add_bytes(100).unwrap();
        assert_eq!(second.add_bytes(1), Err(Overload::Bytes));
        drop(second);
        assert_eq!(admission.admit("a", 1).err(), Some(Overload::Bytes));
        let mut other = admission.admit("b", 100).unwrap();
        other.add_bytes(100).unwrap();
        assert_eq!(admission.admit("c", 1).err(), Some(Overload::Bytes));
        drop(first);
        assert!(admission.admit("c", 100).is_ok());
    }
}
