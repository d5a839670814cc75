//! A node's metrics, recorded through the `metrics` crate.

#[cfg(feature = "durable")]
mod durable;
mod history;
mod topics;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use airside_cluster::{Cluster, Status};
use airside_core::ActorSystem;
use airside_core::internal::inspection::actor_findings;
use airside_core::internal::metrics::{read_metrics, start_metrics};
use airside_core::internal::util::Lock;
use metrics::{
    counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
    with_local_recorder,
};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};

use self::history::History;
pub(crate) use self::history::HistoryPoint;
use crate::reports::ShardsReport;

const HANDLER_TIME: &str = "airside_handler_seconds";
const BUCKETS: [f64; 14] =
    [1e-6, 1e-5, 1e-4, 5e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, 60.0];
const COMMIT_ROWS: &str = "airside_commit_rows";
const ROW_BUCKETS: [f64; 8] = [1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0, 16384.0];
/// Each voter has a series for every state, because the process's own recorder would keep the last
/// value of a series that is no longer set.
const VOTER_HEALTH_STATES: [&str; 5] =
    ["healthy", "slow disk", "failed store", "not answering", "unknown"];
/// How often samples are added to the histogram's buckets, and metrics are exported.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
/// The HTTP server counts as overloaded for this long after it has turned a client away.
const OVERLOADED_FOR: Duration = Duration::from_secs(30);

/// Collects a node's metrics, for `GET /metrics` and for the process's own recorder.
pub(crate) struct NodeMetrics {
    system: ActorSystem,
    /// This recorder keeps only the histograms. Every other metric is read again each time, so
    /// that a peer's series disappear when the peer does.
    histograms: Arc<PrometheusRecorder>,
    /// Whether all metrics also go to the recorder that the process has installed.
    is_exported: bool,
    pub(crate) history: Arc<History>,
    /// This is empty on a node that serves no HTTP.
    http: OnceLock<Arc<HttpCounters>>,
    #[cfg(feature = "durable")]
    durable: OnceLock<Arc<airside_durable::DurableRuntime>>,
}

/// The numbers that the HTTP server keeps up to date.
#[derive(Default)]
pub(crate) struct HttpCounters {
    pub(crate) connections: AtomicUsize,
    pub(crate) evicted: AtomicU64,
    pub(crate) pending_requests: AtomicUsize,
    pub(crate) pending_bytes: AtomicUsize,
    pub(crate) refused: AtomicU64,
    /// The sum of `evicted` and `refused` at the last upkeep, and when it was seen to rise.
    turned_away: Lock<(u64, Option<Instant>)>,
}

impl HttpCounters {
    /// Returns whether the server has lately refused a request or evicted a connection.
    pub(crate) fn is_overloaded(&self) -> bool {
        let total = self.evicted.load(Relaxed) + self.refused.load(Relaxed);
        let (known, rose_at) = &mut *self.turned_away.lock();
        if std::mem::replace(known, total) < total {
            *rose_at = Some(Instant::now());
        }
        rose_at.is_some_and(|at| at.elapsed() < OVERLOADED_FOR)
    }
}

impl NodeMetrics {
    pub(crate) fn start(system: &ActorSystem, is_exported: bool) -> Self {
        let builder = PrometheusBuilder::new()
            .set_buckets(&BUCKETS)
            .and_then(|builder| {
                builder.set_buckets_for_metric(Matcher::Full(COMMIT_ROWS.into()), &ROW_BUCKETS)
            })
            .expect("there are buckets");
        let histograms = Arc::new(builder.build_recorder());
        let recorder = histograms.clone();
        let history = Arc::<History>::default();
        let shared_history = history.clone();
        start_metrics(
            system,
            Box::new(move |dispatcher, kind| {
                let register = || {
                    describe_histogram!(
                        HANDLER_TIME,
                        "Time in a handler, for a sample of each actor's messages"
                    );
                    histogram!(HANDLER_TIME, &labels(dispatcher, kind))
                };
                let own = with_local_recorder(&*recorder, register);
                let exported = is_exported.then(register);
                let history = shared_history.clone();
                Box::new(move |time| {
                    history.handler_times.record(time);
                    own.record(time);
                    if let Some(exported) = &exported {
                        exported.record(time);
                    }
                })
            }),
        );
        Self {
            system: system.clone(),
            histograms,
            is_exported,
            history,
            http: OnceLock::new(),
            #[cfg(feature = "durable")]
            durable: OnceLock::new(),
        }
    }

