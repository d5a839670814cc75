//! Topics and subscriptions, as users see them.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use airside_core::internal::trace::TraceParent;
use airside_core::{ActorRef, RemoteMessage};
use futures_util::Stream;
use tokio::task::coop;

use super::any_buffer::typed_buffer;
use super::buffer::{Buffer, Reader};
use super::encoded::{Publication, TopicName};
use super::error::TopicError;
use super::forwarding::forward;
use super::gap::Gap;
use super::pubsub::PubSub;

/// A name under which any node publishes messages of type `M` to the subscribers on all nodes.
///
/// A subscriber gets each publisher's messages in order and at most once. If it may have missed
/// some, it gets a [`Gap`] in their place. Nothing is stored: a topic exists only as its
/// subscriptions, and this handle is cheap to create and to clone.
pub struct Topic<M> {
    pubsub: Arc<PubSub>,
    name: TopicName,
    message: PhantomData<fn(M) -> M>,
}

impl PubSub {
    /// Returns the topic `name`.
    pub fn topic<M>(self: &Arc<Self>, name: &str) -> Topic<M> {
        Topic { pubsub: self.clone(), name: TopicName::new(name), message: PhantomData }
    }
}

impl<M> Topic<M> {
    /// Returns the topic's name.
    pub fn name(&self) -> &str {
        &self.name.text
    }
}

impl<M: RemoteMessage + Clone + Sync> Topic<M> {
    /// Publishes `message` without waiting. If the link to a node is too far behind, the subscribers
    /// there get [`Gap::Overflow`] in place of the message.
    ///
    /// # Errors
    /// Fails if the name is invalid, the message cannot be encoded or takes more than 4 MiB, this
    /// node has subscribers of another type, or the node has stopped.
    pub fn publish(&self, message: M) -> Result<(), TopicError> {
        let publication = Publication::new(self.name.clone(), &message, &self.pubsub.resolver)?;
        let buffer = self.local_buffer()?;
        self.pubsub.outboxes.publish(&publication)?;
        push_local(buffer, message, publication);
        Ok(())
    }

    /// Publishes `message`, after waiting until the links to the subscribers' nodes have room for it.
    ///
    /// It does not wait for subscribers, nor for a link that has carried nothing for 2 seconds. On a
    /// node that has just started, it also waits up to 3 seconds for the connections to the members.
    ///
    /// # Errors
    /// Fails as [`publish`](Self::publish) does.
    ///
    /// # Cancel safety
    /// If the future is dropped before it is ready, nothing has been published.
    pub async fn send(&self, message: M) -> Result<(), TopicError> {
        // A loop of sends lets the subscribers on the same thread run.
        coop::consume_budget().await;
        let publication = Publication::new(self.name.clone(), &message, &self.pubsub.resolver)?;
        self.pubsub.wait_until_joined().await;
        let buffer = self.local_buffer()?;
        self.pubsub.outboxes.publish_when_ready(&publication).await?;
        push_local(buffer, message, publication);
        Ok(())
    }

    fn local_buffer(&self) -> Result<Option<Arc<Buffer<M>>>, TopicError> {
        let buffer = self.pubsub.buffer_of(&self.name);
        buffer.map(|buffer| typed_buffer(&self.name, buffer)).transpose()
    }

