//! The delays and faults of the simulator's store.

use std::time::Duration;

/// How the simulator's store treats each call. By default a call takes 2 ms and succeeds.
///
/// A probability is a number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct StoreConditions {
    least_latency: Duration,
    most_latency: Duration,
    failures: f64,
    lost_answers: f64,
    late_calls: f64,
    most_lateness: Duration,
}

impl Default for StoreConditions {
    fn default() -> Self {
        let latency = Duration::from_millis(2);
        Self {
            least_latency: latency,
            most_latency: latency,
            failures: 0.0,
            lost_answers: 0.0,
            late_calls: 0.0,
            most_lateness: Duration::ZERO,
        }
    }
}

/// What happens to one call.
pub(super) struct CallPlan {
    pub(super) outcome: CallOutcome,
    pub(super) to_store: Duration,
    pub(super) to_caller: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallOutcome {
    Answered,
    Failed,
    AnswerLost,
    /// The caller gets an error, and the call takes effect after this delay.
    Late(Duration),
}

impl StoreConditions {
    /// Makes each call take a random time from `least` to `most`. The call takes effect at a random
    /// moment of that time.
    pub fn with_latency(self, least: Duration, most: Duration) -> Self {
        Self { least_latency: least, most_latency: most.max(least), ..self }
    }

    /// Makes calls fail without any effect. A probability of 1 is an outage.
    pub fn with_failures(self, probability: f64) -> Self {
        Self { failures: probability, ..self }
    }

    /// Makes calls take effect, and then fail.
    pub fn with_lost_answers(self, probability: f64) -> Self {
        Self { lost_answers: probability, ..self }
    }

    /// Makes calls fail, and still take effect up to `most` later. That includes commits.
    pub fn with_late_calls(self, probability: f64, most: Duration) -> Self {
        Self { late_calls: probability, most_lateness: most, ..self }
    }

    pub(super) fn plan_call(&self, random: &mut fastrand::Rng) -> CallPlan {
        let spread = self.most_latency - self.least_latency;
        let latency = self.least_latency + part_of(spread, random);
        let to_store = part_of(latency, random);
        let outcome = if random.f64() < self.failures {
            CallOutcome::Failed
        } else if random.f64() < self.lost_answers {
            CallOutcome::AnswerLost
        } else if random.f64() < self.late_calls {
            CallOutcome::Late(part_of(self.most_lateness, random))
        } else {
            CallOutcome::Answered
        };
        CallPlan { outcome, to_store, to_caller: latency - to_store }
    }
}

/// Returns a random part of `whole`, in whole milliseconds, which is how exact tokio's timers are.
fn part_of(whole: Duration, random: &mut fastrand::Rng) -> Duration {
    Duration::from_millis(random.u64(..=whole.as_millis().min(u64::MAX.into()) as u64))
}
