//! Limits on the numbers that peers send. Arithmetic on a number within its limit cannot overflow.

use super::protocol::{AppendReply, AppendRequest, LeaseRenewal};
use super::records::{EntryPayload, LogId, Snapshot, Vote};
use crate::settings::LEASE_MILLIS;

/// The highest value to which the fences may be raised. It leaves room for 2^50 grants below 2^53,
/// from where a JSON number loses precision. The wall clock reaches it in the 23rd century.
pub(super) const MAX_RAISED_FENCE: u64 = (1 << 53) - (1 << 50);
/// The highest term, log index or table version.
const MAX_COUNTER: u64 = 1 << 62;
/// The most shards that one node may offer, over all of its entity types.
const MAX_OFFERED_SHARDS: usize = 1 << 24;

/// Returns the reason why a leader whose table has `last_fence` must refuse `renewal`, if any.
pub(super) fn check_renewal(renewal: &LeaseRenewal, last_fence: u64) -> Result<(), &'static str> {
    let offered_shards: usize = renewal.offers.iter().map(|spec| usize::from(spec.shards)).sum();
    if !LEASE_MILLIS.contains(&renewal.millis) {
        Err("its length is not from 1s to 1h")
    } else if renewal.last_fence > last_fence.max(MAX_RAISED_FENCE) {
        Err("it would raise the fences too close to 2^53")
    } else if offered_shards > MAX_OFFERED_SHARDS {
        Err("it offers more than 2^24 shards")
    } else {
        Ok(())
    }
}

pub(super) fn is_valid_vote(vote: Vote) -> bool {
    vote.term <= MAX_COUNTER
}

pub(super) fn is_valid_log_id(log_id: Option<LogId>) -> bool {
    log_id.is_none_or(|log_id| log_id.term <= MAX_COUNTER && log_id.index <= MAX_COUNTER)
}

/// Whether `request` is from an elected leader, and its entries follow each other without a gap.
pub(super) fn is_valid_append(request: &AppendRequest) -> bool {
    let AppendRequest { vote, prev_log_id, entries, leader_commit } = request;
    if !vote.won || !is_valid_vote(*vote) {
        return false;
    }
    if !is_valid_log_id(*prev_log_id) || !is_valid_log_id(*leader_commit) {
        return false;
    }
    let mut previous = *prev_log_id;
    for entry in entries {
        let is_next = entry.log_id.index == previous.map_or(0, |previous| previous.index + 1);
        let lacks_voters = matches!(&entry.payload, EntryPayload::Membership(membership)
            if membership.voters.is_empty());
        if !is_next || Some(entry.log_id) < previous || lacks_voters {
            return false;
        }
        previous = Some(entry.log_id);
    }
    previous.is_none_or(|last| last.term <= vote.term)
}

pub(super) fn is_valid_append_reply(reply: &AppendReply, request: &AppendRequest) -> bool {
    match reply {
        AppendReply::Success => true,
        AppendReply::PartialSuccess(last) => {
            *last == request.prev_log_id
                || request.entries.iter().any(|entry| Some(entry.log_id) == *last)
        }
        AppendReply::Conflict => request.prev_log_id.is_some(),
        AppendReply::HigherVote(vote) => is_valid_vote(*vote) && vote.rank() > request.vote.rank(),
    }
}

pub(super) fn is_valid_snapshot(vote: Vote, snapshot: &Snapshot) -> bool {
    vote.won
        && is_valid_vote(vote)
        && is_valid_log_id(snapshot.last_applied)
        && snapshot.membership_log_id <= snapshot.last_applied
        && snapshot.state_machine.table.version <= MAX_COUNTER
}

#[cfg(test)]
mod tests {
    use super::super::samples::*;
    use super::super::table::EntityTypeSpec;
    use super::*;

    #[test]
    fn a_renewal_with_an_absurd_number_is_refused() {
        for (millis, claimed_fence, table_fence, is_accepted) in [
            (1000, 0, 0, true),
            (3_600_000, MAX_RAISED_FENCE, 0, true),
            (5000, MAX_RAISED_FENCE + 9, MAX_RAISED_FENCE + 9, true),
            (5000, MAX_RAISED_FENCE + 1, 0, false),
            (5000, u64::MAX, 0, false),
            (0, 0, 0, false),
            (u64::MAX, 0, 0, false),
        ] {
            let renewal = LeaseRenewal { millis, last_fence: claimed_fence, ..renewal(1) };
            assert_eq!(check_renewal(&renewal, table_fence).is_ok(), is_accepted, "{renewal:?}");
        }
        let spec =
            |name: u32| EntityTypeSpec { name: name.to_string(), message: "m".into(), shards: !0 };
        let renewal = LeaseRenewal { offers: (0..300).map(spec).collect(), ..renewal(1) };
        assert!(check_renewal(&renewal, 0).is_err());
    }

    #[test]
    fn raft_messages_with_absurd_numbers_are_refused() {
        let valid = AppendRequest {
            vote: VOTE,
            prev_log_id: None,
            entries: entries(),
            leader_commit: None,
        };
        assert!(is_valid_append(&valid) && is_valid_snapshot(VOTE, &snapshot()));
        let last_vote = Vote { term: u64::MAX, ..VOTE };
        let last_log_id = Some(log_id(u64::MAX));
        for request in [
            AppendRequest { vote: last_vote, ..valid.clone() },
            AppendRequest { vote: Vote { won: false, ..VOTE }, ..valid.clone() },
            AppendRequest { vote: Vote { term: 1, ..VOTE }, ..valid.clone() },
            AppendRequest { prev_log_id: last_log_id, ..valid.clone() },
            AppendRequest { prev_log_id: Some(log_id(5)), ..valid.clone() },
            AppendRequest { leader_commit: last_log_id, ..valid.clone() },
        ] {
            assert!(!is_valid_append(&request), "{request:?}");
        }
        for reply in [
            AppendReply::HigherVote(last_vote),
            AppendReply::HigherVote(VOTE),
            AppendReply::PartialSuccess(last_log_id),
            AppendReply::Conflict,
        ] {
            assert!(!is_valid_append_reply(&reply, &valid), "{reply:?}");
        }
        assert!(!is_valid_snapshot(VOTE, &Snapshot { last_applied: last_log_id, ..snapshot() }));
    }
}
