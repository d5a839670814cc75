//! The actor behind a durable entity.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::trace::handling;
use airside_core::{Actor, Context, ErrorKind, Failure, RemoteMessage};

use super::Durable;
use super::definition::versions;
use super::host::TypeHost;
use super::input::{Input, SentMessage};
use super::instance::Instance;
use crate::shard::{DeliveryToken, HeldReplies, NextDelivery};
use crate::store::EntityId;

/// How often a singleton checks that it is loaded.
const SINGLETON_CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Loads an entity when a message needs it, and gives it its messages.
///
/// A handler's failure is the actor's failure, so it is logged and counted like any other. The
/// restart drops the instance, and the next message loads the entity again.
pub(super) struct DurableActor<D: Durable> {
    host: Arc<TypeHost<D>>,
    id: EntityId,
    instance: Option<Box<Instance<D>>>,
}

impl<D: Durable> Actor for DurableActor<D> {
    type Message = Input<D::Message>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        if D::SINGLETON {
            ctx.every("load", SINGLETON_CHECK_PERIOD, || Input::Load);
            // An error has been logged.
            let _ = self.instance().await;
        }
        Ok(())
    }

    // The work is boxed, so that an idle entity does not keep room for it.
    async fn handle(
        &mut self,
        input: Self::Message,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match input {
            Input::Sent(sent) => Box::pin(self.handle_sent(sent)).await,
            Input::Stored(token) => Box::pin(self.handle_stored(token, ctx)).await,
            Input::Load => {
                let _ = self.instance().await;
                Ok(())
            }
        }
    }
}

impl<D: Durable> DurableActor<D> {
    pub(super) fn new(host: Arc<TypeHost<D>>, id: EntityId) -> Self {
        Self { host, id, instance: None }
    }

    /// Returns the instance. It is loaded if there is none, or if its session has ended.
    async fn instance(&mut self) -> Result<&mut Instance<D>, String> {
        self.instance.take_if(|instance| instance.writer().session.has_ended());
        let instance =
            match self.instance.take() {
                Some(instance) => instance,
                None => {
                    let loaded = Box::pin(Instance::load(&self.host, &self.id)).await;
                    Box::new(loaded.inspect_err(|cause| {
                        self.warn("a durable entity cannot be loaded", cause)
                    })?)
                }
            };
        Ok(self.instance.insert(instance))
    }

    async fn handle_sent(&mut self, sent: SentMessage<D::Message>) -> Result<(), Failure> {
        let SentMessage { message, channels, keyed } = sent;
        let mut replies = HeldReplies::new(channels);
        let instance = match self.instance().await {
            Ok(instance) => instance,
            Err(why) => {
                self.refuse(replies, &format!("the entity cannot be loaded: {why}"));
                return Ok(());
            }
        };
        if let Some(request) = &keyed {
            match Box::pin(instance.look_up(request)).await {
                Ok(None) => {}
                Ok(Some(first)) => {
                    request.repeat(&first, replies);
                    return Ok(());
                }
                Err(why) => {
                    self.refuse(replies, &format!("the request's key cannot be looked up: {why}"));
                    return Ok(());
                }
            }
        }
        if let Err(failure) = instance.run(Some(message), &mut replies).await {
            replies.fail(&DeliveryError::after_delivery(ErrorKind::Failed).because(&failure));
            return Err(failure);
        }
        if let Some(request) = keyed {
            instance.record_request(*request, &replies);
        }
        instance.submit(replies).await;
        Ok(())
    }

    async fn handle_stored(
        &mut self,
        mut token: DeliveryToken,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        let runtime = self.host.runtime.clone();
        let Ok(instance) = self.instance().await else {
            token.postpone();
            return Ok(());
        };
        // A shard has one live session. So if the token's session still lives, the instance has it.
        let Some(NextDelivery { item, failures }) = token.take() else { return Ok(()) };
        debug_assert!(Arc::ptr_eq(token.session(), &instance.writer().session));

        if let Some(failures) =
            failures.filter(|failures| failures.count >= runtime.settings.max_attempts)
        {
            instance.consume(&item);
            instance.record_dead_letter(item, &failures.last_cause);
            instance.submit(HeldReplies::default()).await;
            token.finish();
            self.warn(
                "a stored message kept failing, and is moved to the store's dead letters",
                &failures.last_cause,
            );
            return Ok(());
        }
        let message = match runtime.codec.decode(item.value(), versions::<D>(), D::upgrade_message)
        {
            Ok(message) => message,
            Err(why) => {
                token.postpone();
                self.warn(
                    "a stored message waits for a node that can read it",
                    &format!("{}: {why}", item.key()),
                );
                return Ok(());
            }
        };
        instance.consume(&item);
        let mut replies = HeldReplies::default();
        let running = instance.run(Some(message), &mut replies);
        let trace = item.value().trace();
        if let Err(failure) = handling(trace, ctx.path(), D::NAME, ctx.node(), running).await {
            replies.fail(&DeliveryError::after_delivery(ErrorKind::Failed).because(&failure));
            token.fail(failure.to_string());
            return Err(failure);
        }
        instance.submit(replies).await;
        token.finish();
        Ok(())
    }

    /// Fails the asks of a message that no handler has seen. A tell becomes a dead letter.
    fn refuse(&self, mut replies: HeldReplies, why: &str) {
        let error = DeliveryError::before_delivery(ErrorKind::Storage).because(why);
        if replies.is_empty() {
            let path = format!("/{}/{}", D::NAME, self.id);
            self.host.runtime.dead_letters.record(&path.into(), D::Message::NAME, &error);
        }
        replies.fail(&error);
    }

    fn warn(&self, what: &str, cause: &str) {
        if let Some(suppressed) = self.host.runtime.warnings.admit() {
            tracing::warn!(entity_type = D::NAME, id = &*self.id, cause, suppressed, "{what}");
        }
    }
}
