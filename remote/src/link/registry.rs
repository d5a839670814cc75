//! All the links of a node.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use airside_core::internal::delivery::DeadLetters;
use airside_core::internal::util::Lock;

use super::Link;
use crate::address::NodeId;

/// The largest number of peers that a node is connected to, or connecting to, at once.
const MAX_PEERS: usize = 4096;

/// The links of a node, by peer.
///
/// `D` is the handle of a link's driver task, and dropping the handle ends the task. A link without
/// a driver is lost. The registry remembers a lost link for as long as refs use it.
pub(crate) struct LinkRegistry<D> {
    local_id: NodeId,
    max_message: usize,
    dead_letters: Arc<DeadLetters>,
    table: Lock<LinkTable<D>>,
}

/// The part of the registry that its lock protects.
struct LinkTable<D> {
    driven: BTreeMap<NodeId, (Arc<Link>, D)>,
    lost: BTreeMap<NodeId, Weak<Link>>,
    is_closed: bool,
}

impl<D: Clone> LinkRegistry<D> {
    pub(crate) fn new(
        local_id: NodeId,
        max_message: usize,
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        let table = LinkTable { driven: BTreeMap::new(), lost: BTreeMap::new(), is_closed: false };
        Self { local_id, max_message, dead_letters, table: Lock::new(table) }
    }

    /// Returns the link to `peer`, and its driver if it has one.
    ///
    /// It calls `start` to start a driver for a new link, and also for a lost link if `revive` is
    /// true. It starts no driver for this node's own address, after `close`, or beyond `MAX_PEERS`.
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
        let lost_link = table.lost.get(peer).and_then(Weak::upgrade);
        let was_lost = lost_link.is_some();
        let link = lost_link.unwrap_or_else(|| {
            Arc::new(Link::new(peer.clone(), self.max_message, self.dead_letters.clone()))
        });
        if was_lost && !revive {
            return (link, None);
        }
        if let Some(why) = self.why_not_to_dial(&table, peer) {
            drop(table);
            // A new link is not in the table, so no other thread can see it before it is lost.
            if !was_lost {
                link.lose(why);
            }
            return (link, None);
        }
        let driver = start(link.clone());
        table.lost.remove(peer);
        table.driven.insert(peer.clone(), (link.clone(), driver.clone()));
        drop(table);
        if was_lost {
            link.log_state("revived", "a new connection to the lost peer was requested");
        } else {
            link.log_state("connecting", "there was no link to the peer");
        }
        (link, Some(driver))
    }

    /// Returns the reason why no driver may be started for `peer`, if there is such a reason.
    fn why_not_to_dial(&self, table: &LinkTable<D>, peer: &NodeId) -> Option<&'static str> {
        if peer.address == self.local_id.address {
            Some("it is not dialled, because the address is this node's own")
        } else if table.is_closed {
            Some("this node has closed")
        } else if table.driven.len() >= MAX_PEERS {
            Some("this node has too many peers")
        } else {
            None
        }
    }

    pub(crate) fn get(&self, peer: &NodeId) -> Option<Arc<Link>> {
        self.table.lock().driven.get(peer).map(|(link, _)| link.clone())
    }

    pub(crate) fn all(&self) -> Vec<Arc<Link>> {
        self.table.lock().driven.values().map(|(link, _)| link.clone()).collect()
    }

    /// Returns the other incarnations at `peer`'s address whose links have a driver.
    pub(crate) fn other_incarnations(&self, peer: &NodeId) -> Vec<NodeId> {
        let with_incarnation = |incarnation| NodeId { incarnation, ..peer.clone() };
        let table = self.table.lock();
        let incarnations =
            table.driven.range(with_incarnation(0)..=with_incarnation(u64::MAX)).map(|(id, _)| id);
        incarnations.filter(|id| *id != peer).cloned().collect()
    }

    /// Stops the driver of the link to `peer`, and marks the link as lost. Returns whether the link
    /// had a driver. Only the network thread calls this method.
    pub(crate) fn lose(&self, peer: &NodeId, why: &str) -> bool {
        let mut table = self.table.lock();
        let Some((link, _driver)) = table.driven.remove(peer) else { return false };
        debug_assert!(!table.lost.contains_key(peer), "a link is never both driven and lost");
        table.lost.retain(|_, link| link.strong_count() > 0);
        table.lost.insert(peer.clone(), Arc::downgrade(&link));
        drop(table);
        link.lose(why);
        true
    }

    /// Prevents `open` from starting any more drivers.
    pub(crate) fn close(&self) {
        self.table.lock().is_closed = true;
    }
}
