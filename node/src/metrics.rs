//! A node's figures, through the `metrics` facade.

use std::sync::Arc;
use std::time::Duration;

use airside_cluster::{Cluster, Status};
use airside_core::ActorSystem;
use airside_core::internal::metrics::{read_metrics, start_metrics};
use metrics::{
    counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
    with_local_recorder,
};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use crate::reports::ShardsReport;

const HANDLER_TIME: &str = "airside_handler_seconds";
const BUCKETS: [f64; 14] =
    [1e-6, 1e-5, 1e-4, 5e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, 60.0];
/// How often samples are folded into buckets, and figures are exported.
const UPKEEP: Duration = Duration::from_secs(2);

pub(crate) struct NodeMetrics {
    system: ActorSystem,
    /// It has the handler times alone. The rest is read afresh, so that a peer's series end with it.
    times: Arc<PrometheusRecorder>,
    /// Whether the process's own recorder is given everything too.
    is_exported: bool,
}

impl NodeMetrics {
    pub(crate) fn start(system: &ActorSystem, is_exported: bool) -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&BUCKETS).expect("there are buckets");
        let times = Arc::new(builder.build_recorder());
        let recorder = times.clone();
        start_metrics(
            system,
            Box::new(move |dispatcher, kind| {
                let register = || {
                    describe_histogram!(
                        HANDLER_TIME,
                        "Time in a handler, for each actor's first message and one in 64"
                    );
                    histogram!(HANDLER_TIME, &labels(dispatcher, kind))
                };
                let (own, exported) =
                    (with_local_recorder(&*recorder, register), is_exported.then(register));
                Box::new(move |time| {
                    [&own].into_iter().chain(&exported).for_each(|it| it.record(time))
                })
            }),
        );
        Self { system: system.clone(), times, is_exported }
    }

    pub(crate) fn system(&self) -> &ActorSystem {
        &self.system
    }

    /// Runs until the node has left.
    pub(crate) async fn run_upkeep(self: Arc<Self>, cluster: Arc<Cluster>) {
        while tokio::time::timeout(UPKEEP, cluster.network().closed()).await.is_err() {
            let (metrics, cluster) = (self.clone(), cluster.clone());
            let upkeep = move || {
                metrics.times.handle().run_upkeep();
                metrics.is_exported.then(|| metrics.record(&cluster));
            };
            let _ = tokio::task::spawn_blocking(upkeep).await;
        }
    }

    /// In Prometheus's text format. It visits every actor.
    pub(crate) fn render(&self, cluster: &Cluster) -> String {
        let recorder = PrometheusBuilder::new().build_recorder();
        with_local_recorder(&recorder, || self.record(cluster));
        recorder.handle().render() + &self.times.handle().render()
    }

    /// Gives the figures to the current recorder.
    fn record(&self, cluster: &Cluster) {
        self.record_actors();
        record_peers(cluster);
        record_shards(cluster);
    }

    fn record_actors(&self) {
        for reading in read_metrics(&self.system) {
            let labels = labels(&reading.dispatcher, &reading.kind);
            set_counter(
                "airside_messages_total",
                "Messages taken from mailboxes",
                &labels,
                reading.messages,
            );
            set_counter(
                "airside_restarts_total",
                "Restarts after a failure",
                &labels,
                reading.restarts,
            );
            set_gauge("airside_actors", "Running actors", &labels, reading.actors as f64);
            set_gauge(
                "airside_mailbox_depth",
                "Messages queued or running",
                &labels,
                reading.depth as f64,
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
    let (ShardsReport { leader, voters, types }, me) =
        (ShardsReport::of(cluster), cluster.network().id());
    if voters.is_empty() {
        return;
    }
    let (me, flag) = (me.address.as_str(), |is_so: bool| f64::from(u8::from(is_so)));
    set_gauge(
        "airside_quorum_has_leader",
        "1 while a leader answers this node",
        &[],
        flag(leader.is_some()),
    );
    set_gauge(
        "airside_quorum_is_leader",
        "1 on the leader",
        &[],
        flag(leader.as_deref() == Some(me)),
    );
    for shards in types {
        let (name, own) = ([label("type", &shards.name)], shards.owners.get(me).copied());
        set_gauge("airside_shards", "Shards that this node owns", &name, own.unwrap_or(0) as f64);
        set_gauge(
            "airside_shards_moving",
            "Shards without a settled owner",
            &name,
            shards.moving() as f64,
        );
    }
}

type Label = (&'static str, String);

/// The Prometheus exporter takes backslashes to be escaped already, and drops a single one.
fn label(key: &'static str, text: &str) -> Label {
    (key, text.replace('\\', "\\\\"))
}

fn labels(dispatcher: &str, kind: &str) -> [Label; 2] {
    [label("dispatcher", dispatcher), label("kind", kind)]
}

fn set_counter(name: &'static str, meaning: &'static str, labels: &[Label], total: u64) {
    describe_counter!(name, meaning);
    counter!(name, labels).absolute(total);
}

fn set_gauge(name: &'static str, meaning: &'static str, labels: &[Label], value: f64) {
    describe_gauge!(name, meaning);
    gauge!(name, labels).set(value);
}
