//! A loaded entity: running its handlers, and turning what they do into changes.

use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;

use airside_cluster::shard_of;
use airside_core::Failure;
use airside_core::internal::actors::failure_from_panic;
use airside_core::internal::delivery::holding_replies;
use futures_util::FutureExt;
use tokio::time::timeout;

use super::context::HandlerRecord;
use super::definition::{shard_count, versions};
use super::host::TypeHost;
use super::once::KeyedRequest;
use super::writer::EntityWriter;
use super::{Durable, DurableContext, State};
use crate::limits::MAX_STATE;
use crate::shard::{HeldReplies, NewReminder, OwnedShard, StateChange, StoredItem};
use crate::store::{AppliedRequest, DeadLetter, EntityId, Message, Millis, StateKey};

/// A stored dead letter keeps so many bytes of its cause.
const MAX_CAUSE: usize = 4096;

/// An entity in memory. It is valid as long as its session, and must be dropped after a failure.
pub(super) struct Instance<D: Durable> {
    behavior: D,
    state: State<D::State>,
    ctx: DurableContext<D>,
}

impl<D: Durable> Instance<D> {
    /// Loads the entity `id`, and runs its `started` hook. The error says why that has failed.
    pub(super) async fn load(host: &Arc<TypeHost<D>>, id: &EntityId) -> Result<Self, String> {
        let runtime = &host.runtime;
        let shard =
            host.hosted.shard(shard_of(id, shard_count::<D>())).ok_or("its shard has moved")?;
        let reading = async {
            loop {
                let session = shard.wait_for_session().await?;
                if session.wait_for_ended_instance(id).await.is_err() {
                    continue;
                }
                let key = StateKey { entity_type: host.hosted.name.clone(), entity: id.clone() };
                let stored = runtime.states.load(key).await.map_err(|error| error.to_string())?;
                if !session.has_ended() {
                    return Ok::<_, String>((session, stored));
                }
            }
        };
        let read = timeout(runtime.settings.timeout, reading).await;
        let (session, stored) = read.map_err(|_| explain_timeout(host, Some(&shard)))??;

        let stored =
            stored.map(|stored| runtime.codec.decode(&stored, versions::<D>(), D::upgrade_state));
        let stored = stored.transpose()?;
        let made =
            catch_unwind(AssertUnwindSafe(|| ((host.factory)(), stored.unwrap_or_default())));
        let (behavior, state) =
            made.map_err(|panic| format!("its factory {}", failure_from_panic(panic)))?;
        let writer = EntityWriter::new(session, id.clone());
        let ctx = DurableContext { host: host.clone(), writer, handler: HandlerRecord::default() };
        let mut instance = Self { behavior, state: State::new(state), ctx };

        let mut replies = HeldReplies::default();
        let ran = instance.run(None, &mut replies).await;
        ran.map_err(|failure| format!("its started hook failed: {failure}"))?;
        instance.submit(replies).await;
        Ok(instance)
    }

    pub(super) fn writer(&self) -> &EntityWriter {
        &self.ctx.writer
    }

    /// Returns the record of the request with this key, if the entity has applied one.
    pub(super) async fn look_up(
        &mut self,
        request: &KeyedRequest,
    ) -> Result<Option<AppliedRequest>, String> {
        let DurableContext { host, writer, .. } = &mut self.ctx;
        let looking = async {
            let waited = writer.wait_for_key(&request.key).await;
            waited.map_err(|error| error.detail.as_deref().unwrap_or_default().to_owned())?;
            host.runtime.requests.load(request.key).await.map_err(|error| error.to_string())
        };
        timeout(host.runtime.settings.timeout, looking)
            .await
            .map_err(|_| explain_timeout(host, None))?
    }

    /// Runs the handler for `message`, or else the `started` hook, and adds the state to the change.
    /// The replies that it sends are added to `replies`.
    pub(super) async fn run(
        &mut self,
        message: Option<D::Message>,
        replies: &mut HeldReplies,
    ) -> Result<(), Failure> {
        let Self { behavior, state, ctx } = self;
        let limit = ctx.host.handler_timeout;
        let running = async {
            match message {
                Some(message) => behavior.handle(message, state, ctx).await?,
                None => behavior.started(state, ctx).await?,
            }
            record_state(state, ctx)
        };
        let mut running = pin!(AssertUnwindSafe(running).catch_unwind());
        let holding =
            poll_fn(|cx| holding_replies(&mut replies.sent, || running.as_mut().poll(cx)));
        let outcome = match limit {
            Some(limit) => timeout(limit, holding)
                .await
                .map_err(|_| format!("it has run for {limit:?}, which is its limit"))?,
            None => holding.await,
        };
        outcome.unwrap_or_else(|panic| Err(failure_from_panic(panic)))
    }

