//! Reading a mailbox's settings from a config block, and creating its queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Mailbox, MessageQueue, PriorityFn, PriorityMailbox};
use crate::config::{Config, ConfigBlock, ConfigError};
use crate::error::Failure;

const MAX_CAPACITY: i64 = 1_000_000_000;
const DEFAULT_CAPACITY: usize = 1_000;
const DEFAULT_PUSH_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type MailboxFactory =
    Arc<dyn Fn(&Config) -> Result<Box<dyn Mailbox>, Failure> + Send + Sync>;
pub(crate) type MailboxTypes = BTreeMap<String, MailboxFactory>;

/// The order and the limits of a mailbox.
#[derive(Clone)]
pub(crate) struct MailboxSettings {
    order: MailboxOrder,
    capacity: Option<usize>,
    /// `None` unless the user has set `mailbox-push-timeout-time`.
    timeout: Option<PushTimeout>,
    /// `None` unless the user has set `stash-capacity`.
    stash_capacity: Option<usize>,
    /// `None` unless the user has set `drop-expired-asks`.
    drops_expired_asks: Option<bool>,
}

/// How long a send waits for room in a bounded mailbox. `None` means without a limit.
type PushTimeout = Option<Duration>;

/// The order in which a mailbox returns its messages.
#[derive(Clone)]
enum MailboxOrder {
    /// The config names no type. The order is by priority if the props have a priority function,
    /// and FIFO otherwise.
    Unstated,
    Fifo,
    Priority,
    Custom {
        name: String,
        factory: MailboxFactory,
        config: Arc<Config>,
    },
}

/// Returns the order of the built-in mailbox type `name`, and whether that type is bounded. It also
/// accepts Akka's class names.
fn built_in(name: &str) -> Option<(MailboxOrder, bool)> {
    let class = name.rsplit_once(".dispatch.").map_or(name, |(_, class)| class);
    Some(match class {
        "unbounded"
        | "UnboundedMailbox"
        | "SingleConsumerOnlyUnboundedMailbox"
        | "UnboundedDequeBasedMailbox" => (MailboxOrder::Fifo, false),
        "bounded" | "BoundedMailbox" | "NonBlockingBoundedMailbox" | "BoundedDequeBasedMailbox" => {
            (MailboxOrder::Fifo, true)
        }
        "unbounded-priority" | "UnboundedPriorityMailbox" | "UnboundedStablePriorityMailbox" => {
            (MailboxOrder::Priority, false)
        }
        "bounded-priority" | "BoundedPriorityMailbox" | "BoundedStablePriorityMailbox" => {
            (MailboxOrder::Priority, true)
        }
        _ => return None,
    })
}

impl MailboxSettings {
    pub(crate) const DEFAULT_STASH_CAPACITY: usize = DEFAULT_CAPACITY;

    pub(crate) fn read(block: &ConfigBlock, types: &MailboxTypes) -> Result<Self, ConfigError> {
        // A size of zero or less means that there is no limit.
        let size = |key| {
            let size = block.number(key, -MAX_CAPACITY..=MAX_CAPACITY)?;
            Ok(usize::try_from(size).ok().filter(|size| *size > 0))
        };
        let timeout_key = "mailbox-push-timeout-time";
        let timeout = if block.is_negative_duration(timeout_key) {
            None
        } else {
            Some(block.duration(timeout_key)?)
        };
        let stash_capacity = size("stash-capacity")?.unwrap_or(usize::MAX);
        let drops_expired_asks = block.switch("drop-expired-asks")?;
        let unstated = Self {
            order: MailboxOrder::Unstated,
            capacity: size("mailbox-capacity")?,
            timeout: block.is_written(timeout_key).then_some(timeout),
            stash_capacity: block.is_written("stash-capacity").then_some(stash_capacity),
            drops_expired_asks: block.is_written("drop-expired-asks").then_some(drops_expired_asks),
        };
        let built_ins = ["unbounded", "bounded", "unbounded-priority", "bounded-priority"];
        let names: Vec<_> = built_ins.into_iter().chain(types.keys().map(String::as_str)).collect();
        let settings = block.read(
            "mailbox-type",
            format_args!("one of {names:?}, or registered in Extensions"),
            |name| match name {
                "" => Some(unstated.clone()),
                name => unstated.of_type(name, types, block),
            },
        )?;
        if block.has("mailbox-capacity")
            && unstated.capacity.is_none()
            && settings.capacity.is_some()
        {
            return Err(block.error("mailbox-capacity", "must be positive for a bounded type"));
        }
        Ok(settings)
    }

