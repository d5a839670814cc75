//! Starting a node's part in the quorum.

use std::sync::{Arc, Weak};

use airside_core::Props;
use airside_core::internal::Parent;
use airside_remote::Address;

use super::peers::Peers;
use super::protocol::SERVICE;
use super::service::Service;
use super::store::Store;
use super::tenancy::Tenancy;
use super::tenant::Tenant;
use super::voter::Voter;
use crate::disk::Disk;
use crate::error::JoinError;
use crate::lookup::Receptionist;
use crate::settings::QuorumSettings;
use crate::site::Site;

pub(crate) struct Quorum {
    pub(crate) tenancy: Arc<Tenancy>,
    /// Tasks own it, so that it also closes when the network thread just ends.
    store: Weak<Store>,
}

impl Quorum {
    /// Must be called on the network thread, on which `staff` runs too. A voter stores on `disk` if
    /// there is one, and otherwise in its `data-dir`.
    pub(crate) fn start(
        (site, staff, receptionist): (&Site, &Parent, &Receptionist),
        settings: &QuorumSettings,
        disk: Option<Box<dyn Disk>>,
    ) -> Result<Self, JoinError> {
        let peers = Arc::new(Peers::new(site.clone(), settings.clone()));
        let store = open_store(&peers.me().address, settings, disk)?.map(Arc::new);
        let voter = store.clone().map(|store| Voter::start(peers.clone(), store));
        let service = Service { peers: peers.clone(), voter };
        let props = Props::new(move || service.clone());
        receptionist.expose(site, &staff.spawn_internal(SERVICE, props)?);
        let tenancy = Arc::default();
        Tenant::start(&peers, &tenancy);
        Ok(Self { tenancy, store: store.as_ref().map(Arc::downgrade).unwrap_or_default() })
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
    disk: Option<Box<dyn Disk>>,
) -> Result<Option<Store>, JoinError> {
    let is_listed = settings.voters.contains(me);
    let store = match (disk, &settings.data_dir) {
        (Some(disk), _) => Store::load(disk),
        (None, Some(folder)) if is_listed || Store::exists(folder) => Store::open(folder),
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
    let has_group = store.read(|contents| contents.identity.as_ref()?.stage.group()).is_some();
    Ok((is_listed || has_group).then_some(store))
}
