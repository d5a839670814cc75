//! The periodic work of a node: reading the clock, deleting what has expired, and measuring lag.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::DurableRuntime;
use crate::admin::{ProjectionLag, TypeBacklog, read_backlogs, read_projection_lags};
use crate::shard::HostedType;
use crate::store::{Millis, ROWS_PER_CALL, StoreError};

const PERIOD: Duration = Duration::from_secs(10);
/// A stored message that has waited this long causes a warning, which is repeated at this interval.
const LONG_WAIT: Duration = Duration::from_secs(60);
/// The most events that one call deletes.
const EVENTS_PER_CALL: u64 = 8192;

/// What a node has last seen of its store.
#[derive(Clone, Default)]
pub struct RuntimeReport {
    /// The error of the node's last call to the store.
    pub error: Option<StoreError>,
    /// What waits for each type that this node hosts, or that has ever had a backlog.
    pub backlogs: Vec<TypeBacklog>,
    /// How far each projection is behind.
    pub projections: Vec<ProjectionLag>,
}

pub(super) async fn run(runtime: &DurableRuntime) {
    // Deleting can take longer than a period, and must not hold up the clock.
    let measuring = async {
        let rounds_per_warning = LONG_WAIT.as_secs() / PERIOD.as_secs();
        for round in 0.. {
            if measure(runtime).await.is_ok() && round % rounds_per_warning == 0 {
                warn_of_backlogs(runtime);
            }
            sleep(PERIOD).await;
        }
    };
    let deleting = async {
        loop {
            sleep(PERIOD).await;
            // The client has logged any error, and the next round tries again.
            let _ = delete_expired(runtime).await;
        }
    };
    tokio::join!(biased; measuring, deleting);
}

async fn measure(runtime: &DurableRuntime) -> Result<(), StoreError> {
    let client = &runtime.client;
    client.read_clock().await?;
    let now = client.clock.earliest();
    let mut backlogs = client.call(|store| Box::pin(read_backlogs(store, now))).await?;
    let projections = client.call(|store| Box::pin(read_projection_lags(store))).await?;
    let mut report = runtime.report.lock();
    // A type without a backlog is reported with zeros, or else its metrics would keep their last
    // values.
    let earlier = report.backlogs.iter().map(|backlog| backlog.entity_type.clone());
    let hosted = runtime.hosted_types().into_iter().map(|hosted| hosted.name.to_string());
    for entity_type in earlier.chain(hosted).collect::<BTreeSet<_>>() {
        if !backlogs.iter().any(|backlog| backlog.entity_type == entity_type) {
            backlogs.push(TypeBacklog { entity_type, ..TypeBacklog::default() });
        }
    }
    *report = RuntimeReport { error: None, backlogs, projections };
    Ok(())
}

fn warn_of_backlogs(runtime: &DurableRuntime) {
    for TypeBacklog { entity_type, messages, oldest_seconds, .. } in runtime.report().backlogs {
        if oldest_seconds >= LONG_WAIT.as_secs_f64() {
            let is_hosted = runtime.sharding().owner(&entity_type, 0).is_some();
            let hint = if is_hosted {
                "the log of its owner may say why"
            } else {
                "no node hosts that type"
            };
            tracing::warn!(
                entity_type,
                messages,
                "a stored message has waited for {oldest_seconds:.0} s; {hint}"
            );
        }
    }
}

async fn delete_expired(runtime: &DurableRuntime) -> Result<(), StoreError> {
    let client = &runtime.client;
    let hosted_types = runtime.hosted_types();
    // Idempotency keys belong to no shard. Only a node that owns shard 0 of some type deletes them,
    // so that few nodes compete.
    let owns_a_first_shard = hosted_types
        .iter()
        .any(|hosted| hosted.shard(0).is_some_and(|shard| shard.session().is_some()));
    if owns_a_first_shard {
        let now = client.clock.earliest();
        while client.call(|store| store.expire_requests(now)).await? == ROWS_PER_CALL {}
    }
    for hosted in hosted_types {
        if let Some(retention) = hosted.event_retention {
            let retention = Millis::try_from(retention.as_millis()).unwrap_or(Millis::MAX);
            let before = client.clock.earliest().saturating_sub(retention);
            while trim_events(runtime, &hosted, before).await? {}
        }
    }
    Ok(())
}

/// Deletes some of the events of this node's shards that are older than `before`, and that every
/// projection has handled. Returns whether there were any.
async fn trim_events(
    runtime: &DurableRuntime,
    hosted: &HostedType,
    before: Millis,
) -> Result<bool, StoreError> {
    let client = &runtime.client;
    let mut positions = client.call(|store| store.positions()).await?;
    positions.retain(|position| position.source.entity_type == hosted.name);
    // A projection stores a position for every shard when it first starts.
    let has_started = |name| positions.iter().any(|position| position.projection == name);
    if !runtime.nudges.projections_of(&hosted.name).into_iter().all(has_started) {
        return Ok(false);
    }
    let mut deletable = Vec::new();
    for range in client.call(|store| store.event_ranges(hosted.name.clone())).await? {
        let of_shard = positions.iter().filter(|position| position.source.number == range.shard);
        let handled = of_shard.map(|position| position.number).min().unwrap_or(range.last);
        if let Some((first, time)) = range.first
            && time < before
            && first <= handled
            && hosted.shard(range.shard).is_some()
        {
            deletable.push((range.shard, first, handled));
        }
    }
    if deletable.is_empty() {
        return Ok(false);
    }
    let events_per_shard = EVENTS_PER_CALL / deletable.len() as u64;
    let up_to = deletable
        .into_iter()
        .map(|(shard, first, handled)| (shard, handled.min(first + events_per_shard)))
        .collect();
    client.call(|store| store.delete_events(hosted.name.clone(), up_to, before)).await?;
    Ok(true)
}
