//! A record of what was published, received and present, and the checks on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use airside::{Gap, RemoteMessage};
use serde::{Deserialize, Serialize};

pub(super) const TOPICS: [&str; 2] = ["steady", "churning"];

/// A fault that the journal adds to what subscribers report, to show that the checks find it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bug {
    ReportsNoGap,
    /// Only the first of several gaps comes, unless a message of every publisher came in between.
    ReportsNoGapAfterAReconnect,
    Repeats,
}

/// Identifies one incarnation of a node.
pub(super) type Run = usize;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Numbered {
    publisher: Run,
    number: usize,
}

impl RemoteMessage for Numbered {
    const NAME: &'static str = "test.numbered";
}

pub(super) struct Journal {
    bug: Option<Bug>,
    state: Mutex<JournalState>,
}

#[derive(Default)]
struct JournalState {
    /// Rises with each publication, and orders publications and gaps.
    clock: u64,
    runs: Vec<RunRecord>,
    subscriptions: Vec<SubscriptionRecord>,
    calm_since: Option<u64>,
    is_stopped: bool,
}

#[derive(Default)]
struct RunRecord {
    address: String,
    is_replaced: bool,
    /// The time of each publication, by topic.
    published: [Vec<u64>; TOPICS.len()],
    present: BTreeSet<String>,
    /// Who is present in the cluster, by the changes that this node has been given.
    seen_present: BTreeSet<String>,
}

struct SubscriptionRecord {
    run: Run,
    topic: usize,
    /// The first number that each publisher had not used when `subscribe` returned.
    due: BTreeMap<Run, usize>,
    /// Each message and gap, with the time at which it came.
    items: Vec<(u64, Result<Numbered, Gap>)>,
    is_dropped: bool,
}

impl Journal {
    pub(super) fn new(bug: Option<Bug>) -> Self {
        Self { bug, state: Mutex::default() }
    }

    fn with<R>(&self, work: impl FnOnce(&mut JournalState) -> R) -> R {
        work(&mut self.state.lock().unwrap())
    }

    pub(super) fn begin_run(&self, address: &str) -> Run {
        self.with(|state| {
            for run in &mut state.runs {
                run.is_replaced |= run.address == address;
            }
            state.runs.push(RunRecord { address: address.into(), ..RunRecord::default() });
            state.runs.len() - 1
        })
    }

    /// Calls `publish` with the next message of `publisher`, and records it if that returns true.
    pub(super) fn publish(&self, publisher: Run, topic: usize, publish: impl Fn(Numbered) -> bool) {
        let number = self.with(|state| state.runs[publisher].published[topic].len());
        if publish(Numbered { publisher, number }) {
            self.with(|state| {
                state.clock += 1;
                state.runs[publisher].published[topic].push(state.clock);
            });
        }
    }

    pub(super) fn subscribed(&self, run: Run, topic: usize) -> usize {
        self.with(|state| {
            let due = state.runs.iter().map(|it| it.published[topic].len()).enumerate().collect();
            let items = Vec::new();
            let record = SubscriptionRecord { run, topic, due, items, is_dropped: false };
            state.subscriptions.push(record);
            state.subscriptions.len() - 1
        })
    }

    pub(super) fn received(&self, subscription: usize, item: Result<Numbered, Gap>) {
        self.with(|state| {
            let live = state.runs.iter().filter(|run| !run.is_replaced).count();
            let items = &mut state.subscriptions[subscription].items;
            let copies = match (self.bug, item) {
                (Some(Bug::Repeats), Ok(message)) if message.number == 20 => 2,
                (Some(Bug::ReportsNoGap), Err(_)) => 0,
                (Some(Bug::ReportsNoGapAfterAReconnect), Err(_)) => {
                    let since_gap = items.iter().rev().map_while(|(_, item)| item.ok());
                    let publishers: BTreeSet<_> = since_gap.map(|it| it.publisher).collect();
                    usize::from(publishers.len() >= live || items.iter().all(|it| it.1.is_ok()))
                }
                _ => 1,
            };
            items.extend(std::iter::repeat_n((state.clock, item), copies));
        });
    }

    pub(super) fn unsubscribed(&self, subscription: usize) {
        self.with(|state| state.subscriptions[subscription].is_dropped = true);
    }