    /// Begins the change that deletes `item`, or moves a repeating reminder to its next tick.
    pub(super) fn consume(&mut self, item: &StoredItem) {
        self.ctx.handler.message_key = Some(item.key());
        let now = self.ctx.runtime().client.clock.earliest();
        let change = self.ctx.change();
        match item {
            StoredItem::Message(message) => change.handled = Some(message.key.clone()),
            StoredItem::Reminder(reminder) => {
                let next = reminder.period.map(|period| NewReminder {
                    due: next_tick(reminder.due, period, now),
                    period: Some(period),
                    value: reminder.value.clone(),
                });
                change.reminders.insert(reminder.name.clone(), next);
            }
        }
    }

    /// Adds `item` to the dead letters, in the change that `consume` has begun.
    pub(super) fn record_dead_letter(&mut self, item: StoredItem, cause: &str) {
        let key = item.key();
        let message = match item {
            StoredItem::Message(message) => message,
            StoredItem::Reminder(it) => Message {
                shard: it.shard,
                entity: it.entity,
                key,
                sent_at: it.due,
                value: it.value,
            },
        };
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE)].to_owned();
        self.ctx.change().dead_letter = Some(Box::new(DeadLetter { message, cause }));
    }

    /// Adds to the change that `request` has been applied, with its reply from `replies`.
    pub(super) fn record_request(&mut self, request: KeyedRequest, replies: &HeldReplies) {
        let runtime = self.ctx.runtime();
        let expires =
            runtime.client.clock.latest() + runtime.settings.key_retention.as_millis() as Millis;
        self.ctx.change().request = Some(request.applied(replies, expires));
    }

    /// Submits the change. `replies` and the publications leave after its commit.
    pub(super) async fn submit(&mut self, mut replies: HeldReplies) {
        let DurableContext { host, writer, handler } = &mut self.ctx;
        let HandlerRecord { change, publications, .. } = mem::take(handler);
        if !publications.is_empty() {
            replies.publications = Some(host.runtime.cluster.pubsub().hold(publications));
        }
        writer.submit(&host.runtime, change, replies).await;
    }
}

fn record_state<D: Durable>(
    state: &mut State<D::State>,
    ctx: &mut DurableContext<D>,
) -> Result<(), Failure> {
    if let Some(change) =
        ctx.handler.change.as_mut().filter(|change| change.state == StateChange::Deleted)
    {
        change.reminders.clear();
        *state = State::new(D::State::default());
    } else if state.take_changed() {
        let value = ctx.runtime().codec.encode(&**state, D::VERSION, MAX_STATE)?;
        ctx.change().state = StateChange::Set(value);
    }
    Ok(())
}

fn explain_timeout<D: Durable>(host: &TypeHost<D>, shard: Option<&OwnedShard>) -> String {
    let runtime = &host.runtime;
    let known = shard.and_then(OwnedShard::claim_error);
    let known = known.or_else(|| runtime.client.last_error().map(|error| error.to_string()));
    known.unwrap_or_else(|| {
        format!("the store has not answered within {:?}", runtime.settings.timeout)
    })
}

/// Returns the first tick after `now` of a reminder that was `due`, and repeats every `period`.
fn next_tick(due: Millis, period: u64, now: Millis) -> Millis {
    let period = period.max(1);
    let ticks = now.saturating_sub(due) / period + 1;
    due.saturating_add(ticks.saturating_mul(period))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeating_reminder_keeps_its_rhythm_and_skips_missed_ticks() {
        for (now, next) in
            [(90, 160), (100, 160), (159, 160), (160, 220), (1000, 1060), (1001, 1060)]
        {
            assert_eq!(next_tick(100, 60, now), next, "at {now}");
        }
    }
}