    pub(crate) fn http_counters(&self) -> Arc<HttpCounters> {
        self.http.get_or_init(Arc::default).clone()
    }

    pub(crate) fn system(&self) -> &ActorSystem {
        &self.system
    }

    /// Maintains the histogram and exports the metrics periodically, until the node has left.
    pub(crate) async fn run_upkeep(self: Arc<Self>, cluster: Arc<Cluster>) {
        while tokio::time::timeout(UPKEEP_INTERVAL, cluster.network().closed()).await.is_err() {
            let metrics = self.clone();
            let cluster = cluster.clone();
            let upkeep = move || {
                metrics.histograms.handle().run_upkeep();
                if let Some(counters) = metrics.http.get() {
                    metrics.history.sample(&metrics.system);
                    // The call notes when the overload was, for a dashboard that is opened later.
                    counters.is_overloaded();
                }
                if metrics.is_exported {
                    metrics.record(&cluster);
                }
            };
            let _ = tokio::task::spawn_blocking(upkeep).await;
        }
    }

    /// Renders the metrics in Prometheus's text format. This visits every actor, so it can be slow.
    pub(crate) fn render(&self, cluster: &Cluster) -> String {
        let recorder = PrometheusBuilder::new().build_recorder();
        with_local_recorder(&recorder, || self.record(cluster));
        recorder.handle().render() + &self.histograms.handle().render()
    }

    /// Records every metric except the histograms in the current recorder.
    fn record(&self, cluster: &Cluster) {
        self.record_actors();
        self.record_findings();
        record_peers(cluster);
        record_shards(cluster);
        topics::record(&cluster.pubsub().stats());
        if let Some(counters) = self.http.get() {
            record_http(counters);
        }
        #[cfg(feature = "durable")]
        if let Some(runtime) = self.durable.get() {
            durable::record(runtime);
        }
    }

    fn record_findings(&self) {
        let findings = actor_findings(&self.system);
        for (name, description, count) in [
            (
                "airside_stuck_actors",
                "Actors whose handler or hook has run for too long",
                findings.stuck.count,
            ),
            ("airside_deadlocked_actors", "Actors in a cycle of asks", findings.deadlocked),
            (
                "airside_blocking_actors",
                "Actors that block a shared thread",
                findings.blocking.count,
            ),
            (
                "airside_growing_mailboxes",
                "Actors whose mailbox keeps growing",
                findings.growing.count,
            ),
        ] {
            set_gauge(name, description, &[], count as f64);
        }
    }

    fn record_actors(&self) {
        for snapshot in read_metrics(&self.system) {
            let labels = labels(&snapshot.dispatcher, &snapshot.kind);
            set_counter(
                "airside_messages_total",
                "Messages taken from mailboxes",
                &labels,
                snapshot.messages,
            );
            set_counter(
                "airside_restarts_total",
                "Restarts after a failure",
                &labels,
                snapshot.restarts,
            );
            set_gauge("airside_actors", "Running actors", &labels, snapshot.actors as f64);
            set_gauge(
                "airside_mailbox_depth",
                "Messages queued or running",
                &labels,
                snapshot.depth as f64,
            );
        }
        let dead_letters = self.system.dead_letter_count();
        set_counter(
            "airside_dead_letters_total",
            "Messages accepted and then not delivered",
            &[],
            dead_letters,
        );
    }
}

