//! The routes under `/topics`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use airside_cluster::PresenceGuard;
use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::ask::{AbortOnDrop, AskTarget, handle_post};
use super::auth;
use super::connections::ConnectionEntry;
use super::error_response::ErrorResponse;
use super::registry::AskHandler;
use super::served_topics::{EventStream, ServedPrefix, TopicAccess, write_event};
use super::state::HttpState;

/// The longest pause between two writes to a stream, so that proxies keep it open.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How long a request for who is present waits for a starting node to hear from its peers.
const PRESENCE_TIMEOUT: Duration = Duration::from_secs(5);

/// What a path under `/topics/` names.
#[derive(Debug, PartialEq, Eq)]
enum TopicPath {
    Messages(String),
    Presence(String),
}

impl TopicPath {
    /// A name may hold slashes. The suffix is looked for before the name is decoded, so a name that
    /// itself ends in `/presence` is reached with `%2F`.
    fn parse(uri: &Uri) -> Result<Self, ErrorResponse> {
        let decode = |name| match percent_decode_str(name).decode_utf8() {
            Ok(name) => Ok(name.into_owned()),
            Err(_) => Err(ErrorResponse::new(StatusCode::BAD_REQUEST, "the name is not UTF-8")),
        };
        let rest = uri.path().strip_prefix("/topics/").unwrap_or_default();
        match rest.strip_suffix("/presence") {
            Some(name) => decode(name).map(Self::Presence),
            None => decode(rest).map(Self::Messages),
        }
    }
}

#[derive(Deserialize)]
struct SubscribeQuery {
    #[serde(rename = "as")]
    present_as: Option<String>,
}

pub(super) async fn post_topic(
    State(state): State<Arc<HttpState>>,
    Extension(connection): Extension<Arc<ConnectionEntry>>,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let TopicPath::Messages(name) = TopicPath::parse(request.uri())? else {
        let message = "a client is present while it subscribes with GET /topics/NAME?as=WHO";
        return Err(ErrorResponse::new(StatusCode::METHOD_NOT_ALLOWED, message));
    };
    let path = format!("/topics/{name}");
    let served = state.http_registry.topics.find(&name);
    let handler = served.and_then(|ServedPrefix { access, json }| {
        if access == TopicAccess::ReadOnly {
            return Err(ErrorResponse::new(
                StatusCode::FORBIDDEN,
                "this topic is served read-only",
            ));
        }
        let pubsub = state.cluster.pubsub().clone();
        Ok(Arc::new(move |request| json.publish(&pubsub, &name, request)) as AskHandler)
    });
    let target = AskTarget { path, entity_id: String::new(), handler };
    let response = handle_post(&state, &connection, target, request).await?;
    Ok((StatusCode::ACCEPTED, response).into_response())
}

pub(super) async fn get_topic(
    State(state): State<Arc<HttpState>>,
    request: Request,
) -> Result<Response, ErrorResponse> {
    auth::authorize_private_get(&state.settings, state.is_loopback, request.headers())?;
    let find = |name: &str| state.found(state.http_registry.topics.find(name));
    match TopicPath::parse(request.uri())? {
        TopicPath::Presence(name) => {
            find(&name)?;
            who_is_present(&state, &name).await
        }
        TopicPath::Messages(name) => {
            let Query(SubscribeQuery { present_as }) = Query::try_from_uri(request.uri())
                .map_err(|error| ErrorResponse::new(StatusCode::BAD_REQUEST, error.body_text()))?;
            subscribe(&state, &find(&name)?, &name, present_as).await
        }
    }
}

async fn who_is_present(state: &HttpState, name: &str) -> Result<Response, ErrorResponse> {
    let presence = state.cluster.pubsub().presence::<()>(name);
    let list = timeout(PRESENCE_TIMEOUT, presence.list()).await.map_err(|_| {
        let message = "the node has not yet heard from the other members who is present";
        ErrorResponse::new(StatusCode::SERVICE_UNAVAILABLE, message)
    })??;
    let present: Vec<_> =
        list.iter().map(|one| json!({ "name": one.name(), "node": one.node() })).collect();
    Ok(Json(json!({ "present": present })).into_response())
}

/// Subscribes, and answers with server-sent events until the client hangs up or the node stops.
async fn subscribe(
    state: &HttpState,
    served: &ServedPrefix,
    name: &str,
    present_as: Option<String>,
) -> Result<Response, ErrorResponse> {
    let pubsub = state.cluster.pubsub();
    let joining = async {
        let Some(who) = &present_as else { return Ok(None) };
        Ok(Some(pubsub.presence(name).join(who, ()).await?))
    };
    let subscribing = async {
        let mut task = AbortOnDrop(state.user_runtime.spawn(served.json.subscribe(pubsub, name)));
        let Ok(Ok(subscribed)) = timeout(state.settings.timeouts.client, &mut task.0).await else {
            let message = "the threads of the node's runtime are busy, or have stopped";
            return Err(ErrorResponse::new(StatusCode::SERVICE_UNAVAILABLE, message));
        };
        subscribed
    };
    let (events, presence) = tokio::try_join!(subscribing, joining)?;

    let mut subscribed = Vec::new();
    write_event(&mut subscribed, "subscribed", json!({ "topic": name }).to_string().as_bytes());
    // The channel holds one write, so what a slow client has not read stays in the topic's buffer.
    let (sender, rendered) = mpsc::channel(1);
    let open_stream = OpenStream {
        rendered,
        keep_alive: KEEP_ALIVE.min(state.settings.timeouts.idle / 2),
        _renderer: AbortOnDrop(state.user_runtime.spawn(render(events, sender))),
        _presence: presence,
    };
    let writes = stream::iter([subscribed]).chain(stream::unfold(open_stream, OpenStream::next));
    let headers = [
        (header::CONTENT_TYPE, "text/event-stream"),
        (header::CACHE_CONTROL, "no-cache"),
        // Without this header, nginx would hold the events back.
        (header::HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    Ok((headers, Body::from_stream(writes.map(Ok::<_, Infallible>))).into_response())
}

async fn render(mut events: EventStream, sender: mpsc::Sender<Vec<u8>>) {
    while let Ok(permit) = sender.reserve().await
        && let Some(rendered) = events.next().await
    {
        permit.send(rendered);
    }
}

/// The state of one client's event stream. Dropping it ends the subscription and the presence.
struct OpenStream {
    rendered: mpsc::Receiver<Vec<u8>>,
    keep_alive: Duration,
    _renderer: AbortOnDrop<()>,
    _presence: Option<PresenceGuard>,
}

impl OpenStream {
    async fn next(mut self) -> Option<(Vec<u8>, Self)> {
        let received = timeout(self.keep_alive, self.rendered.recv()).await;
        let write = received.unwrap_or_else(|_| Some(b": keep-alive\n\n".to_vec()))?;
        Some((write, self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_slashes_and_may_end_in_an_encoded_presence() {
        let messages = |name: &str| Some(TopicPath::Messages(name.to_owned()));
        let presence = |name: &str| Some(TopicPath::Presence(name.to_owned()));
        for (path, expected) in [
            ("/topics/room/42?as=ann", messages("room/42")),
            ("/topics/room%2F42/presence", presence("room/42")),
            ("/topics/presence", messages("presence")),
            ("/topics/a%2Fpresence", messages("a/presence")),
            ("/topics/a/presence/presence", presence("a/presence")),
            ("/topics/caf%C3%A9+x", messages("café+x")),
            ("/topics/%FF", None),
        ] {
            assert_eq!(TopicPath::parse(&path.parse().unwrap()).ok(), expected, "{path}");
        }
    }
}
