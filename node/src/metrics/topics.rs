//! The metrics of topics, presence and discovery. None has a label, because topics are unbounded.

use airside_cluster::TopicStats;

use super::{set_counter, set_gauge};

pub(super) fn record(stats: &TopicStats) {
    for (name, description, value) in [
        ("airside_topics", "Topics that have a subscriber on this node", stats.topics),
        ("airside_topic_subscriptions", "Subscriptions on this node", stats.subscriptions),
        ("airside_topic_buffered_bytes", "Bytes that wait for subscribers", stats.buffered_bytes),
        ("airside_topic_unsent_bytes", "Bytes that wait for links", stats.unsent_bytes),
        ("airside_directory_entries", "Presences and registrations of all nodes", stats.entries),
    ] {
        set_gauge(name, description, &[], value as f64);
    }
    for (name, description, total) in [
        ("airside_topic_published_total", "Messages published on this node", stats.published),
        ("airside_topic_received_total", "Messages received from other nodes", stats.received),
        ("airside_topic_dropped_total", "Messages not sent on a full link", stats.dropped),
        ("airside_topic_gaps_total", "Gaps given to subscribers on this node", stats.gaps),
    ] {
        set_counter(name, description, &[], total);
    }
}
