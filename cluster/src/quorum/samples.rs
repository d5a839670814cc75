//! Sample values of the types that are sent or stored, for the format tests.

use super::protocol::LeaseRenewal;
use super::records::{
    BootstrapState, EntryPayload, LogEntry, LogId, RaftMembership, Snapshot, Vote, VoterAddresses,
    VoterIdentity,
};
use super::state_machine::QuorumCommand;
use super::state_machine::tests::renew;
use super::table::LeaseId;

pub(super) const VOTE: Vote = Vote { term: 2, candidate: 9, won: true };

pub(super) fn log_id(index: u64) -> LogId {
    LogId { term: 2, leader: 9, index }
}

/// A renewal of a lease of 5 s, which offers one entity type with one shard.
pub(super) fn renewal(lease: LeaseId) -> LeaseRenewal {
    let QuorumCommand::Renew { node, millis, offers: Some(offers), .. } = renew(lease, "m", 1)
    else {
        unreachable!("`renew` returns a renewal with offers")
    };
    LeaseRenewal { lease, node, millis, offers, released: [].into(), last_fence: 0 }
}

fn addresses() -> VoterAddresses {
    [(9, "a:1".parse().unwrap())].into()
}

fn membership() -> RaftMembership {
    RaftMembership { voters: vec![[9].into()], addresses: addresses() }
}

pub(super) fn identities() -> [VoterIdentity; 5] {
    [
        BootstrapState::InitialVoter(addresses()),
        BootstrapState::Empty,
        BootstrapState::Proposed(addresses()),
        BootstrapState::Joined(4),
        BootstrapState::Recovered { group: 4, fence: 5 },
    ]
    .map(|bootstrap| VoterIdentity { voter: 9, bootstrap })
}

fn commands() -> Vec<QuorumCommand> {
    vec![
        renew(1, "m", 2),
        QuorumCommand::RaiseFence { fence: 40 },
        QuorumCommand::Grant { name: "a".into(), shards: vec![0], lease: 1 },
        QuorumCommand::Recall { fences: [41].into() },
        QuorumCommand::Release { lease: 1, fences: [7].into() },
        QuorumCommand::Expire { lease: 1, renewed: 0 },
    ]
}

/// One log entry with each kind of payload, at the indices 0 to 2.
pub(super) fn entries() -> Vec<LogEntry> {
    let payloads = [
        EntryPayload::Membership(membership()),
        EntryPayload::Blank,
        EntryPayload::Commands(commands()),
    ];
    (0..)
        .zip(payloads)
        .map(|(index, payload)| LogEntry { log_id: log_id(index), payload })
        .collect()
}

pub(super) fn snapshot() -> Snapshot {
    let mut snapshot = Snapshot {
        last_applied: Some(log_id(2)),
        membership: membership(),
        membership_log_id: Some(log_id(0)),
        ..Snapshot::default()
    };
    for command in commands() {
        snapshot.state_machine.apply(2, command);
    }
    snapshot
}
