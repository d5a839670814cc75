//! A program's own dispatchers, executors, mailboxes and routing rules.

use std::fmt;
use std::sync::Arc;

use crate::config::Config;
use crate::dispatch::{DispatchExtensions, Dispatcher, Executor, TurnHooks};
use crate::error::Failure;
use crate::mailbox::{Mailbox, MailboxTypes};
use crate::routing::{Rule, RuleTypes};

/// Custom code that a config can choose by name, in the places where Akka takes a class name.
///
/// A factory receives the config block that has the factory's name, from inside the block that
/// chose it. For `executor = mine`, the factory receives the keys of `mine { ... }`. If a factory
/// fails, the spawn that needed it fails too.
#[derive(Clone, Default)]
pub struct Extensions {
    pub(crate) dispatch: DispatchExtensions,
    pub(crate) mailboxes: MailboxTypes,
    pub(crate) rules: RuleTypes,
}

impl Extensions {
    /// Creates an empty set of extensions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers a dispatcher `type`. `make` is called for each dispatcher block that chooses this
    /// type, when that dispatcher is first used.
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

    /// Registers an `executor`. `make` is called for each dispatcher block that chooses this
    /// executor, when that dispatcher is first used.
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

    /// Registers a `mailbox-type`. `make` is called for each actor that has such a mailbox.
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

    /// Registers a `router` strategy. `make` is called for each router that uses the strategy.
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

    /// Registers `hooks` that a thread pool can run around each turn.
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
