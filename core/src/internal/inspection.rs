//! Looking at single actors, and killing one by its path.

use crate::ActorSystem;
use crate::actor_registry::ChildEntry;
pub use crate::observe::{Activity, ActorFindings, ActorReport, FoundActors, TopActors};
use crate::reference::StopMode;

/// Returns the first `limit` actors of each ranking. This visits every actor.
pub fn top_actors(system: &ActorSystem, limit: usize) -> TopActors {
    TopActors::of(&system.root().children, limit)
}

/// Returns the problems that the last check of the actors has found.
pub fn actor_findings(system: &ActorSystem) -> ActorFindings {
    system.shared().monitor.findings()
}

/// An actor that was found by its path.
pub struct ActorAtPath(ChildEntry);

impl ActorAtPath {
    /// Finds the actor at `path`, which may be that of an entity whose id holds a `/`.
    pub fn find(system: &ActorSystem, path: &str) -> Option<Self> {
        system.root().children.find_any(path).map(Self)
    }

    /// Returns whether this is one of Airside's own actors, such as the actor of a router.
    pub fn is_internal(&self) -> bool {
        self.0.local_actor().is_internal()
    }

    /// Does the same as [`ActorRef::kill`](crate::ActorRef::kill).
    pub fn kill(&self) {
        self.0.local_actor().stop(StopMode::Kill);
    }

    /// Waits until the actor has terminated.
    pub async fn terminated(&self) {
        self.0.local_actor().terminated().await;
    }
}
