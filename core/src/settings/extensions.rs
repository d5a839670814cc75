//! A program's own dispatchers, executors, mailboxes and routing rules.

use std::fmt;
use std::sync::Arc;

use crate::config::Config;
use crate::dispatch::{DispatchExtensions, Dispatcher, Executor, TurnHooks};
use crate::error::Failure;
use crate::mailbox::{Mailbox, MailboxTypes};
use crate::routing::{Rule, RuleTypes};

/// Code that a config can choose by name, where Akka has a class name.
///
/// A factory is given the block that has its name, inside the block that chose it: for
/// `executor = mine`, the keys of `mine { ... }`. If it fails, so does the spawn that needed it.
#[derive(Clone, Default)]
pub struct Extensions {
    pub(crate) dispatch: DispatchExtensions,
    pub(crate) mailboxes: MailboxTypes,
    pub(crate) rules: RuleTypes,
}

impl Extensions {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers a dispatcher `type`. One is made for each block that chooses it, on first use.
    #[must_use]
    pub fn dispatcher<D: Dispatcher>(
        mut self,
        name: &str,
        make: impl Fn(&Config) -> Result<D, Failure> + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move |config: &Config| Ok(Arc::new(make(config)?) as _));
        self.dispatch.dispatchers.insert(name.to_owned(), make);
        self
    }

    /// Registers an `executor`. One is made for each block that chooses it, on first use.
    #[must_use]
    pub fn executor<E: Executor>(
        mut self,
        name: &str,
        make: impl Fn(&Config) -> Result<E, Failure> + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move |config: &Config| Ok(Arc::new(make(config)?) as _));
        self.dispatch.executors.insert(name.to_owned(), make);
        self
    }

    /// Registers a `mailbox-type`. One is made for each actor.
    #[must_use]
    pub fn mailbox<B: Mailbox>(
        mut self,
        name: &str,
        make: impl Fn(&Config) -> Result<B, Failure> + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move |config: &Config| Ok(Box::new(make(config)?) as _));
        self.mailboxes.insert(name.to_owned(), make);
        self
    }

    /// Registers a `router` strategy. One rule is made for each router.
    #[must_use]
    pub fn rule<R: Rule>(
        mut self,
        name: &str,
        make: impl Fn(&Config) -> Result<R, Failure> + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move |config: &Config| Ok(Box::new(make(config)?) as _));
        self.rules.insert(name.to_owned(), make);
        self
    }

    /// Registers `hooks` for thread pools.
    #[must_use]
    pub fn hooks(mut self, name: &str, hooks: impl TurnHooks) -> Self {
        self.dispatch.hooks.insert(name.to_owned(), Arc::new(hooks));
        self
    }
}

impl fmt::Debug for Extensions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extensions")
            .field("dispatchers", &self.dispatch.dispatchers.keys())
            .field("executors", &self.dispatch.executors.keys())
            .field("hooks", &self.dispatch.hooks.keys())
            .field("mailboxes", &self.mailboxes.keys())
            .field("rules", &self.rules.keys())
            .finish()
    }
}
