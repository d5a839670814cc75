//! The routers that the API lists, and the actors that it asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::actor_handle;
use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ReplyTo};
use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error_response::ErrorResponse;
use crate::reports::RouterReport;

/// Takes the id of an entity, a JSON body and a timeout, and gives the reply as JSON.
pub(super) type AskHandler = Arc<
    dyn Fn(&str, &[u8], Duration) -> BoxFuture<'static, Result<Vec<u8>, ErrorResponse>>
        + Send
        + Sync,
>;

trait ListedRouter: Send + Sync {
    fn is_open(&self) -> bool;
    fn report(&self) -> Option<RouterReport>;
}

impl<M: Send + 'static> ListedRouter for ActorRef<M> {
    fn is_open(&self) -> bool {
        actor_handle(self).is_open()
    }

    fn report(&self) -> Option<RouterReport> {
        RouterReport::of(self)
    }
}

#[derive(Default)]
pub(crate) struct HttpRegistry {
    routers: Lock<BTreeMap<String, Arc<dyn ListedRouter>>>,
    pub(crate) asks: AskHandlers,
    pub(crate) entities: AskHandlers,
}

/// What can be asked, by name.
#[derive(Default)]
pub(crate) struct AskHandlers(Lock<BTreeMap<String, AskHandler>>);

impl HttpRegistry {
    /// Lists `actor` while it runs, if it is a router.
    pub(crate) fn list<M: Send + 'static>(&self, actor: &ActorRef<M>) {
        let mut routers = self.routers.lock();
        if routers.len().is_power_of_two() {
            routers.retain(|_, router| router.is_open());
        }
        if actor.strategy().is_some() {
            routers.insert(actor.path().to_owned(), Arc::new(actor.clone()));
        }
    }

    pub(crate) fn routers(&self) -> Vec<RouterReport> {
        let routers: Vec<_> = self.routers.lock().values().cloned().collect();
        routers.iter().filter(|router| router.is_open()).filter_map(|it| it.report()).collect()
    }
}

impl AskHandlers {
    pub(crate) fn serve<M, R, T>(
        &self,
        name: &str,
        find: impl Fn(&str) -> ActorRef<M> + Send + Sync + 'static,
        request: impl Fn(R, ReplyTo<T>) -> M + Send + Sync + 'static,
    ) where
        M: Send + 'static,
        R: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
    {
        let request = Arc::new(request);
        let asking: AskHandler = Arc::new(move |id, body, timeout| {
            Box::pin(ask_with_json(
                find(id),
                request.clone(),
                serde_json::from_slice(body),
                timeout,
            ))
        });
        self.0.lock().insert(name.to_owned(), asking);
    }

    pub(super) fn handler(&self, name: &str) -> Result<AskHandler, ErrorResponse> {
        let asks = self.0.lock();
        asks.get(name).cloned().ok_or_else(|| {
            let known: Vec<_> = asks.keys().take(50).collect();
            ErrorResponse(
                StatusCode::NOT_FOUND,
                format!("there is no {name:?} to ask; there are {known:?}"),
            )
        })
    }
}

async fn ask_with_json<M: Send + 'static, R, T: Serialize + Send + 'static>(
    actor: ActorRef<M>,
    request: Arc<impl Fn(R, ReplyTo<T>) -> M>,
    body: serde_json::Result<R>,
    timeout: Duration,
) -> Result<Vec<u8>, ErrorResponse> {
    let body = body.map_err(|it| {
        ErrorResponse(StatusCode::BAD_REQUEST, format!("the body is not valid: {it}"))
    })?;
    let reply = actor.ask(|reply| request(body, reply), timeout).await?;
    let unwritable = |error| format!("the reply cannot be written as JSON: {error}");
    serde_json::to_vec(&reply)
        .map_err(|it| ErrorResponse(StatusCode::INTERNAL_SERVER_ERROR, unwritable(it)))
}
