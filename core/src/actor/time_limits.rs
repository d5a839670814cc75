//! The optional limits on how long each phase of an actor's life may take.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::timeout_at;

use crate::config::{ConfigBlock, ConfigError};
use crate::error::Failure;
use crate::time::deadline_after;

/// The limits of one actor. `None` means that the phase may take any time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TimeLimits {
    /// The limit for the factory and the `started` hook together.
    pub(super) start: Option<Duration>,
    pub(super) handler: Option<Duration>,
    pub(super) stop: Option<Duration>,
}

impl TimeLimits {
    /// Reads the limits of a deployment entry.
    pub(crate) fn read(entry: &ConfigBlock) -> Result<Self, ConfigError> {
        let limit = |key| match entry.switch(key) {
            Ok(false) => Ok(None),
            _ => entry.period(key).map(Some),
        };
        Ok(Self {
            start: limit("start-timeout")?,
            handler: limit("handler-timeout")?,
            stop: limit("stop-timeout")?,
        })
    }

    /// Returns these limits, with those of `other` where these have none.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            start: self.start.or(other.start),
            handler: self.handler.or(other.handler),
            stop: self.stop.or(other.stop),
        }
    }
}

/// Runs `work`, and cancels it with a failure that names `phase` if it takes longer than `limit`.
pub(super) async fn within(
    limit: Option<Duration>,
    phase: &str,
    work: Pin<&mut impl Future<Output = Result<(), Failure>>>,
) -> Result<(), Failure> {
    let Some(limit) = limit else { return work.await };
    // Most actors have no limit, and their futures need no room for the timer.
    match Box::pin(timeout_at(deadline_after(limit), work)).await {
        Ok(outcome) => outcome,
        Err(_) => {
            Err(format!("its {phase} took longer than the {phase}-timeout of {limit:?}").into())
        }
    }
}
