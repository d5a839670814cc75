//! What the handler of a durable entity can do besides changing its state.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use airside_cluster::{Publication, SINGLETON_ID, shard_of};
use airside_core::internal::trace::current_parent;
use airside_core::{ActorRef, Failure, RemoteMessage};

use super::Durable;
use super::definition::shard_count;
use super::host::TypeHost;
use super::writer::EntityWriter;
use crate::limits::{
    MAX_DELAY, MAX_HANDLER_BYTES, MAX_HANDLER_ROWS, MAX_REMINDER_NAME, MAX_VALUE, check_id,
    check_type_name,
};
use crate::runtime::DurableRuntime;
use crate::shard::{Change, NewReminder, OutgoingMessage, StateChange};
use crate::store::{MessageKey, Millis, ShardId};

/// What the handler of a durable entity can do besides changing its state.
///
/// Messages, reminders and events are committed together with the state. Each has at most 1 MiB, and
/// one handler may make 10,000 of them, with 16 MiB in all. A method that would pass a limit, or is
/// given a value that cannot be stored, returns an error and does nothing.
pub struct DurableContext<D: Durable> {
    pub(super) host: Arc<TypeHost<D>>,
    pub(super) writer: EntityWriter,
    pub(super) handler: HandlerRecord,
}

/// What the running handler was given, and has done so far.
#[derive(Default)]
pub(super) struct HandlerRecord {
    /// This is `None` while the handler has only read.
    pub(super) change: Option<Box<Change>>,
    pub(super) message_key: Option<MessageKey>,
    pub(super) publications: Vec<Publication>,
    rows: usize,
    bytes: usize,
}

impl<D: Durable> DurableContext<D> {
    /// Returns the id of this entity. The id of a singleton is `singleton`.
    pub fn id(&self) -> &str {
        &self.writer.id
    }

    /// Returns the advertised address of this node.
    pub fn node(&self) -> &str {
        self.runtime().cluster.network().id().address.as_str()
    }

    /// Returns this entity's ref. What is sent to a ref is not stored.
    pub fn myself(&self) -> ActorRef<D::Message> {
        self.host.entities.get(self.id())
    }

