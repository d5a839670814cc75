//! All the links of a node.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use airside_core::internal::delivery::DeadLetters;
use airside_core::internal::util::Lock;

use super::Link;
use crate::address::NodeId;

/// The most peers that a node is connected to, or connecting to, at once.
const MAX_PEERS: usize = 4096;

/// Links by peer. `D` is the handle of the task that drives a link, which ends when that is
/// dropped. A link without one is lost, and is kept for as long as refs use it.
pub(crate) struct LinkRegistry<D> {
    me: NodeId,
    max_message: usize,
    dead_letters: Arc<DeadLetters>,
    table: Lock<LinkTable<D>>,
}

struct LinkTable<D> {
    driven: BTreeMap<NodeId, (Arc<Link>, D)>,
    lost: BTreeMap<NodeId, Weak<Link>>,
    is_closed: bool,
}

impl<D: Clone> LinkRegistry<D> {
    pub(crate) fn new(me: NodeId, max_message: usize, dead_letters: Arc<DeadLetters>) -> Self {
        let table = LinkTable { driven: BTreeMap::new(), lost: BTreeMap::new(), is_closed: false };
        Self { me, max_message, dead_letters, table: Lock::new(table) }
    }

    /// The link to `peer`, and its driver. One is started for a new link, and with `revive` for a
    /// lost one too.
    pub(crate) fn open(
        &self,
        peer: &NodeId,
        revive: bool,
        start: impl FnOnce(Arc<Link>) -> D,
    ) -> (Arc<Link>, Option<D>) {
        let mut table = self.table.lock();
        if let Some((link, driver)) = table.driven.get(peer) {
            return (link.clone(), Some(driver.clone()));
        }
        let known = table.lost.get(peer).and_then(Weak::upgrade);
        let may_drive = (revive || known.is_none())
            && peer.address != self.me.address
            && !table.is_closed
            && table.driven.len() < MAX_PEERS;
        let link = known.unwrap_or_else(|| {
            let link = Link::new(peer.clone(), self.max_message, self.dead_letters.clone());
            if !may_drive {
                link.lose("");
            }
            Arc::new(link)
        });
        if !may_drive {
            return (link, None);
        }
        let driver = start(link.clone());
        table.lost.remove(peer);
        table.driven.insert(peer.clone(), (link.clone(), driver.clone()));
        (link, Some(driver))
    }

    pub(crate) fn get(&self, peer: &NodeId) -> Option<Arc<Link>> {
        self.table.lock().driven.get(peer).map(|(link, _)| link.clone())
    }

    pub(crate) fn all(&self) -> Vec<Arc<Link>> {
        self.table.lock().driven.values().map(|(link, _)| link.clone()).collect()
    }

    /// The other runs of `peer`'s address.
    pub(crate) fn other_incarnations(&self, peer: &NodeId) -> Vec<NodeId> {
        let run = |incarnation| NodeId { incarnation, ..peer.clone() };
        let table = self.table.lock();
        let runs = table.driven.range(run(0)..=run(u64::MAX)).map(|(id, _)| id);
        runs.filter(|id| *id != peer).cloned().collect()
    }

    /// Ends the link to `peer`, and says whether there was one. Only the network thread calls it.
    pub(crate) fn lose(&self, peer: &NodeId, why: &str) -> bool {
        let mut table = self.table.lock();
        let Some((link, _driver)) = table.driven.remove(peer) else { return false };
        table.lost.retain(|_, link| link.strong_count() > 0);
        table.lost.insert(peer.clone(), Arc::downgrade(&link));
        drop(table);
        link.lose(why);
        true
    }

    /// Starts no more drivers.
    pub(crate) fn close(&self) {
        self.table.lock().is_closed = true;
    }
}
