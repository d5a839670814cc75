//! The dashboard page at `/`, and the reports that it polls. Those are not a stable API.

mod problems;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use airside_core::internal::metrics::{read_metrics, recent_restarts};
use airside_core::internal::util::Lock;
use airside_core::{DeadLetter, Events};
use axum::Router;
use axum::http::header;
use axum::routing::get;
use serde::Serialize;
use tokio::time::Instant;

pub(super) use self::problems::{RecentProblems, problems};
use crate::metrics::{HistoryPoint, NodeMetrics};

const MAX_DEAD_LETTERS: usize = 20;
/// The page may load only the node's own files, and may not have inline scripts. So text from a
/// report can never run as a script.
const CONTENT_POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";

pub(super) fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = [
        ("/", "text/html; charset=utf-8", include_str!("index.html")),
        ("/dashboard/page.css", "text/css; charset=utf-8", include_str!("page.css")),
        ("/dashboard/page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
        ("/dashboard/elements.js", "text/javascript; charset=utf-8", include_str!("elements.js")),
        ("/dashboard/charts.js", "text/javascript; charset=utf-8", include_str!("charts.js")),
        ("/dashboard/cluster.js", "text/javascript; charset=utf-8", include_str!("cluster.js")),
        ("/dashboard/routers.js", "text/javascript; charset=utf-8", include_str!("routers.js")),
    ];
    let mut routes = Router::new();
    for (path, content_type, text) in files {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        ];
        routes = routes.route(path, get(move || std::future::ready((headers.clone(), text))));
    }
    routes
}

/// The latest dead letters, the newest first.
#[derive(Default)]
pub(super) struct RecentDeadLetters(Lock<VecDeque<(Instant, DeadLetter)>>);

impl RecentDeadLetters {
    pub(super) async fn collect(self: Arc<Self>, mut dead_letters: Events<DeadLetter>) {
        while let Some(event) = dead_letters.next().await {
            let mut recent = self.0.lock();
            if let Ok(dead_letter) = event {
                recent.push_front((Instant::now(), dead_letter));
            }
            recent.truncate(MAX_DEAD_LETTERS);
        }
    }
}

/// The body of `GET /dashboard/activity`.
#[derive(Serialize)]
pub(super) struct DashboardActivity {
    cluster: String,
    dispatchers: BTreeMap<String, DispatcherLoad>,
    dead_letter_count: u64,
    dead_letters: Vec<Incident>,
    restarts: Vec<Incident>,
    history: Vec<HistoryPoint>,
}

/// The totals of all actors on one dispatcher.
#[derive(Default, Serialize)]
struct DispatcherLoad {
    actors: u64,
    depth: u64,
    messages: u64,
}

/// A recent dead letter or restart.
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

impl DashboardActivity {
    /// This visits every actor, so it can be slow.
    pub(super) fn new(metrics: &NodeMetrics, dead_letters: &RecentDeadLetters) -> Self {
        let system = metrics.system();
        let mut dispatchers = BTreeMap::<_, DispatcherLoad>::new();
        for snapshot in read_metrics(system) {
            let load = dispatchers.entry(snapshot.dispatcher).or_default();
            load.actors += snapshot.actors;
            load.depth += snapshot.depth;
            load.messages += snapshot.messages;
        }
        let dead_letter_incident = |(at, dead_letter): &(Instant, DeadLetter)| {
            let what = format!("{}: {}", dead_letter.message_type(), dead_letter.reason());
            Incident::new(*at, dead_letter.recipient(), what)
        };
        let restarts = recent_restarts(system).into_iter();
        Self {
            cluster: system.name().to_owned(),
            dispatchers,
            history: metrics.history.points(),
            dead_letter_count: system.dead_letter_count(),
            dead_letters: dead_letters.0.lock().iter().map(dead_letter_incident).collect(),
            restarts: restarts
                .map(|restart| Incident::new(restart.at, &restart.path, restart.cause))
                .collect(),
        }
    }
}
