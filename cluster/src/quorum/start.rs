//! Starts a node's part in the quorum.

use std::sync::{Arc, Weak};

use airside_core::Props;
use airside_core::internal::actors::Spawner;
use airside_remote::Address;

use super::client::start_lease_client;
use super::ownership::OwnershipState;
use super::peers::QuorumPeers;
use super::protocol::SERVICE_NAME;
use super::service::QuorumService;
use super::store::VoterStore;
use super::voter::Voter;
use crate::context::ClusterContext;
use crate::error::JoinError;
use crate::kv_store::KvStore;
use crate::receptionist::Receptionist;
use crate::settings::QuorumSettings;

/// A handle to this node's part in the quorum: its lease client, and its voter if it has one.
pub(crate) struct QuorumHandle {
    pub(crate) ownership_state: Arc<OwnershipState>,
    /// The quorum's tasks own the store, so that it also closes if the network thread ends without
    /// a call to `close`.
    store: Weak<VoterStore>,
}

impl QuorumHandle {
    /// Starts the quorum's tasks and its service actor.
    ///
    /// This must be called on the network thread, on which `system_actors` also runs its actors. A
    /// voter keeps its store in `kv_store` if that is given, and otherwise in its `data-dir`.
    pub(crate) fn start(
        cluster: &ClusterContext,
        system_actors: &Spawner,
        receptionist: &Receptionist,
        settings: &QuorumSettings,
        kv_store: Option<Box<dyn KvStore>>,
    ) -> Result<Self, JoinError> {
        let peers = Arc::new(QuorumPeers::new(cluster.clone(), settings.clone()));
        let store = open_store(&peers.me().address, settings, kv_store)?.map(Arc::new);
        let voter = store.clone().map(|store| Voter::start(peers.clone(), store));
        let service = QuorumService { peers: peers.clone(), voter: voter.clone() };
        let props = Props::new(move || service.clone());
        receptionist.expose(cluster, &system_actors.spawn_internal(SERVICE_NAME, props)?);
        let ownership_state = Arc::<OwnershipState>::default();
        start_lease_client(peers, ownership_state.clone(), voter);
        let store = store.as_ref().map(Arc::downgrade).unwrap_or_default();
        Ok(Self { ownership_state, store })
    }

    /// Closes the store and unlocks its folder. It first waits for any write that is in progress.
    pub(crate) fn close(&self) {
        if let Some(store) = self.store.upgrade() {
            store.close();
        }
    }
}

/// Opens this node's store, or returns `None` if the node is not a voter.
///
/// A node that was removed from the list of voters stays a voter if its store has a group, because
/// the quorum may need its vote to replace it.
fn open_store(
    own_address: &Address,
    settings: &QuorumSettings,
    kv_store: Option<Box<dyn KvStore>>,
) -> Result<Option<VoterStore>, JoinError> {
    let is_listed = settings.voters.contains(own_address);
    let store = match (kv_store, &settings.data_dir) {
        (Some(kv_store), _) => VoterStore::load(kv_store),
        (None, Some(folder)) if is_listed || VoterStore::exists(folder) => VoterStore::open(folder),
        (None, None) if is_listed => return Err(JoinError::NoDataDir(own_address.clone())),
        (None, None) => return Ok(None),
        (None, Some(_)) => {
            let voters = &settings.voters;
            tracing::warn!(
                "this node has a data-dir but is not a voter: it advertises {own_address}, which \
                 is not among {voters:?}"
            );
            return Ok(None);
        }
    };
    let store = store.map_err(|error| JoinError::Store(error.to_string()))?;
    let has_group = store.read(|contents| contents.identity.as_ref()?.bootstrap.group()).is_some();
    Ok((is_listed || has_group).then_some(store))
}
