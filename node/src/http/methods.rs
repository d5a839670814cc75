//! Serving the methods of an actor, each of which has a reply type of its own.

use std::fmt;
use std::time::Duration;

use airside_core::internal::delivery::ask_holding;
use airside_core::{ActorRef, ReplyTo};
use axum::http::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::admission::Permit;
use super::error_response::ErrorResponse;

/// A message type whose asks can be made over HTTP, with [`Node::serve_methods`](crate::Node::serve_methods).
///
/// [`messages`](crate::messages) implements it for the methods that are marked `#[http]`.
#[diagnostic::on_unimplemented(note = "mark the methods that HTTP clients may call with `#[http]`")]
pub trait HttpMethods: Sized + Send + 'static {
    /// The JSON body of a request.
    type Request: DeserializeOwned + Send;

    /// Sends the message for `request` through `ask`.
    fn answer(request: Self::Request, ask: HttpAsk<Self>)
    -> impl Future<Output = HttpReply> + Send;
}

/// The ask that one HTTP request may make.
pub struct HttpAsk<M> {
    pub(super) actor: ActorRef<M>,
    pub(super) timeout: Duration,
    pub(super) permit: Permit,
}

/// The response to an [`HttpAsk`]: the reply as JSON, or an error with its status.
pub struct HttpReply(pub(super) Result<Vec<u8>, ErrorResponse>);

impl<M: Send + 'static> HttpAsk<M> {
    /// Asks the actor, with the message that `request` builds.
    pub async fn send<T: Serialize + Send + 'static>(
        self,
        request: impl FnOnce(ReplyTo<T>) -> M,
    ) -> HttpReply {
        let reply = ask_holding(&self.actor, request, self.timeout, self.permit).await;
        HttpReply(reply.map_err(ErrorResponse::from).and_then(|reply| {
            serde_json::to_vec(&reply).map_err(|error| {
                let message = format!("the reply cannot be written as JSON: {error}");
                ErrorResponse::new(StatusCode::INTERNAL_SERVER_ERROR, message)
            })
        }))
    }
}

impl<M> fmt::Debug for HttpAsk<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpAsk").finish_non_exhaustive()
    }
}

impl fmt::Debug for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpReply").finish_non_exhaustive()
    }
}