    /// Returns the time by the store's clock, which all nodes share, and by which reminders fire.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.runtime().client.clock.earliest())
    }

    /// Stores `message` for the entity `id` of the type `T`, where it takes effect exactly once.
    /// Messages from one entity to another keep their order.
    ///
    /// # Errors
    /// Fails at a limit, and if `message` holds a `ReplyTo` or a ref that is not an entity's.
    pub fn send<T: Durable>(&mut self, id: &str, message: T::Message) -> Result<(), Failure> {
        const { assert!(!T::SINGLETON, "a singleton has no id; use send_to_singleton") };
        self.store_message::<T>(id, &message)
    }

    /// Does the same as [`send`](Self::send), for the singleton `T`.
    ///
    /// # Errors
    /// Fails for the same reasons as `send`.
    pub fn send_to_singleton<T: Durable>(&mut self, message: T::Message) -> Result<(), Failure> {
        const { assert!(T::SINGLETON, "this type is not a singleton; use send") };
        self.store_message::<T>(SINGLETON_ID, &message)
    }

    fn store_message<T: Durable>(&mut self, id: &str, message: &T::Message) -> Result<(), Failure> {
        check_type_name(T::NAME)?;
        check_id(id)?;
        let value = self.runtime().codec.encode(message, T::VERSION, MAX_VALUE)?;
        self.count_row(value.bytes.len())?;
        let shard =
            ShardId { entity_type: T::NAME.into(), number: shard_of(id, shard_count::<T>()) };
        let value = value.with_trace(current_parent());
        self.change().sent.push(OutgoingMessage { shard, entity: id.into(), value });
        Ok(())
    }

    /// Sets the reminder `name`, which delivers `message` to this entity once, after `delay`. It
    /// fires wherever the entity then is, and replaces any reminder of the same name.
    ///
    /// # Errors
    /// Fails for the same reasons as [`send`](Self::send), if `name` has more than 255 bytes, or if
    /// `delay` is more than 100 years.
    #[doc(alias = "timer", alias = "schedule")]
    pub fn remind(
        &mut self,
        name: &str,
        delay: Duration,
        message: D::Message,
    ) -> Result<(), Failure> {
        self.set_reminder(name, delay, false, &message)
    }

    /// Does the same as [`remind`](Self::remind), but the reminder fires every `period`, until it is
    /// cancelled. Ticks that were missed, such as while the cluster was down, become one tick.
    ///
    /// # Errors
    /// Fails for the same reasons as `remind`, and if `period` is zero.
    pub fn remind_every(
        &mut self,
        name: &str,
        period: Duration,
        message: D::Message,
    ) -> Result<(), Failure> {
        if period.is_zero() {
            return Err("the period of a reminder must not be zero".into());
        }
        self.set_reminder(name, period, true, &message)
    }

    fn set_reminder(
        &mut self,
        name: &str,
        delay: Duration,
        repeats: bool,
        message: &D::Message,
    ) -> Result<(), Failure> {
        if name.len() > MAX_REMINDER_NAME {
            return Err(
                format!("the name of a reminder has at most {MAX_REMINDER_NAME} bytes").into()
            );
        }
        if delay > MAX_DELAY {
            return Err("a reminder can be at most 100 years away".into());
        }
        let value = self.runtime().codec.encode(message, D::VERSION, MAX_VALUE)?;
        self.count_row(value.bytes.len())?;
        let delay = delay.as_nanos().div_ceil(1_000_000) as Millis;
        let due = self.runtime().client.clock.latest() + delay;
        let reminder = NewReminder { due, period: repeats.then_some(delay), value };
        self.change().reminders.insert(name.into(), Some(reminder));
        Ok(())
    }

    /// Cancels the reminder `name`, if there is one. It does not fire, even if it is already due.
    pub fn cancel_reminder(&mut self, name: &str) {
        if name.len() <= MAX_REMINDER_NAME {
            self.change().reminders.insert(name.into(), None);
        }
    }

    /// Stores `event` for the projections of this type.
    ///
    /// # Errors
    /// Fails for the same reasons as [`send`](Self::send).
    pub fn emit(&mut self, event: &D::Event) -> Result<(), Failure> {
        let value = self.runtime().codec.encode(event, D::VERSION, MAX_VALUE)?;
        self.count_row(value.bytes.len())?;
        self.change().events.push(value);
        Ok(())
    }

    /// Publishes `message` to the topic `topic`, once this handler's change is committed.
    ///
    /// The publication is not stored. If the commit is in doubt, or this node is lost, the subscribers
    /// get a gap in its place. A reader that must miss nothing is a projection of [`emit`](Self::emit).
    ///
    /// # Errors
    /// Fails at the limits of a handler, and for the same reasons as `Topic::publish`.
    pub fn publish<M: RemoteMessage>(&mut self, topic: &str, message: &M) -> Result<(), Failure> {
        let publication = self.runtime().cluster.pubsub().prepare(topic, message)?;
        self.count_row(publication.size())?;
        // Even a handler that only read needs a commit, which proves that its state is current.
        self.change();
        self.handler.publications.push(publication);
        Ok(())
    }

    /// Deletes the state and all reminders when this handler ends, including those that it has set.
    /// Its messages and events are still stored. The next message finds the default state.
    pub fn delete(&mut self) {
        self.change().state = StateChange::Deleted;
    }

    /// Returns the key of the stored message or reminder that is being handled, or `None` for a
    /// message that was sent to a ref.
    ///
    /// A handler runs again if its commit is lost. The key is then the same, and no other message in
    /// this store ever has it. So it can be the idempotency key of a call to an outside service.
    pub fn message_key(&self) -> Option<String> {
        self.handler.message_key.as_ref().map(MessageKey::to_string)
    }

    /// Waits until the changes of this entity's earlier handlers are committed. Call it before an
    /// outside effect that depends on the state.
    ///
    /// # Errors
    /// Fails if those changes may have been lost. Nothing that this handler does is stored then.
    pub async fn committed(&mut self) -> Result<(), Failure> {
        self.writer.wait_until_committed().await.map_err(|error| error.to_string().into())
    }

    pub(crate) fn runtime(&self) -> &Arc<DurableRuntime> {
        &self.host.runtime
    }

    /// Returns the change of the running handler, which will then be committed.
    pub(crate) fn change(&mut self) -> &mut Change {
        let clock = &self.host.runtime.client.clock;
        let new = || Box::new(Change::new(self.writer.id.clone(), clock.earliest()));
        self.handler.change.get_or_insert_with(new)
    }

    fn count_row(&mut self, size: usize) -> Result<(), Failure> {
        let (rows, bytes) = (self.handler.rows + 1, self.handler.bytes + size);
        if rows > MAX_HANDLER_ROWS || bytes > MAX_HANDLER_BYTES {
            let limit = format!(
                "{MAX_HANDLER_ROWS} messages, reminders, events and publications, of \
                 {MAX_HANDLER_BYTES} bytes in all"
            );
            return Err(format!("one handler can store at most {limit}").into());
        }
        (self.handler.rows, self.handler.bytes) = (rows, bytes);
        Ok(())
    }
}

impl<D: Durable> fmt::Debug for DurableContext<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DurableContext")
            .field("type", &D::NAME)
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
