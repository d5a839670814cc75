//! Starting a node's part in the quorum.

use std::sync::{Arc, Weak};

use airside_core::Props;
use airside_core::internal::actors::Spawner;
use airside_remote::Address;

use super::lease_client::LeaseClient;
use super::ownership::OwnershipState;
use super::peers::QuorumPeers;
use super::protocol::SERVICE;
use super::service::QuorumService;
use super::store::VoterStore;
use super::voter::Voter;
use crate::context::ClusterContext;
use crate::error::JoinError;
use crate::kv_store::KvStore;
use crate::lookup::Receptionist;
use crate::settings::QuorumSettings;

pub(crate) struct Quorum {
    pub(crate) ownership_state: Arc<OwnershipState>,
    /// Tasks own it, so that it also closes when the network thread just ends.
    store: Weak<VoterStore>,
}

impl Quorum {
    /// Must be called on the network thread, on which `staff` runs too. A voter stores on `disk` if
    /// there is one, and otherwise in its `data-dir`.
    pub(crate) fn start(
        cluster: &ClusterContext,
        system_actors: &Spawner,
        receptionist: &Receptionist,
        settings: &QuorumSettings,
        disk: Option<Box<dyn KvStore>>,
    ) -> Result<Self, JoinError> {
        let peers = Arc::new(QuorumPeers::new(cluster.clone(), settings.clone()));
        let store = open_store(&peers.me().address, settings, disk)?.map(Arc::new);
        let voter = store.clone().map(|store| Voter::start(peers.clone(), store));
        let service = QuorumService { peers: peers.clone(), voter };
        let props = Props::new(move || service.clone());
        receptionist.expose(cluster, &system_actors.spawn_internal(SERVICE, props)?);
        let ownership_state = Arc::default();
        LeaseClient::start(&peers, &ownership_state);
        Ok(Self { ownership_state, store: store.as_ref().map(Arc::downgrade).unwrap_or_default() })
    }

    /// Unlocks the store, once a write that is under way has ended.
    pub(crate) fn close(&self) {
        self.store.upgrade().inspect(|store| store.close());
    }
}

/// A node that the list has dropped goes on voting, for its vote may be needed to replace it.
fn open_store(
    me: &Address,
    settings: &QuorumSettings,
    disk: Option<Box<dyn KvStore>>,
) -> Result<Option<VoterStore>, JoinError> {
    let is_listed = settings.voters.contains(me);
    let store = match (disk, &settings.data_dir) {
        (Some(disk), _) => VoterStore::load(disk),
        (None, Some(folder)) if is_listed || VoterStore::exists(folder) => VoterStore::open(folder),
        (None, None) if is_listed => return Err(JoinError::NoDataDir(me.clone())),
        (None, None) => return Ok(None),
        (None, Some(_)) => {
            let voters = &settings.voters;
            tracing::warn!(
                "this node has a data-dir but is no voter: it advertises {me}, which is not among {voters:?}"
            );
            return Ok(None);
        }
    };
    let store = store.map_err(|error| JoinError::Store(error.to_string()))?;
    let has_group = store.read(|contents| contents.identity.as_ref()?.bootstrap.group()).is_some();
    Ok((is_listed || has_group).then_some(store))
}