    /// Returns these settings with the mailbox type `name`, or `None` if there is no such type.
    /// `block` is the block that these settings were read from.
    pub(crate) fn of_type(
        &self,
        name: &str,
        types: &MailboxTypes,
        block: &ConfigBlock,
    ) -> Option<Self> {
        if let Some(factory) = types.get(name).cloned() {
            let config = Arc::new(block.block(name).ok()?.to_config());
            let order = MailboxOrder::Custom { name: name.to_owned(), factory, config };
            return Some(Self { order, ..self.clone() });
        }
        let (order, bounded) = built_in(name)?;
        let capacity = bounded.then(|| self.capacity.unwrap_or(DEFAULT_CAPACITY));
        Some(Self { order, capacity, ..self.clone() })
    }

    /// Returns these settings, with the values of `default` for whatever their block leaves out.
    pub(crate) fn or(&self, default: &Self) -> Self {
        let is_stated = self.capacity.is_some() || !matches!(self.order, MailboxOrder::Unstated);
        let mailbox = if is_stated { self } else { default };
        let stash_capacity = self.stash_capacity.or(default.stash_capacity);
        Self {
            stash_capacity,
            drops_expired_asks: self.drops_expired_asks.or(default.drops_expired_asks),
            timeout: self.timeout.or(default.timeout),
            ..mailbox.clone()
        }
    }

    /// Returns the capacity of the stash, or `None` if it is the default.
    pub(crate) fn stash_capacity(&self) -> Option<usize> {
        self.stash_capacity.filter(|capacity| *capacity != Self::DEFAULT_STASH_CAPACITY)
    }

    pub(crate) fn with_capacity(&self, capacity: usize) -> Self {
        Self { capacity: Some(capacity.clamp(1, MAX_CAPACITY as usize)), ..self.clone() }
    }

    pub(crate) fn capacity(&self) -> Option<usize> {
        self.capacity
    }

    /// Returns the name of the mailbox type.
    pub(crate) fn name(&self) -> &str {
        match (&self.order, self.capacity) {
            (MailboxOrder::Custom { name, .. }, _) => name,
            (MailboxOrder::Priority, None) => "unbounded-priority",
            (MailboxOrder::Priority, Some(_)) => "bounded-priority",
            (_, None) => "unbounded",
            (_, Some(_)) => "bounded",
        }
    }

    /// Creates an empty queue. `priority` is the priority function from the actor's props.
    pub(crate) fn create<M: Send + 'static>(
        &self,
        priority: Option<&PriorityFn<M>>,
    ) -> Result<MessageQueue<M>, Failure> {
        let order: Option<Box<dyn Mailbox>> = match (&self.order, priority) {
            (MailboxOrder::Fifo, _) | (MailboxOrder::Unstated, None) => None,
            (MailboxOrder::Custom { factory, config, .. }, _) => Some(factory(config)?),
            (_, Some(priority)) => Some(Box::new(PriorityMailbox::new(priority.clone()))),
            (MailboxOrder::Priority, None) => {
                return Err(
                    format!("the mailbox {:?} needs Props::with_priority", self.name()).into()
                );
            }
        };
        let queue = MessageQueue::new(order);
        let queue = match self.capacity {
            Some(capacity) => {
                queue.bounded(capacity, self.timeout.unwrap_or(Some(DEFAULT_PUSH_TIMEOUT)))
            }
            None => queue,
        };
        Ok(if self.drops_expired_asks == Some(true) {
            queue.dropping_expired_asks()
        } else {
            queue
        })
    }
}
