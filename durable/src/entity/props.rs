//! How durable entities and projections are made.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// How to make the instances of a durable type or a projection, and where they may run.
///
/// A function that takes `DurableProps` also accepts a factory, such as `|| Account`.
#[must_use]
pub struct DurableProps<D> {
    pub(super) factory: Arc<dyn Fn() -> D + Send + Sync>,
    pub(super) options: DurableOptions,
}

#[derive(Clone, Debug, Default)]
pub(super) struct DurableOptions {
    pub(super) roles: Vec<String>,
    pub(super) dispatcher: Option<String>,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) handler_timeout: Option<Duration>,
    pub(super) event_retention: Option<Duration>,
}

impl<D: 'static> DurableProps<D> {
    /// Makes each instance with `factory`.
    pub fn new(factory: impl Fn() -> D + Send + Sync + 'static) -> Self {
        Self { factory: Arc::new(factory), options: DurableOptions::default() }
    }

    /// Runs the instances only on nodes that have `role`. If this is called more than once, a node
    /// needs all of the roles.
    pub fn with_role(mut self, role: impl Into<String>) -> Self {
        self.options.roles.push(role.into());
        self
    }

    /// Runs the instances on the dispatcher whose block is at the dotted path `name` in the config.
    pub fn with_dispatcher(mut self, name: impl Into<String>) -> Self {
        self.options.dispatcher = Some(name.into());
        self
    }

    /// Passivates an entity that has had no message for `timeout`, in place of
    /// `airside.cluster.entities.idle-timeout`. Its reminders still fire.
    pub fn with_idle_timeout(mut self, timeout: Duration) -> Self {
        self.options.idle_timeout = Some(timeout);
        self
    }

    /// Fails a handler that has run for `limit`. By default there is no limit.
    pub fn with_handler_timeout(mut self, limit: Duration) -> Self {
        self.options.handler_timeout = Some(limit);
        self
    }

    /// Deletes each event that is older than `age`, once every projection has handled it. By default
    /// events are kept for ever.
    pub fn with_event_retention(mut self, age: Duration) -> Self {
        self.options.event_retention = Some(age);
        self
    }

    /// Returns the same props for the instances that `wrap` makes out of these.
    pub(crate) fn map<W: 'static>(self, wrap: fn(D) -> W) -> DurableProps<W> {
        let Self { factory, options } = self;
        DurableProps { factory: Arc::new(move || wrap(factory())), options }
    }
}

impl<D: 'static, F: Fn() -> D + Send + Sync + 'static> From<F> for DurableProps<D> {
    fn from(factory: F) -> Self {
        Self::new(factory)
    }
}

impl<D> Clone for DurableProps<D> {
    fn clone(&self) -> Self {
        Self { factory: self.factory.clone(), options: self.options.clone() }
    }
}

impl<D> fmt::Debug for DurableProps<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DurableProps").field("options", &self.options).finish_non_exhaustive()
    }
}
