//! The messages of an inspector. They are sent as CBOR, so their serde names are wire format.

use airside_core::{Codec, RemoteMessage, ReplyTo};
use serde::{Deserialize, Serialize};

use super::problems::Problem;
use crate::reports::ActorRow;

pub(super) const INSPECTOR_NAME: &str = "$inspector";
/// The most actors that one query returns.
pub(crate) const MAX_ACTORS: usize = 1000;

/// The order of a list of actors.
#[derive(Clone, Copy, Default, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ActorSort {
    /// By how long the present handler has run
    #[default]
    Busy,
    /// By how many messages are queued or being handled
    Depth,
}

impl ActorSort {
    /// Returns the value by which `row` is sorted. The highest comes first.
    pub(super) fn rank(self, row: &ActorRow) -> (u64, u64, u64) {
        match self {
            Self::Busy => (row.busy_ms, row.depth, row.handled),
            Self::Depth => (row.depth, row.busy_ms, row.handled),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Inspect {
    Actors {
        sort: ActorSort,
        limit: usize,
        reply: ReplyTo<Vec<ActorRow>>,
    },
    Problems {
        reply: ReplyTo<Vec<Problem>>,
    },
    /// Asks whether the node has an actor at `path`.
    Find {
        path: String,
        reply: ReplyTo<bool>,
    },
    Kill {
        path: String,
        reply: ReplyTo<KillOutcome>,
    },
}

impl RemoteMessage for Inspect {
    const NAME: &'static str = "airside.inspect";
    const CODEC: Codec = Codec::Cbor;
}

#[derive(Serialize, Deserialize)]
pub(super) enum KillOutcome {
    NotFound,
    /// The actor is one of Airside's own, and was left alone.
    Internal,
    Killed {
        has_terminated: bool,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CBOR has the same names as JSON.
    #[test]
    fn the_answers_keep_their_wire_names() {
        let outcomes = [
            KillOutcome::NotFound,
            KillOutcome::Internal,
            KillOutcome::Killed { has_terminated: true },
        ];
        assert_eq!(
            serde_json::to_string(&(outcomes, [ActorSort::Busy, ActorSort::Depth])).unwrap(),
            r#"[["NotFound","Internal",{"Killed":{"has_terminated":true}}],["busy","depth"]]"#
        );
        let row = r#"{"path":"/a","node":"n","kind":"k","depth":1,"handled":2,"busy_ms":3}"#;
        assert_eq!(serde_json::from_str::<ActorRow>(row).unwrap().busy_ms, 3);
        let problem: Problem =
            serde_json::from_str(r#"{"key":"k","text":"t","detail":"d"}"#).unwrap();
        assert_eq!(problem.detail.as_deref(), Some("d"));
    }
}
