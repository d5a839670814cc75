//! A voter's health, as operators see it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Whether a voter can do its work. It is sent as CBOR, so its serde names must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VoterHealth {
    /// The voter answers, and no problem with its disk is known.
    Healthy,
    /// The voter's latest write took more than a twentieth of a lease.
    SlowDisk,
    /// A write has failed, and the voter has not been able to reopen its store yet.
    FailedStore,
    /// The voter is down or cut off.
    NotAnswering,
    /// No leader has reported on the voter.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for VoterHealth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Healthy => "healthy",
            Self::SlowDisk => "slow disk",
            Self::FailedStore => "failed store",
            Self::NotAnswering => "not answering",
            Self::Unknown => "unknown",
        })
    }
}
