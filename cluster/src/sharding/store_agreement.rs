//! Makes sure that the nodes which host durable entities all use one store.
//!
//! Each such node offers a reserved entity type without shards, whose message name is the id of its
//! store. The quorum keeps the first offer for as long as any lease repeats it. Voters of release 1
//! do that too, although they would drop a new field of an offer.

use std::collections::BTreeSet;
use std::sync::Arc;

use airside_core::internal::util::Lock;

use crate::quorum::{EntityTypeSpec, OwnershipState};

/// The name of the reserved entity type.
pub(super) const STORE_TYPE: &str = "$store";

/// Why a node may not use its store at present.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAgreement {
    /// The quorum has no store yet.
    #[error("the quorum has not yet agreed on this node's store")]
    Undecided,
    /// Other nodes came first with another store.
    #[error(
        "the cluster uses the store with the id {cluster:?}, but this node was given the store \
         with the id {own:?}; give every node the same store, and restart this node"
    )]
    OtherStore {
        /// The id of the cluster's store.
        cluster: String,
        /// The id of this node's store.
        own: String,
    },
}

/// Offers this node's durable entity types while the quorum agrees on the node's store.
pub struct StoreAgreement {
    ownership_state: Arc<OwnershipState>,
    store_offer: EntityTypeSpec,
    state: Lock<AgreementState>,
}

struct AgreementState {
    durable_types: BTreeSet<EntityTypeSpec>,
    /// `OtherStore` is final. Otherwise this node would take over with its own store, and read every
    /// entity as empty, as soon as the other hosts were down.
    outcome: Result<(), NoAgreement>,
}

impl AgreementState {
    fn is_refused(&self) -> bool {
        matches!(self.outcome, Err(NoAgreement::OtherStore { .. }))
    }
}

impl StoreAgreement {
    pub(super) fn new(ownership_state: Arc<OwnershipState>, store_id: &str) -> Self {
        let store_offer =
            EntityTypeSpec { name: STORE_TYPE.into(), message: store_id.into(), shards: 0 };
        let state =
            AgreementState { durable_types: BTreeSet::new(), outcome: Err(NoAgreement::Undecided) };
        Self { ownership_state, store_offer, state: Lock::new(state) }
    }

    pub(super) fn store_id(&self) -> &str {
        &self.store_offer.message
    }

    /// Returns the id of the quorum's Raft group, if the quorum agrees on this node's store.
    pub fn group(&self) -> Result<u64, NoAgreement> {
        self.state.lock().outcome.clone()?;
        self.check_table()
    }

    fn check_table(&self) -> Result<u64, NoAgreement> {
        let (group, table) = self.ownership_state.group_and_table();
        let (Some(group), Some(agreed)) = (group, table.types.get(STORE_TYPE)) else {
            return Err(NoAgreement::Undecided);
        };
        if agreed.matches(&self.store_offer) {
            return Ok(group);
        }
        Err(NoAgreement::OtherStore {
            cluster: agreed.message.clone(),
            own: self.store_id().to_owned(),
        })
    }

    pub(super) fn add_type(&self, spec: EntityTypeSpec) {
        self.state.lock().durable_types.insert(spec);
        self.reconcile();
    }

    pub(super) fn remove_type(&self, spec: &EntityTypeSpec) {
        self.state.lock().durable_types.remove(spec);
    }

    /// Keeps the offers in line with the quorum's decision. It never returns.
    pub async fn run(&self) {
        loop {
            let revision = self.ownership_state.revision();
            self.reconcile();
            self.ownership_state.wait_for_revision(revision).await;
        }
    }

    fn reconcile(&self) {
        let mut state = self.state.lock();
        if state.is_refused() || state.durable_types.is_empty() {
            return;
        }
        state.outcome = self.check_table().map(|_| ());
        if let Err(error @ NoAgreement::OtherStore { .. }) = &state.outcome {
            tracing::error!("this node hosts no durable entities, because {error}");
        }
        // The store is offered only after a table has come, which may already name another store.
        let (group, _) = self.ownership_state.group_and_table();
        let has_table = group.is_some();
        let offers_store = has_table && !state.is_refused();
        self.ownership_state.set_offered(&self.store_offer, offers_store);
        for spec in &state.durable_types {
            self.ownership_state.set_offered(spec, state.outcome.is_ok());
        }
    }
}
