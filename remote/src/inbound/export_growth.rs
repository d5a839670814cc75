//! Notices a program that maps a ref anew for each message that it sends to another node.
//!
//! Each mapped ref is an export of its own until its actor stops, so such a program leaks memory.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use airside_core::internal::actors::{ActorHandle, ActorId};

/// The first warning comes when the exports outnumber their actors by this many. Each further
/// warning needs twice as many as the last.
const FIRST_WARNING: usize = 10_000;

/// Counts the exports of each actor.
#[derive(Default)]
pub(super) struct ExportGrowth {
    by_actor: BTreeMap<ActorId, ActorExports>,
    exports: usize,
    /// How many exports there were beyond one for each actor, at the last warning.
    warned_at: usize,
}

/// The exports that lead to one actor.
struct ActorExports {
    path: Arc<str>,
    count: usize,
}

impl ExportGrowth {
    /// Counts a new export of `actor`. Returns a warning if one is due.
    pub(super) fn add(&mut self, actor: &dyn ActorHandle) -> Option<String> {
        let first = || ActorExports { path: actor.path().clone(), count: 0 };
        self.by_actor.entry(actor.id()).or_insert_with(first).count += 1;
        self.exports += 1;
        let surplus = self.exports - self.by_actor.len();
        if surplus < FIRST_WARNING.max(2 * self.warned_at) {
            return None;
        }
        self.warned_at = surplus;
        let ActorExports { path, count } =
            self.by_actor.values().max_by_key(|actor| actor.count)?;
        Some(format!(
            "this node keeps {} refs that it has sent to other nodes, and {count} of them lead to \
             {path}; each uses memory until its actor stops. The likely cause is a call of `map` \
             for each message: map once, and clone the result",
            self.exports
        ))
    }

    pub(super) fn remove(&mut self, actor: ActorId) {
        let Entry::Occupied(mut exports) = self.by_actor.entry(actor) else { return };
        exports.get_mut().count -= 1;
        if exports.get().count == 0 {
            exports.remove();
        }
        self.exports -= 1;
    }
}