    pub(super) fn set_present(&self, run: Run, names: BTreeSet<String>) {
        self.with(|state| state.runs[run].present = names);
    }

    pub(super) fn set_seen_present(&self, run: Run, names: BTreeSet<String>) {
        self.with(|state| state.runs[run].seen_present = names);
    }

    pub(super) fn expect_no_more_gaps(&self) {
        self.with(|state| state.calm_since = Some(state.clock));
    }

    pub(super) fn stop_load(&self) {
        self.with(|state| state.is_stopped = true);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.with(|state| state.is_stopped)
    }

    /// Checks every subscription, and who is present.
    pub(super) fn check(&self, may_lose: bool) -> Result<(), String> {
        self.with(|state| {
            for subscription in &state.subscriptions {
                let last_gap = subscription.last_gap();
                if last_gap > state.calm_since {
                    return Err(format!("run {} had a gap on a calm network", subscription.run));
                }
                for publisher in 0..state.runs.len() {
                    state.check_sequence(subscription, publisher, may_lose).map_err(|fault| {
                        let (run, topic) = (subscription.run, TOPICS[subscription.topic]);
                        format!("of run {publisher} on {topic:?}, run {run} {fault}")
                    })?;
                }
            }
            let live = || state.runs.iter().filter(|run| !run.is_replaced);
            let present: BTreeSet<_> = live().flat_map(|run| run.present.clone()).collect();
            match live().find(|run| run.seen_present != present) {
                Some(run) => {
                    Err(format!("{} sees {:?} of {present:?}", run.address, run.seen_present))
                }
                None => Ok(()),
            }
        })
    }
}

impl SubscriptionRecord {
    fn last_gap(&self) -> Option<u64> {
        self.items.iter().rfind(|(_, item)| item.is_err()).map(|(time, _)| *time)
    }
}

impl JournalState {
    /// Checks what `subscription` has got from `publisher`.
    fn check_sequence(
        &self,
        subscription: &SubscriptionRecord,
        publisher: Run,
        may_lose: bool,
    ) -> Result<(), String> {
        let published = &self.runs[publisher].published[subscription.topic];
        let has_lasted = !subscription.is_dropped && !self.runs[subscription.run].is_replaced;
        let gap_times: Vec<u64> =
            subscription.items.iter().filter(|it| it.1.is_err()).map(|it| it.0).collect();
        // A subscriber reads its state again after a gap, so a gap must also follow the publication.
        // It may come a little after the next message. A publisher that is gone cannot send it.
        let check_loss = |number: usize, has_gap: bool, told_by: Option<u64>| {
            let is_told = |by| gap_times.iter().any(|at| (published[number]..=by).contains(at));
            if !has_gap {
                Err(format!("lost {number} without a gap"))
            } else if has_lasted && told_by.is_some_and(|by| !is_told(by)) {
                Err(format!("lost {number}, which was published after its last gap"))
            } else if has_lasted && !may_lose && subscription.topic == 0 {
                Err(format!("lost {number}, although no connection broke"))
            } else {
                Ok(())
            }
        };
        let due = subscription.due.get(&publisher).copied().unwrap_or(0);
        let (mut last, mut has_gap) = (None, false);
        for (time, item) in &subscription.items {
            match *item {
                Err(_) => has_gap = true,
                Ok(Numbered { publisher: from, number }) if from == publisher => {
                    if last >= Some(number) {
                        return Err(format!("got {number} twice or out of order"));
                    }
                    if number > last.map_or(due, |last| last + 1) {
                        check_loss(number - 1, has_gap, Some(time + GAP_DELAY))?;
                    }
                    (last, has_gap) = (Some(number), false);
                }
                Ok(_) => {}
            }
        }
        if has_lasted && published.len() > last.map_or(due, |last| due.max(last + 1)) {
            let told_by = (!self.runs[publisher].is_replaced).then_some(u64::MAX);
            check_loss(published.len() - 1, has_gap, told_by)?;
        }
        Ok(())
    }
}

/// How long a gap may come after the first message that follows a loss. In the journal's clock, this
/// is about a second.
const GAP_DELAY: u64 = 200;
