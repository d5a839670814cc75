//! The actor registry: a tree of actors by path. Each actor has the set of its own children, and a
//! system has the set of its top-level actors.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use tokio::sync::Notify;

use crate::capacity::shrink_target;
use crate::error::{SpawnError, SpawnErrorKind};
use crate::observable::wait_for;
use crate::reference::{ActorRef, LocalActor, StopMode};
use crate::sync::Lock;

/// The longest name of an actor, in bytes.
const MAX_NAME: usize = 255;

/// A set of siblings.
pub(crate) struct Children {
    /// The parent's path; empty at the top.
    path: Arc<str>,
    state: Lock<ChildrenState>,
    changed: Notify,
}

#[derive(Default)]
struct ChildrenState {
    children: HashSet<ChildEntry>,
    closed: bool,
    escalated: Option<String>,
}

/// An actor or router of any message type, that can have a name.
pub(crate) trait AnyActor: Send + Sync {
    fn local_actor(&self) -> &dyn LocalActor;

    /// Its children, if it has had any.
    fn children(&self) -> Option<Arc<Children>>;

    /// Puts its ref into `place`, if that is an `Option` of a ref of its type.
    fn put_ref(self: Arc<Self>, place: &mut dyn Any);
}

/// A member of a family. It compares and hashes as its path.
#[derive(Clone)]
pub(crate) struct ChildEntry(Arc<dyn AnyActor>);

impl ChildEntry {
    pub(crate) fn local_actor(&self) -> &dyn LocalActor {
        self.0.local_actor()
    }

    pub(crate) fn children(&self) -> Option<Arc<Children>> {
        self.0.children()
    }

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
        Self { path, state: Lock::default(), changed: Notify::new() }
    }

    /// The path that a child called `name` has.
    pub(crate) fn path_of(&self, name: &str) -> Result<Arc<str>, SpawnError> {
        if name.is_empty() || name.len() > MAX_NAME || name.contains('/') {
            let shown: String = name.chars().take(MAX_NAME).collect();
            let reason = format!("a name has 1 to {MAX_NAME} bytes, and no \"/\"");
            return Err(SpawnError::new(SpawnErrorKind::InvalidName, &shown, reason));
        }
        Ok([&self.path, "/", name].concat().into())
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

    /// Frees the name of a child that has ended.
    pub(crate) fn release(&self, path: &str) {
        let mut state = self.state.lock();
        let child = state.children.take(path);
        let left = state.children.len();
        if let Some(capacity) = shrink_target(left, state.children.capacity()) {
            state.children.shrink_to(capacity);
        }
        drop((state, child));
        if left == 0 {
            self.changed.notify_waiters();
        }
    }

    /// The child at the full path `path`.
    pub(crate) fn child(&self, path: &str) -> Option<ChildEntry> {
        self.state.lock().children.get(path).cloned()
    }

    /// The descendant at the full path `path`.
    pub(crate) fn find(&self, path: &str) -> Option<ChildEntry> {
        let below = path.strip_prefix(&*self.path)?.strip_prefix('/')?;
        let Some((name, _)) = below.split_once('/') else {
            return self.child(path);
        };
        let child = self.find(&path[..self.path.len() + 1 + name.len()])?;
        child.children()?.find(path)
    }

    /// The children, oldest first.
    pub(crate) fn children(&self) -> Vec<ChildEntry> {
        let mut children: Vec<_> = self.state.lock().children.iter().cloned().collect();
        children.sort_by_cached_key(|child| child.local_actor().id());
        children
    }

    /// Every descendant, parents before their children.
    pub(crate) fn descendants(&self) -> Vec<ChildEntry> {
        let mut all = self.children();
        let mut visited = 0;
        while let Some(child) = all.get(visited) {
            all.extend(child.children().map(|children| children.children()).unwrap_or_default());
            visited += 1;
        }
        all
    }

    /// Shows each descendant to `visitor`, in no order.
    pub(crate) fn visit(&self, visitor: &mut dyn FnMut(&dyn LocalActor)) {
        let mut left: Vec<_> = self.state.lock().children.iter().cloned().collect();
        while let Some(child) = left.pop() {
            visitor(child.local_actor());
            child.children().inspect(|it| left.extend(it.state.lock().children.iter().cloned()));
        }
    }

    /// Refuses new children from now on.
    pub(crate) fn close(&self) {
        self.state.lock().closed = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub(crate) fn stop_all(&self, how: StopMode) {
        self.children().iter().rev().for_each(|child| child.local_actor().stop(how));
    }

    pub(crate) async fn emptied(&self) {
        wait_for(&self.changed, || self.state.lock().children.is_empty().then_some(())).await;
    }

    /// Makes a child's failure the parent's.
    pub(crate) fn escalate(&self, cause: String) {
        self.state.lock().escalated.get_or_insert(cause);
        self.changed.notify_waiters();
    }

    pub(crate) fn take_escalated(&self) -> Option<String> {
        self.state.lock().escalated.take()
    }

    pub(crate) async fn escalated(&self) -> String {
        wait_for(&self.changed, || self.take_escalated()).await
    }
}
