//! How entities are made.

use std::fmt;
use std::time::Duration;

use airside_core::internal::actors::props_with_context;
use airside_core::{Actor, Failure, Props};

/// Tells a factory which entity to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entity {
    id: String,
    fence: u64,
}

impl Entity {
    /// Returns the id that was given to [`Entities::get`](crate::Entities::get). The id of a
    /// singleton is `singleton`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the fencing number. It rises whenever the entity may have moved, and it never falls.
    ///
    /// Write the number to your store before you load the entity's state, and make the store refuse
    /// every write with a lower number. Nothing else stops a write that an earlier instance has
    /// already begun.
    pub fn fence(&self) -> u64 {
        self.fence
    }
}

/// How to make entities or a singleton, and where they may run.
///
/// A function that takes `EntityProps` also accepts a factory or plain [`Props`].
pub struct EntityProps<A: Actor> {
    pub(super) props: Props<A>,
    pub(super) roles: Vec<String>,
    pub(super) idle_timeout: Option<Duration>,
}

impl<A: Actor> EntityProps<A> {
    /// Makes each instance with `factory`, which runs on the entity's dispatcher. Messages queue
    /// while the factory runs. A failure of the factory is supervised like a failure of a handler.
    pub fn new<F>(factory: impl Fn(Entity) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<A, Failure>> + Send + 'static,
    {
        Self::from(props_with_context(move |path, fence| {
            // The path is `/TYPE/ID`, and only the id can have a `/` in it.
            let id = path.splitn(3, '/').last().unwrap_or_default().to_owned();
            factory(Entity { id, fence: fence.unwrap_or_default() })
        }))
    }

    /// Does the same as [`new`](Self::new), and gives `factory` a clone of `handles` each time, such
    /// as a connection pool or a tuple of refs.
    pub fn new_with<H, F>(
        handles: H,
        factory: impl Fn(Entity, H) -> F + Send + Sync + 'static,
    ) -> Self
    where
        H: Clone + Send + Sync + 'static,
        F: Future<Output = Result<A, Failure>> + Send + 'static,
    {
        Self::new(move |entity| factory(entity, handles.clone()))
    }

    /// Does the same as [`Props::with_dispatcher`].
    #[must_use]
    pub fn with_dispatcher(self, name: impl Into<String>) -> Self {
        self.map_props(|props| props.with_dispatcher(name))
    }

    /// Sets anything else that [`Props`] has, such as the mailbox or the supervision. A router is
    /// ignored.
    #[must_use]
    pub fn map_props(self, change: impl FnOnce(Props<A>) -> Props<A>) -> Self {
        Self { props: change(self.props), ..self }
    }

    /// Runs the entities only on nodes that have `role`. If this is called more than once, a node
    /// needs all of the roles. Other nodes can only send to the entities.
    #[must_use]
    pub fn with_role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }

    /// Passivates an entity that has had no message for `timeout`. This may happen up to a quarter
    /// of `timeout` later. The entity's own timers do not count as messages, but an entity that
    /// has work in progress is not passivated.
    ///
    /// This overrides `airside.cluster.entities.idle-timeout`, and [`Duration::MAX`] turns
    /// passivation off. A singleton is never passivated.
    #[must_use]
    pub fn with_idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }
}

impl<A: Actor> From<Props<A>> for EntityProps<A> {
    fn from(props: Props<A>) -> Self {
        Self { props, roles: Vec::new(), idle_timeout: None }
    }
}

impl<A: Actor, C, F> From<C> for EntityProps<A>
where
    C: Fn(Entity) -> F + Send + Sync + 'static,
    F: Future<Output = Result<A, Failure>> + Send + 'static,
{
    fn from(factory: C) -> Self {
        Self::new(factory)
    }
}

impl<A: Actor> Clone for EntityProps<A> {
    fn clone(&self) -> Self {
        Self { props: self.props.clone(), roles: self.roles.clone(), ..*self }
    }
}

impl<A: Actor> fmt::Debug for EntityProps<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntityProps").field("props", &self.props).finish_non_exhaustive()
    }
}