    /// Subscribes. Every publication that begins after this returns, on any node, reaches the
    /// subscription or causes a gap in it.
    ///
    /// It waits up to 2 seconds for the other nodes to confirm. If one has not, the subscription
    /// begins with [`Gap::Unreachable`].
    ///
    /// # Errors
    /// Fails if the name is invalid, this node has subscribers of another type or has
    /// `max-subscriptions` subscriptions, or the node has stopped.
    pub async fn subscribe(&self) -> Result<Subscription<M>, TopicError> {
        self.name.check()?;
        let pubsub = &self.pubsub;
        let (buffer, version) = pubsub.subscriptions.lock().add::<M>(&self.name)?;
        let mut subscription = Subscription { topic: self.clone(), reader: buffer.reader() };
        pubsub.wait_for_acks(|peers| peers.have_acked_version(version)).await;

        // The peers are checked after the skip. The driver changes them before it gives a gap, so a
        // gap that was skipped and still matters shows in the check.
        subscription.reader.skip_to_end();
        if !pubsub.peers.read(|peers| peers.all_follow(version)) {
            pubsub.peers.modify(|peers| peers.mark_unconfirmed(self.name.bucket, version));
            subscription.reader.begin_with(Gap::Unreachable);
        }
        Ok(subscription)
    }

    /// Subscribes `actor`, until it stops or is unsubscribed. `to_message` turns each message and
    /// each gap into a message for the actor.
    ///
    /// At most 256 of them wait in the mailbox, so a slow actor gets [`Gap::Lagged`], and its mailbox
    /// does not grow. If the actor is already subscribed, as after a restart, nothing changes. If
    /// it is a router, a gap goes to the routees as any message does, and a loss behind it has none.
    ///
    /// # Errors
    /// Fails as [`subscribe`](Self::subscribe) does, and if the actor is not on this node.
    pub async fn subscribe_actor<A: Send + 'static>(
        &self,
        actor: &ActorRef<A>,
        to_message: impl Fn(Result<M, Gap>) -> A + Send + 'static,
    ) -> Result<(), TopicError> {
        let pubsub = &self.pubsub;
        pubsub.check_local(actor)?;
        if pubsub.forwarders.contains(&self.name.text, actor) {
            return Ok(());
        }
        let forwarding = forward(self.subscribe().await?, actor.clone(), to_message);
        pubsub.forwarders.start(&pubsub.executor, &self.name.text, actor, forwarding, || Ok(()))
    }

    /// Ends the subscription of `actor`, if it has one. What is in its mailbox stays there.
    pub fn unsubscribe_actor<A: Send + 'static>(&self, actor: &ActorRef<A>) {
        self.pubsub.forwarders.cancel(&self.name.text, actor);
    }
}

fn push_local<M>(buffer: Option<Arc<Buffer<M>>>, message: M, publication: Publication) {
    if let Some(buffer) = buffer {
        drop(buffer.push_traced(vec![message], publication.message.body.len(), publication.trace));
    }
}

impl<M> Clone for Topic<M> {
    fn clone(&self) -> Self {
        Self { pubsub: self.pubsub.clone(), name: self.name.clone(), message: PhantomData }
    }
}

impl<M> fmt::Debug for Topic<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name()).finish()
    }
}

/// The messages and gaps of a topic. It is also a [`Stream`]. Dropping it unsubscribes.
#[must_use = "dropping a subscription unsubscribes"]
pub struct Subscription<M> {
    topic: Topic<M>,
    reader: Reader<M>,
}

impl<M: Clone> Subscription<M> {
    /// Waits for the next message or gap. Returns `None` once the node has stopped.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<M, Gap>> {
        poll_fn(|cx| self.reader.poll_next(cx)).await
    }

    /// Does the same as `next`, and also returns the trace of the message's publisher.
    pub(super) async fn next_traced(&mut self) -> Option<(Result<M, Gap>, Option<TraceParent>)> {
        let mut trace = None;
        let item = poll_fn(|cx| self.reader.poll_traced(cx, |it| trace = Some(it.clone()))).await?;
        Some((item, trace))
    }
}

impl<M: Clone> Stream for Subscription<M> {
    type Item = Result<M, Gap>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().reader.poll_next(cx)
    }
}

impl<M> Drop for Subscription<M> {
    fn drop(&mut self) {
        self.topic.pubsub.subscriptions.lock().remove(&self.topic.name);
    }
}

impl<M> fmt::Debug for Subscription<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.topic.name()).finish()
    }
}
