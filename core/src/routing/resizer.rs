//! Sizing a pool by how busy it is.

use std::time::Duration;

use crate::config::{ConfigBlock, ConfigError};

/// Grows a pool while every routee is busy, and shrinks it while few are.
///
/// By default, the resizer reviews the size after every tenth message. It also does so once a
/// second, so an idle pool shrinks too.
#[derive(Clone, Debug, PartialEq)]
pub struct Resizer {
    lower: usize,
    upper: usize,
    pressure_threshold: usize,
    rampup_rate: f64,
    backoff_threshold: f64,
    backoff_rate: f64,
    pub(crate) messages_per_resize: u64,
}

impl Resizer {
    /// How often the size is reviewed, whether or not messages arrive.
    pub(crate) const IDLE_REVIEW: Duration = Duration::from_secs(1);

    /// Keeps a pool between `lower` and `upper` routees, with the config's default rates.
    pub fn new(lower: usize, upper: usize) -> Self {
        Self {
            lower,
            upper,
            pressure_threshold: 1,
            rampup_rate: 0.2,
            backoff_threshold: 0.3,
            backoff_rate: 0.1,
            messages_per_resize: 10,
        }
    }

    /// Counts a routee as busy if at least `waiting` messages are queued behind the message that it
    /// is handling. The default is 1.
    #[must_use]
    pub fn with_pressure_threshold(self, waiting: usize) -> Self {
        Self { pressure_threshold: waiting, ..self }
    }

    /// Grows the pool by the fraction `rate` of its size at a time. The default is 0.2.
    #[must_use]
    pub fn with_rampup(self, rate: f64) -> Self {
        Self { rampup_rate: rate, ..self }
    }

    /// Shrinks the pool by the fraction `rate` of its size when less than the fraction `threshold`
    /// of its routees is busy. The default threshold is 0.3, and the default rate is 0.1.
    #[must_use]
    pub fn with_backoff(self, threshold: f64, rate: f64) -> Self {
        Self { backoff_threshold: threshold, backoff_rate: rate, ..self }
    }

    /// Reviews the size after every `messages` messages. The default is 10.
    #[must_use]
    pub fn with_messages_per_resize(self, messages: u64) -> Self {
        Self { messages_per_resize: messages.max(1), ..self }
    }

    pub(crate) fn read(block: &ConfigBlock) -> Result<Self, ConfigError> {
        let lower = block.number("lower-bound", 1..=1_000_000)?;
        Ok(Self {
            lower,
            upper: block.number("upper-bound", lower..=1_000_000)?,
            pressure_threshold: block.number("pressure-threshold", 0..=1_000_000)?,
            rampup_rate: block.number("rampup-rate", 0.0..=1_000.0)?,
            backoff_threshold: block.number("backoff-threshold", 0.0..=1.0)?,
            backoff_rate: block.number("backoff-rate", 0.0..=1.0)?,
            messages_per_resize: block.number("messages-per-resize", 1..=1_000_000_000)?,
        })
    }

    pub(super) fn bounds(&self) -> (usize, usize) {
        (self.lower, self.upper)
    }

    /// Returns what is wrong with the bounds, if anything.
    pub(super) fn validate(&self) -> Option<String> {
        let Self { lower, upper, .. } = *self;
        if lower == 0 || upper < lower {
            return Some(format!("a resizer needs 1 <= lower <= upper, not {lower} and {upper}"));
        }
        None
    }

    /// Returns the size for a pool whose routees have these depths.
    pub(super) fn size_for(&self, depths: impl ExactSizeIterator<Item = usize>) -> usize {
        let size = depths.len();
        let busy = depths.filter(|depth| *depth > self.pressure_threshold).count();
        let step = |rate: f64| (rate * size as f64).ceil() as usize;
        let wanted = if busy == size {
            size.saturating_add(step(self.rampup_rate))
        } else if (busy as f64 / size as f64) < self.backoff_threshold {
            size.saturating_sub(step(self.backoff_rate))
        } else {
            size
        };
        wanted.clamp(self.lower, self.upper)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size_for(resizer: &Resizer, busy: usize, size: usize) -> usize {
        resizer.size_for((0..size).map(|index| if index < busy { 2 } else { 1 }))
    }

    #[test]
    fn a_pool_grows_when_all_are_busy_and_shrinks_when_few_are() {
        let cases = [(9, 10, 10), (5, 5, 6), (6, 6, 8), (3, 10, 10), (2, 10, 9), (0, 9, 8)];
        for (busy, size, wanted) in cases {
            assert_eq!(size_for(&Resizer::new(1, 100), busy, size), wanted, "{busy} of {size}");
        }
    }

    #[test]
    fn the_size_stays_within_the_bounds() {
        for (busy, size, wanted) in [(0, 0, 2), (0, 2, 2), (3, 3, 3)] {
            assert_eq!(size_for(&Resizer::new(2, 3), busy, size), wanted, "{busy} of {size}");
        }
    }

    #[test]
    fn the_threshold_counts_messages_behind_the_running_one() {
        let resizer = |waiting| Resizer::new(1, 9).with_pressure_threshold(waiting);
        assert_eq!(resizer(0).size_for([1].into_iter()), 2);
        assert_eq!(resizer(3).size_for([3].into_iter()), 1);
        assert_eq!(resizer(3).size_for([4].into_iter()), 2);
    }
}
