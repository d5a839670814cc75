//! Logs what the leader proposes, so that a shard's hand-off can be followed in a debug log.

use tracing::Level;

use crate::quorum::state_machine::{QuorumCommand, StateMachine};
use crate::quorum::table::{LeaseId, ShardGrant, ShardTable};

/// Logs the grants, recalls, releases and expiries in `commands`.
pub(super) fn log_proposals(state_machine: &StateMachine, commands: &[QuorumCommand]) {
    if !tracing::enabled!(Level::DEBUG) {
        return;
    }
    // A grant gets its fence only when it is applied, so the commands are applied to a copy. The
    // log index is not known yet, and only has to differ from those of earlier renewals.
    let mut preview = state_machine.clone();
    for command in commands {
        let before = preview.table.clone();
        preview.apply(u64::MAX, command.clone());
        match command {
            QuorumCommand::Grant { .. } => {
                log_shards(&preview.table, "grant the shard", |grant| {
                    grant.fence > before.last_fence
                });
            }
            QuorumCommand::Recall { fences } => {
                log_shards(&before, "recall the shard", |grant| fences.contains(&grant.fence));
            }
            QuorumCommand::Release { fences, .. } => {
                log_shards(&before, "release the shard", |grant| fences.contains(&grant.fence));
            }
            // An expiry does nothing if the same batch renews the lease.
            QuorumCommand::Expire { lease, .. } if !preview.leases.contains_key(lease) => {
                let holder = holder_address(&before, *lease);
                tracing::debug!(lease, holder, "proposing to expire a lease");
                log_shards(&before, "free the shard of an expired lease", |grant| {
                    grant.lease == *lease
                });
            }
            _ => {}
        }
    }
}

/// Logs one line for each grant for which `is_affected` is true, so that a log can be filtered by
/// shard.
fn log_shards(table: &ShardTable, action: &str, is_affected: impl Fn(&ShardGrant) -> bool) {
    for (entity_type, type_grants) in &table.types {
        for (shard, grant) in type_grants.grants.iter().enumerate() {
            if let Some(grant) = grant
                && is_affected(grant)
            {
                let holder = holder_address(table, grant.lease);
                let fence = grant.fence;
                tracing::debug!(
                    entity_type,
                    shard,
                    fence,
                    holder,
                    "the leader proposes to {action}"
                );
            }
        }
    }
}

fn holder_address(table: &ShardTable, lease: LeaseId) -> Option<&str> {
    table.holders.get(&lease).map(|node| node.address.as_str())
}
