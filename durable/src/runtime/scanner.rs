//! The task that reads the stored messages and due reminders of one type's shards.

use std::sync::Arc;

use airside_core::internal::util::deadline_after;
use tokio::time::{Instant, sleep, timeout_at};

use super::DurableRuntime;
use super::client::RETRY_PAUSE;
use crate::shard::{HostedType, ScanRequest, ScanResult, ShardSession};
use crate::store::{Millis, Scan, StoreError};

/// Nothing more is read while the delivery queues of a type hold this many bytes.
const MAX_QUEUED_BYTES: usize = 32 << 20;

pub(super) async fn run(runtime: &DurableRuntime, hosted: &HostedType) {
    let clock = &runtime.client.clock;
    let mut next_poll = Instant::now();
    for round in 0_usize.. {
        let (now, store_time) = (Instant::now(), clock.earliest());
        let is_poll = now >= next_poll;
        if is_poll {
            next_poll = now + runtime.settings.poll_interval;
        }
        let mut sessions = hosted.sessions();
        // A full page leaves out the last shards. The order rotates, so that no shard starves.
        let first = round % sessions.len().max(1);
        sessions.rotate_left(first);
        if is_poll && !has_room(&sessions) {
            for session in &sessions {
                session.with_deliveries(|queue| queue.make_room());
            }
        }
        if !has_room(&sessions) {
            sessions.clear();
        }

        let mut wake_at = next_poll;
        let mut requests = Vec::new();
        for session in sessions {
            let request = session.with_deliveries(|queue| {
                if is_poll {
                    queue.handle_poll(now);
                }
                let request = queue.begin_scan(now, store_time);
                let (resume_at, next_due) = queue.next_deadline();
                let due_at = next_due.map(|due| deadline_after(clock.until(due)));
                for deadline in [resume_at, due_at].into_iter().flatten() {
                    wake_at = wake_at.min(deadline);
                }
                request
            });
            if let Some(request) = request.flatten() {
                requests.push((session, request));
            }
        }
        if requests.is_empty() {
            let _ = timeout_at(wake_at, hosted.scanner.notified()).await;
            continue;
        }

        let (results, has_failed) = match scan(runtime, hosted, &requests, store_time).await {
            Ok(results) => (results, false),
            Err(_) => (requests.iter().map(|_| ScanResult::default()).collect(), true),
        };
        for ((session, _), result) in requests.into_iter().zip(results) {
            session.end_scan(result);
        }
        if has_failed {
            sleep(RETRY_PAUSE).await;
        }
    }
}

fn has_room(sessions: &[Arc<ShardSession>]) -> bool {
    let queued =
        sessions.iter().filter_map(|session| session.with_deliveries(|queue| queue.bytes()));
    queued.sum::<usize>() < MAX_QUEUED_BYTES
}

/// Reads one page for all `requests`, and returns a result for each.
async fn scan(
    runtime: &DurableRuntime,
    hosted: &HostedType,
    requests: &[(Arc<ShardSession>, ScanRequest)],
    store_time: Millis,
) -> Result<Vec<ScanResult>, StoreError> {
    let mut messages = Scan { entity_type: hosted.name.clone(), cursors: Vec::new() };
    let mut reminders = Scan { entity_type: hosted.name.clone(), cursors: Vec::new() };
    for (session, request) in requests {
        let shard = session.shard.number;
        messages.cursors.extend(request.messages.clone().map(|cursor| (shard, cursor)));
        reminders.cursors.extend(request.reminders.clone().map(|cursor| (shard, cursor)));
    }
    let client = &runtime.client;
    let read_messages = async {
        if messages.cursors.is_empty() {
            return Ok(Vec::new());
        }
        Ok(messages.split(client.call(|store| store.scan_messages(messages.clone())).await?))
    };
    let read_reminders = async {
        if reminders.cursors.is_empty() {
            return Ok(Vec::new());
        }
        let shards = reminders.cursors.iter().map(|(shard, _)| *shard).collect();
        let (rows, next_due) = tokio::try_join!(
            biased;
            client.call(|store| store.scan_reminders(reminders.clone(), store_time)),
            client.call(|store| store.next_reminders(hosted.name.clone(), shards, store_time)),
        )?;
        Ok::<_, StoreError>(reminders.split(rows).into_iter().zip(next_due).collect())
    };
    let (message_pages, reminder_pages) = tokio::try_join!(biased; read_messages, read_reminders)?;

    // Each list has a page only for the shards that have asked for that kind of row.
    let mut message_pages = message_pages.into_iter();
    let mut reminder_pages = reminder_pages.into_iter();
    let mut results = Vec::new();
    for (_, request) in requests {
        let messages = request.messages.as_ref().and_then(|_| message_pages.next());
        let (reminders, next_due) =
            request.reminders.as_ref().and_then(|_| reminder_pages.next()).unzip();
        results.push(ScanResult { messages, reminders, next_due: next_due.flatten() });
    }
    Ok(results)
}
