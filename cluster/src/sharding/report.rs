//! A report for operators of which nodes own the shards.

use std::collections::BTreeMap;

use super::store_agreement::STORE_TYPE;
use crate::quorum::{OwnershipState, VoterHealth};

/// The quorum's decisions, as this node last heard of them.
pub struct OwnershipReport {
    /// The voter that answers this node as the leader.
    pub leader: Option<String>,
    /// The voters that this node's config lists.
    pub voters: Vec<String>,
    /// The health of each voter, by address. During a change of voters, it also has the old ones.
    pub voter_health: BTreeMap<String, VoterHealth>,
    /// The entity types and singletons, by name.
    pub types: Vec<TypeReport>,
}

/// One entity type or singleton.
pub struct TypeReport {
    /// The name of the entity type or singleton.
    pub name: String,
    /// The number of shards, which is 1 for a singleton.
    pub shards: usize,
    /// How many shards each node owns, by address. Shards that are being handed off are left out.
    pub owners: BTreeMap<String, usize>,
}

impl OwnershipReport {
    pub(super) fn of(ownership_state: &OwnershipState, voters: Vec<String>) -> Self {
        let table = ownership_state.table();
        let mut types = Vec::new();
        for (name, shards) in table.types.iter().filter(|(name, _)| *name != STORE_TYPE) {
            let mut owners = BTreeMap::new();
            let active_grants = shards.grants.iter().flatten().filter(|grant| !grant.recalled);
            for node in active_grants.filter_map(|grant| table.holders.get(&grant.lease)) {
                *owners.entry(node.address.to_string()).or_default() += 1;
            }
            types.push(TypeReport { name: name.clone(), shards: shards.grants.len(), owners });
        }
        let mut voter_health = BTreeMap::new();
        for voter in &voters {
            voter_health.insert(voter.clone(), VoterHealth::Unknown);
        }
        for (address, health) in ownership_state.voter_health() {
            voter_health.insert(address.into(), health);
        }
        Self { leader: ownership_state.leader().map(String::from), voters, voter_health, types }
    }
}
