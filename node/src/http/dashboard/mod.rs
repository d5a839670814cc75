//! The page at `/`, and the snapshot that it polls. That is no stable API.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use airside_core::internal::metrics::{read_metrics, recent_restarts};
use airside_core::internal::util::Lock;
use airside_core::{ActorSystem, DeadLetter, Events};
use axum::Router;
use axum::http::header;
use axum::routing::get;
use serde::Serialize;
use tokio::time::Instant;

const RECENT: usize = 20;
/// Nothing but the node's own files, and no inline script. So text can never run.
const POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";

pub(super) fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = [
        ("/", "text/html; charset=utf-8", include_str!("index.html")),
        ("/dashboard/page.css", "text/css; charset=utf-8", include_str!("page.css")),
        ("/dashboard/page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
    ];
    files.into_iter().fold(Router::new(), |routes, (path, content_type, text)| {
        let headers =
            [(header::CONTENT_TYPE, content_type), (header::CONTENT_SECURITY_POLICY, POLICY)];
        routes.route(path, get(move || std::future::ready((headers.clone(), text))))
    })
}

/// The latest dead letters, the newest first.
#[derive(Default)]
pub(super) struct RecentDeadLetters(Lock<VecDeque<(Instant, DeadLetter)>>);

impl RecentDeadLetters {
    pub(super) async fn follow(self: Arc<Self>, mut dead_letters: Events<DeadLetter>) {
        while let Some(event) = dead_letters.next().await {
            let mut recent = self.0.lock();
            event.into_iter().for_each(|message| recent.push_front((Instant::now(), message)));
            recent.truncate(RECENT);
        }
    }
}

#[derive(Serialize)]
pub(super) struct Activity {
    cluster: String,
    dispatchers: BTreeMap<String, DispatcherLoad>,
    dead_letter_count: u64,
    dead_letters: Vec<Incident>,
    restarts: Vec<Incident>,
}

#[derive(Default, Serialize)]
struct DispatcherLoad {
    actors: u64,
    depth: u64,
    messages: u64,
}

#[derive(Serialize)]
struct Incident {
    seconds_ago: u64,
    actor: String,
    what: String,
}

impl Incident {
    fn new(at: Instant, actor: &str, what: String) -> Self {
        Self { seconds_ago: at.elapsed().as_secs(), actor: actor.to_owned(), what }
    }
}

impl Activity {
    /// It visits every actor.
    pub(super) fn of(system: &ActorSystem, dead_letters: &RecentDeadLetters) -> Self {
        let mut dispatchers = BTreeMap::<_, DispatcherLoad>::new();
        for reading in read_metrics(system) {
            let load = dispatchers.entry(reading.dispatcher).or_default();
            load.actors += reading.actors;
            load.depth += reading.depth;
            load.messages += reading.messages;
        }
        let incident = |(at, message): &(Instant, DeadLetter)| {
            Incident::new(
                *at,
                message.recipient(),
                format!("{}: {}", message.message_type(), message.reason()),
            )
        };
        let restarts = recent_restarts(system).into_iter();
        Self {
            cluster: system.name().to_owned(),
            dispatchers,
            dead_letter_count: system.dead_letter_count(),
            dead_letters: dead_letters.0.lock().iter().map(incident).collect(),
            restarts: restarts.map(|it| Incident::new(it.at, &it.path, it.cause)).collect(),
        }
    }
}
