//! The actor registry: a tree of actors by path. Each actor has the set of its own children, and a
//! system has the set of its top-level actors.

use std::any::Any;
use std::borrow::Borrow;
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexSet;
use tokio::sync::Notify;

use crate::capacity::shrink_target;
use crate::error::{SpawnError, SpawnErrorKind};
use crate::observable::wait_for;
use crate::reference::{ActorRef, LocalActor, StopMode};
use crate::sync::SpinLock;

/// The longest name of an actor, in bytes.
const MAX_NAME_BYTES: usize = 255;
/// How many children a visit takes each time that it holds the lock.
const VISIT_STEP: usize = 256;

/// The children of one actor, or the top-level actors of a system.
pub(crate) struct Children {
    /// The parent's path. It is empty for the top-level actors.
    path: Arc<str>,
    /// The parent's second path for matching deployment entries, if the parent is or descends from
    /// an entity whose id contains a `/`. In that path the id is one segment.
    alias: Option<Box<str>>,
    state: SpinLock<ChildrenState>,
    /// Notified when the last child is released, and when a child escalates.
    changed: Notify,
}

/// The part of [`Children`] that its lock guards.
#[derive(Default)]
struct ChildrenState {
    /// The set has indexes, so that a visit can take a few children at a time.
    children: IndexSet<ChildEntry>,
    /// Whether new children are refused.
    closed: bool,
    /// The cause of the first escalated failure that the parent has not taken yet.
    escalated: Option<String>,
}

/// An actor or a router of any message type, as the registry stores it.
pub(crate) trait AnyActor: Send + Sync {
    fn local_actor(&self) -> &dyn LocalActor;

    /// Returns the actor's set of children, if that set has been created.
    fn children(&self) -> Option<Arc<Children>>;

    /// Puts the actor on the monitor's list. A router has no code that could be stuck.
    fn start_monitoring(self: Arc<Self>) {}

    /// Stores the actor's ref in `slot`, if `slot` is an `Option<ActorRef<M>>` for the actor's
    /// message type `M`.
    fn put_ref(self: Arc<Self>, slot: &mut dyn Any);
}

/// One child in the registry. It compares and hashes as its path.
#[derive(Clone)]
pub(crate) struct ChildEntry(Arc<dyn AnyActor>);

impl ChildEntry {
    pub(crate) fn local_actor(&self) -> &dyn LocalActor {
        self.0.local_actor()
    }

    pub(crate) fn children(&self) -> Option<Arc<Children>> {
        self.0.children()
    }

    pub(crate) fn start_monitoring(&self) {
        self.0.clone().start_monitoring();
    }

    /// Returns the child's ref, if the child takes messages of type `M`.
    pub(crate) fn typed<M: Send + 'static>(&self) -> Option<ActorRef<M>> {
        let mut typed = None;
        self.0.clone().put_ref(&mut typed);
        typed
    }
}

impl Borrow<str> for ChildEntry {
    fn borrow(&self) -> &str {
        self.local_actor().path()
    }
}

impl Hash for ChildEntry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.local_actor().path().hash(state);
    }
}

impl PartialEq for ChildEntry {
    fn eq(&self, other: &Self) -> bool {
        self.local_actor().path() == other.local_actor().path()
    }
}

impl Eq for ChildEntry {}

impl Children {
    pub(crate) fn new(path: Arc<str>) -> Self {
        Self { path, alias: None, state: SpinLock::default(), changed: Notify::new() }
    }

    pub(crate) fn with_alias(self, alias: String) -> Self {
        Self { alias: Some(alias.into()), ..self }
    }

    /// Returns the alias of `path`, if that is the path of the parent or a child and has an alias.
    pub(crate) fn alias_of(&self, path: &str) -> Option<String> {
        let alias = self.alias.as_deref()?;
        let rest = path.strip_prefix(&*self.path)?;
        (rest.is_empty() || rest.starts_with('/')).then(|| [alias, rest].concat())
    }

