//! Limits the number and the bytes of the requests that actors have not taken yet.
//!
//! A request counts from its head until its actor takes the message, whether or not the client is
//! still there. Each *target*, which is a served name or one entity, may use half of each limit. So
//! one stuck actor does not stop the requests for the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use airside_core::internal::util::{Lock, LogThrottle};
use tokio::time::{Instant, timeout};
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
    /// A target is listed while it has a pending request.
    targets: BTreeMap<Arc<str>, Target>,
    last_number: u64,
}

struct Target {
    usage: Usage,
    backlog: Backlog,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    requests: usize,
    bytes: usize,
}

impl Pending {
    /// Checks that there is room for `more` at `target`.
    fn check(&self, limits: &RequestLimits, target: &str, more: Usage) -> Result<(), Overload> {
        let own = self.targets.get(target).map(|target| target.usage).unwrap_or_default();
        for (usage, divisor) in [(self.total, 1), (own, 2)] {
            if usage.requests + more.requests > limits.requests / divisor {
                return Err(Overload::Requests);
            }
            if usage.bytes + more.bytes > limits.bytes / divisor {
                return Err(Overload::Bytes);
            }
        }
        Ok(())
    }

    fn target_of(&mut self, permit: &Permit) -> &mut Target {
        self.targets.get_mut(&permit.target).expect("a permit keeps its target listed")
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
            backlog: Backlog::new(self.limits.abandoned, Instant::now()),
        });
        if entry.backlog.is_full() {
            return Err(Overload::Abandoned);
        }
        entry.usage.requests += 1;
        pending.total.requests += 1;
        pending.last_number += 1;
        self.publish(pending.total);
        Ok(Permit { admission: self.clone(), target, number: pending.last_number, bytes: 0 })
    }

    /// Counts and logs a refusal, and returns its response.
    pub(super) fn refuse(&self, target: &str, overload: Overload) -> ErrorResponse {
        self.counters.refused.fetch_add(1, Relaxed);
        if let Some(suppressed) = self.warnings.admit() {
            warn!(route = ?target, suppressed, "the HTTP server refuses requests: {overload}");
        }
        ErrorResponse::overloaded(format!("the node is overloaded: {overload}"))
    }

    fn publish(&self, total: Usage) {
        self.counters.pending_requests.store(total.requests, Relaxed);
        self.counters.pending_bytes.store(total.bytes, Relaxed);
    }
}

/// One request's part of the limits. It travels with the message, and is dropped when the actor
/// takes the message.
pub(crate) struct Permit {
    admission: Arc<Admission>,
    target: Arc<str>,
    number: u64,
    bytes: usize,
}

impl Permit {
    /// Counts `bytes` more of the body.
    pub(super) fn add_bytes(&mut self, bytes: usize) -> Result<(), Overload> {
        let mut pending = self.admission.pending.lock();
        pending.check(&self.admission.limits, &self.target, Usage { requests: 0, bytes })?;
        pending.target_of(self).usage.bytes += bytes;
        pending.total.bytes += bytes;
        self.admission.publish(pending.total);
        self.bytes += bytes;
        Ok(())
    }

    /// Waits until the request may be sent to its target, which is usually at once.
    pub(super) async fn wait_to_send(&self) -> Result<AwaitedReply, Overload> {
        let signal = self.with_backlog(|backlog| {
            if backlog.is_full() {
                return Err(Overload::Abandoned);
            }
            Ok(backlog.push(self.number, Instant::now()))
        })?;
        if let Some(mut signal) = signal {
            while timeout(TRIAL_PERIOD, &mut signal).await.is_err() {
                self.with_backlog(|backlog| backlog.release_held(Instant::now()));
            }
        }
        Ok(AwaitedReply {
            admission: self.admission.clone(),
            target: self.target.clone(),
            number: self.number,
            is_answered: false,
        })
    }

    fn with_backlog<T>(&self, change: impl FnOnce(&mut Backlog) -> T) -> T {
        change(&mut self.admission.pending.lock().target_of(self).backlog)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut pending = self.admission.pending.lock();
        let target = pending.target_of(self);
        target.usage.requests -= 1;
        target.usage.bytes -= self.bytes;
        target.backlog.remove(self.number, Instant::now());
        if target.usage.requests == 0 {
            pending.targets.remove(&self.target);
        }
        pending.total.requests -= 1;
        pending.total.bytes -= self.bytes;
        self.admission.publish(pending.total);
    }
}

/// A client's interest in a reply. If this is dropped without an answer, the request is abandoned.
pub(super) struct AwaitedReply {
    admission: Arc<Admission>,
    target: Arc<str>,
    number: u64,
    is_answered: bool,
}

impl AwaitedReply {
    pub(super) fn answered(mut self) {
        self.is_answered = true;
    }
}

impl Drop for AwaitedReply {
    fn drop(&mut self) {
        let mut pending = self.admission.pending.lock();
        let Some(target) = pending.targets.get_mut(&self.target) else { return };
        if self.is_answered {
            target.backlog.handle_answered(self.number, Instant::now());
        } else {
            target.backlog.handle_abandoned(self.number);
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
