//! The topics that the HTTP API serves, and their messages as JSON. This runs on the users' runtime.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use airside_cluster::{Gap, PubSub, Subscription};
use airside_core::RemoteMessage;
use airside_core::internal::util::Lock;
use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use super::error_response::ErrorResponse;
use super::registry::JsonAsk;

/// Events that are ready are joined into one write, until it has this many bytes.
const MAX_WRITE: usize = 16 << 10;

/// Whether HTTP clients may publish to a topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TopicAccess {
    ReadOnly,
    ReadAndWrite,
}

/// The served topics, by the prefix of their names.
#[derive(Default)]
pub(crate) struct ServedTopics(Lock<BTreeMap<String, ServedPrefix>>);

#[derive(Clone)]
pub(super) struct ServedPrefix {
    pub(super) access: TopicAccess,
    pub(super) json: Arc<dyn JsonTopics>,
}

/// Server-sent events, several at a time.
pub(super) type EventStream = BoxStream<'static, Vec<u8>>;

/// Publishes and subscribes with JSON in place of one message type.
pub(super) trait JsonTopics: Send + Sync {
    fn publish(
        &self,
        pubsub: &Arc<PubSub>,
        name: &str,
        request: JsonAsk,
    ) -> BoxFuture<'static, Result<Vec<u8>, ErrorResponse>>;

    fn subscribe(
        &self,
        pubsub: &Arc<PubSub>,
        name: &str,
    ) -> BoxFuture<'static, Result<EventStream, ErrorResponse>>;
}

impl ServedTopics {
    pub(crate) fn serve<M: RemoteMessage + Clone + Sync>(&self, prefix: &str, access: TopicAccess) {
        let json = Arc::new(TypedJsonTopics::<M>(PhantomData));
        self.0.lock().insert(prefix.to_owned(), ServedPrefix { access, json });
    }

    /// Returns the longest served prefix of `name`.
    pub(super) fn find(&self, name: &str) -> Result<ServedPrefix, ErrorResponse> {
        let served = self.0.lock();
        // Of two prefixes of one name, the longer sorts later.
        let found = served.iter().rfind(|(prefix, _)| name.starts_with(prefix.as_str()));
        found.map(|(_, served)| served.clone()).ok_or_else(|| {
            let known: Vec<_> = served.keys().take(50).collect();
            let message = format!(
                "this topic is not served; Node::serve_topics has been given the prefixes {known:?}"
            );
            ErrorResponse::new(StatusCode::NOT_FOUND, message)
        })
    }
}

struct TypedJsonTopics<M>(PhantomData<fn() -> M>);

impl<M: RemoteMessage + Clone + Sync> JsonTopics for TypedJsonTopics<M> {
    fn publish(
        &self,
        pubsub: &Arc<PubSub>,
        name: &str,
        request: JsonAsk,
    ) -> BoxFuture<'static, Result<Vec<u8>, ErrorResponse>> {
        let topic = pubsub.topic::<M>(name);
        Box::pin(async move {
            // The whole request is moved here, so that its bytes count until it is published.
            let request = request;
            let message = serde_json::from_slice(&request.body).map_err(ErrorResponse::bad_body)?;
            timeout(request.timeout, topic.send(message)).await.map_err(|_| {
                let message = "nothing was published, because a link to another node has no room";
                ErrorResponse::new(StatusCode::SERVICE_UNAVAILABLE, message)
            })??;
            Ok(json!({ "status": "published" }).to_string().into_bytes())
        })
    }

    fn subscribe(
        &self,
        pubsub: &Arc<PubSub>,
        name: &str,
    ) -> BoxFuture<'static, Result<EventStream, ErrorResponse>> {
        let topic = pubsub.topic::<M>(name);
        Box::pin(async move { Ok(stream::unfold(topic.subscribe().await?, next_events).boxed()) })
    }
}

/// Waits for a message or a gap, and renders it and those that are ready after it.
async fn next_events<M: Serialize + Clone>(
    mut subscription: Subscription<M>,
) -> Option<(Vec<u8>, Subscription<M>)> {
    let mut events = Vec::new();
    let mut next = Some(subscription.next().await?);
    while let Some(item) = next.take() {
        let data = item.and_then(|message| serde_json::to_vec(&message).or(Err(Gap::Undecodable)));
        match data {
            Ok(data) => write_event(&mut events, "message", &data),
            Err(gap) => {
                let data = json!({ "cause": gap, "detail": gap.to_string() }).to_string();
                write_event(&mut events, "gap", data.as_bytes());
            }
        }
        if events.len() < MAX_WRITE {
            next = subscription.next().now_or_never().flatten();
        }
    }
    Some((events, subscription))
}

/// Appends a server-sent event whose data is `json`.
pub(super) fn write_event(output: &mut Vec<u8>, event: &str, json: &[u8]) {
    output.extend_from_slice(format!("event: {event}\ndata: ").as_bytes());
    // A line break would end the data. In JSON it can only be white space between tokens.
    output.extend(json.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    output.extend_from_slice(b"\n\n");
}
