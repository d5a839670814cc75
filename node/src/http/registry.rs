//! The routers that the HTTP API lists, and the actors that it can ask.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::actor_handle;
use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ReplyTo};
use axum::http::{HeaderValue, StatusCode};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::admission::Permit;
use super::error_response::ErrorResponse;
use super::methods::{HttpAsk, HttpReply};
use super::served_topics::ServedTopics;
use crate::reports::RouterReport;

/// Asks a served actor, and returns the reply as JSON. It runs user code.
pub(super) type AskHandler =
    Arc<dyn Fn(JsonAsk) -> BoxFuture<'static, Result<Vec<u8>, ErrorResponse>> + Send + Sync>;

/// A request that has been admitted and read.
pub(crate) struct JsonAsk {
    /// This is empty for a plain actor.
    #[cfg_attr(not(feature = "entities"), expect(dead_code))]
    pub(crate) entity_id: String,
    /// The `Idempotency-Key` header, unless it is missing or empty.
    #[cfg_attr(not(feature = "durable"), expect(dead_code))]
    pub(crate) idempotency_key: Option<HeaderValue>,
    pub(crate) body: Vec<u8>,
    pub(super) timeout: Duration,
    pub(super) permit: Permit,
}

/// A router's ref, without its message type.
trait ListedRouter: Send + Sync {
    fn is_open(&self) -> bool;
    fn report(&self) -> Option<RouterReport>;
}

impl<M: Send + 'static> ListedRouter for ActorRef<M> {
    fn is_open(&self) -> bool {
        actor_handle(self).is_open()
    }

    fn report(&self) -> Option<RouterReport> {
        RouterReport::new(self)
    }
}

/// The routers, actors, entity types and topics that a node has made available to its HTTP API.
#[derive(Default)]
pub(crate) struct HttpRegistry {
    routers: Lock<BTreeMap<String, Arc<dyn ListedRouter>>>,
    pub(crate) asks: AskHandlers,
    pub(crate) entities: AskHandlers,
    pub(crate) topics: ServedTopics,
}

/// The handlers of one POST route, by the name in the URL.
#[derive(Default)]
pub(crate) struct AskHandlers(Lock<BTreeMap<String, AskHandler>>);

impl HttpRegistry {
    /// If `actor` is a router, lists it in `GET /routers` for as long as it runs.
    pub(crate) fn add_if_router<M: Send + 'static>(&self, actor: &ActorRef<M>) {
        let mut routers = self.routers.lock();
        // Stopped routers are removed only at these sizes, so that most calls skip the scan.
        if routers.len().is_power_of_two() {
            routers.retain(|_, router| router.is_open());
        }
        if actor.strategy().is_some() {
            routers.insert(actor.path().to_owned(), Arc::new(actor.clone()));
        }
    }

    pub(crate) fn routers(&self) -> Vec<RouterReport> {
        let routers: Vec<_> = self.routers.lock().values().cloned().collect();
        routers
            .iter()
            .filter(|router| router.is_open())
            .filter_map(|router| router.report())
            .collect()
    }
}

impl AskHandlers {
    /// Adds the handler `name`. `find` returns the actor for a request, and `request` builds the
    /// message.
    pub(crate) fn serve<M, R, T>(
        &self,
        name: &str,
        find: impl Fn(&JsonAsk) -> ActorRef<M> + Send + Sync + 'static,
        request: impl Fn(R, ReplyTo<T>) -> M + Send + Sync + 'static,
    ) where
        M: Send + 'static,
        R: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
    {
        let request = Arc::new(request);
        self.serve_with(name, find, move |value, ask: HttpAsk<M>| {
            let request = request.clone();
            async move { ask.send(|reply| request(value, reply)).await }
        });
    }

    /// Adds the handler `name`, whose `answer` chooses the message and the type of the reply.
    pub(crate) fn serve_with<M, R, F>(
        &self,
        name: &str,
        find: impl Fn(&JsonAsk) -> ActorRef<M> + Send + Sync + 'static,
        answer: impl Fn(R, HttpAsk<M>) -> F + Send + Sync + 'static,
    ) where
        R: DeserializeOwned,
        F: Future<Output = HttpReply> + Send + 'static,
    {
        let handler: AskHandler = Arc::new(move |ask| {
            let actor = find(&ask);
            let JsonAsk { body, timeout, permit, .. } = ask;
            let json = if body.trim_ascii().is_empty() { b"null" } else { &body[..] };
            // The permit stops counting the body before the reply comes, so the future must not keep it.
            let value = serde_json::from_slice(json).map_err(ErrorResponse::bad_body);
            let answering = value.map(|value| answer(value, HttpAsk { actor, timeout, permit }));
            Box::pin(async move { answering?.await.0 })
        });
        self.0.lock().insert(name.to_owned(), handler);
    }

    pub(super) fn handler(&self, name: &str) -> Result<AskHandler, ErrorResponse> {
        let handlers = self.0.lock();
        handlers.get(name).cloned().ok_or_else(|| {
            let known: Vec<_> = handlers.keys().take(50).collect();
            ErrorResponse::new(
                StatusCode::NOT_FOUND,
                format!("there is no {name:?} to ask; there are {known:?}"),
            )
        })
    }
}