fn record_peers(cluster: &Cluster) {
    for link in cluster.network().stats() {
        let peer = [("peer", link.peer.to_string())];
        set_counter(
            "airside_link_sent_bytes_total",
            "Bytes written to a peer's streams",
            &peer,
            link.sent,
        );
        set_counter(
            "airside_link_received_bytes_total",
            "Bytes read from a peer's streams",
            &peer,
            link.received,
        );
        if let Some(time) = link.round_trip {
            set_gauge(
                "airside_link_rtt_seconds",
                "The round-trip time to a peer",
                &peer,
                time.as_secs_f64(),
            );
        }
    }
    let members = cluster.members();
    let own_address = cluster.network().id().address.as_str();
    for member in members.iter().filter(|member| member.address() != own_address) {
        set_gauge(
            "airside_member_answering",
            "1 while a member answers this node",
            &[label("peer", member.address())],
            f64::from(member.is_answering()),
        );
    }
    for status in [Status::Up, Status::Leaving, Status::Unreachable] {
        let number = members.iter().filter(|member| member.status() == status).count();
        set_gauge(
            "airside_members",
            "Members, this node included",
            &[("status", status.to_string())],
            number as f64,
        );
    }
}

fn record_shards(cluster: &Cluster) {
    let ShardsReport { leader, voters, voter_health, types } = ShardsReport::new(cluster);
    if voters.is_empty() {
        return;
    }
    let own_address = cluster.network().id().address.as_str();
    set_gauge(
        "airside_quorum_has_leader",
        "1 while a leader answers this node",
        &[],
        f64::from(leader.is_some()),
    );
    set_gauge(
        "airside_quorum_is_leader",
        "1 on the leader",
        &[],
        f64::from(leader.as_deref() == Some(own_address)),
    );
    for (voter, health) in &voter_health {
        debug_assert!(VOTER_HEALTH_STATES.contains(&health.as_str()), "{health} has no series");
        for state in VOTER_HEALTH_STATES {
            set_gauge(
                "airside_voter_health",
                "1 for the state that a voter is in",
                &[label("voter", voter), label("health", state)],
                f64::from(health == state),
            );
        }
    }
    for shards in types {
        let labels = [label("type", &shards.name)];
        let owned = shards.owners.get(own_address).copied().unwrap_or(0);
        set_gauge("airside_shards", "Shards that this node owns", &labels, owned as f64);
        set_gauge(
            "airside_shards_moving",
            "Shards without a settled owner",
            &labels,
            shards.moving() as f64,
        );
    }
}

fn record_http(counters: &HttpCounters) {
    for (name, description, gauge) in [
        ("airside_http_connections", "Open HTTP connections", &counters.connections),
        (
            "airside_http_pending_requests",
            "Requests that actors have not taken yet",
            &counters.pending_requests,
        ),
        ("airside_http_pending_bytes", "Bytes of the pending requests", &counters.pending_bytes),
    ] {
        set_gauge(name, description, &[], gauge.load(Relaxed) as f64);
    }
    for (name, description, counter) in [
        ("airside_http_refused_total", "Requests refused because of overload", &counters.refused),
        ("airside_http_evicted_total", "Connections closed to make room", &counters.evicted),
    ] {
        set_counter(name, description, &[], counter.load(Relaxed));
    }
}

type Label = (&'static str, String);

/// Escapes backslashes, because the Prometheus exporter assumes that they are already escaped, and
/// drops a single one.
fn label(key: &'static str, text: &str) -> Label {
    (key, text.replace('\\', "\\\\"))
}

fn labels(dispatcher: &str, kind: &str) -> [Label; 2] {
    [label("dispatcher", dispatcher), label("kind", kind)]
}

fn set_counter(name: &'static str, description: &'static str, labels: &[Label], total: u64) {
    describe_counter!(name, description);
    counter!(name, labels).absolute(total);
}

fn set_gauge(name: &'static str, description: &'static str, labels: &[Label], value: f64) {
    describe_gauge!(name, description);
    gauge!(name, labels).set(value);
}