    /// Checks `name`, and returns the path of a child with that name.
    pub(crate) fn path_of(&self, name: &str) -> Result<Arc<str>, SpawnError> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('/') {
            let shown: String = name.chars().take(MAX_NAME_BYTES).collect();
            let reason = format!("a name has 1 to {MAX_NAME_BYTES} bytes, and no \"/\"");
            return Err(SpawnError::new(SpawnErrorKind::InvalidName, &shown, reason));
        }
        // The buffer is reused, so that only the result is allocated.
        thread_local!(static BUFFER: Cell<String> = const { Cell::new(String::new()) });
        let mut buffer = BUFFER.try_with(Cell::take).unwrap_or_default();
        buffer.clear();
        buffer.extend([&self.path, "/", name]);
        let path = Arc::from(buffer.as_str());
        let _ = BUFFER.try_with(|kept| kept.set(buffer));
        Ok(path)
    }

    pub(crate) fn register(&self, child: Arc<dyn AnyActor>) -> Result<(), SpawnError> {
        let refuse = |kind, reason| Err(SpawnError::new(kind, child.local_actor().path(), reason));
        let entry = ChildEntry(child.clone());
        let mut state = self.state.lock();
        if state.closed {
            return refuse(SpawnErrorKind::Stopping, "its parent is stopping");
        }
        if !state.children.insert(entry) {
            return refuse(SpawnErrorKind::NameTaken, "the name is taken");
        }
        Ok(())
    }

    /// Frees the name of a child that has terminated.
    pub(crate) fn release(&self, path: &str) {
        let mut state = self.state.lock();
        let child = state.children.swap_take(path);
        let remaining = state.children.len();
        if let Some(capacity) = shrink_target(remaining, state.children.capacity()) {
            state.children.shrink_to(capacity);
        }
        // The entry may be the last reference to the child, so it is dropped outside the lock.
        drop(state);
        drop(child);
        if remaining == 0 {
            self.changed.notify_waiters();
        }
    }

    /// Returns the child at the full path `path`.
    pub(crate) fn child(&self, path: &str) -> Option<ChildEntry> {
        self.state.lock().children.get(path).cloned()
    }

    /// Returns the descendant at the full path `path`.
    pub(crate) fn find(&self, path: &str) -> Option<ChildEntry> {
        let relative_path = path.strip_prefix(&*self.path)?.strip_prefix('/')?;
        let Some((name, _)) = relative_path.split_once('/') else {
            return self.child(path);
        };
        let child = self.find(&path[..self.path.len() + 1 + name.len()])?;
        child.children()?.find(path)
    }

    /// Does the same as `find`, but also finds an entity whose id holds a `/`, and its descendants.
    pub(crate) fn find_any(&self, path: &str) -> Option<ChildEntry> {
        // No entity's id is longer. Trying longer names would take quadratic time for a long path.
        const MAX_ENTITY_NAME: usize = 1024;
        let name_start = self.path.len() + 1;
        let name_ends = name_start..=name_start + MAX_ENTITY_NAME;
        let mut ends =
            path.match_indices('/').map(|(end, _)| end).filter(|it| name_ends.contains(it));
        self.child(path)
            .or_else(|| ends.find_map(|end| self.child(&path[..end])?.children()?.find_any(path)))
    }

    /// Returns the children, oldest first.
    pub(crate) fn children(&self) -> Vec<ChildEntry> {
        let mut children: Vec<_> = self.state.lock().children.iter().cloned().collect();
        children.sort_by_cached_key(|child| child.local_actor().id());
        children
    }

    /// Returns every descendant, parents before their children.
    pub(crate) fn descendants(&self) -> Vec<ChildEntry> {
        let mut all = self.children();
        let mut visited = 0;
        while let Some(child) = all.get(visited) {
            if let Some(grandchildren) = child.children() {
                all.extend(grandchildren.children());
            }
            visited += 1;
        }
        all
    }

    /// Calls `visitor` with each descendant, in no particular order and with no lock held.
    ///
    /// It holds up no spawn, however many children there are. While other actors terminate, it may
    /// miss a few of their siblings.
    pub(crate) fn visit(&self, visitor: &mut dyn FnMut(&ChildEntry)) {
        let mut unvisited = Vec::new();
        self.visit_children(visitor, &mut unvisited);
        while let Some(children) = unvisited.pop() {
            children.visit_children(visitor, &mut unvisited);
        }
    }

    fn visit_children(&self, visitor: &mut dyn FnMut(&ChildEntry), unvisited: &mut Vec<Arc<Self>>) {
        let count = self.state.lock().children.len();
        for first in (0..count).step_by(VISIT_STEP) {
            let state = self.state.lock();
            let rest = state.children.get_range(first..).unwrap_or_default();
            let step: Vec<_> = rest.iter().take(VISIT_STEP).cloned().collect();
            drop(state);
            for child in &step {
                visitor(child);
                unvisited.extend(child.children());
            }
        }
    }

    /// Refuses new children from now on.
    pub(crate) fn close(&self) {
        self.state.lock().closed = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Tells every child to stop, youngest first, and does not wait for them.
    pub(crate) fn stop_all(&self, mode: StopMode) {
        for child in self.children().iter().rev() {
            child.local_actor().stop(mode);
        }
    }

    /// Waits until there are no children.
    pub(crate) async fn emptied(&self) {
        wait_for(&self.changed, || self.state.lock().children.is_empty().then_some(())).await;
    }

    /// Reports a child's failure to the parent, unless an earlier failure is still waiting.
    pub(crate) fn escalate(&self, cause: String) {
        self.state.lock().escalated.get_or_insert(cause);
        self.changed.notify_waiters();
    }

    pub(crate) fn take_escalated(&self) -> Option<String> {
        self.state.lock().escalated.take()
    }

    /// Waits until a child escalates a failure, and takes its cause.
    pub(crate) async fn escalated(&self) -> String {
        wait_for(&self.changed, || self.take_escalated()).await
    }
}
