//! What is wrong with a node, or with the cluster as that node sees it, in sentences.

use std::sync::{Arc, OnceLock};

use airside_cluster::{Cluster, Member, Status};
use airside_core::ActorSystem;
use airside_core::internal::inspection::{ActorReport, FoundActors, actor_findings};
use serde::{Deserialize, Serialize};

use crate::metrics::HttpCounters;
use crate::reports::ShardsReport;

/// A projection lags if it has this many events left to handle.
#[cfg(feature = "durable")]
const LAGGING_EVENTS: u64 = 1000;
/// A stored message is late if it has waited for this many seconds.
#[cfg(feature = "durable")]
const LATE_SECONDS: f64 = 60.0;
/// A link is slow if a round trip takes this long.
const SLOW_ROUND_TRIP: std::time::Duration = std::time::Duration::from_millis(250);

/// Something that an operator should look at. It is sent as CBOR, so its names are wire format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Problem {
    /// Problems with the same key are one problem, which several nodes see.
    key: String,
    /// The sentence for everybody. It holds no entity id.
    pub(crate) text: String,
    /// Names the actors or the cause, for those who may see entity ids.
    pub(crate) detail: Option<String>,
}

impl Problem {
    /// Makes a problem whose text is the same on each node that sees it.
    fn new(text: String) -> Self {
        Self { key: text.clone(), text, detail: None }
    }
}

/// A problem, and the nodes that report it.
#[derive(Clone)]
pub(crate) struct SeenProblem {
    pub(crate) problem: Problem,
    pub(crate) seen_by: Vec<String>,
}

pub(super) fn merge(answers: Vec<(Member, Vec<Problem>)>) -> Vec<SeenProblem> {
    let mut merged: Vec<SeenProblem> = Vec::new();
    let mut indexes = std::collections::HashMap::new();
    for (member, problems) in answers {
        for problem in problems {
            let index = *indexes.entry(problem.key.clone()).or_insert_with(|| {
                merged.push(SeenProblem { problem, seen_by: Vec::new() });
                merged.len() - 1
            });
            merged[index].seen_by.push(member.address().to_owned());
        }
    }
    merged
}

/// The parts of a node that can have problems.
pub(crate) struct ProblemSources {
    pub(crate) system: ActorSystem,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) http: OnceLock<Arc<HttpCounters>>,
    #[cfg(feature = "durable")]
    pub(crate) durable: OnceLock<std::sync::Weak<airside_durable::DurableRuntime>>,
}

impl ProblemSources {
    pub(crate) fn new(system: ActorSystem, cluster: Arc<Cluster>) -> Arc<Self> {
        Arc::new(Self {
            system,
            cluster,
            http: OnceLock::new(),
            #[cfg(feature = "durable")]
            durable: OnceLock::new(),
        })
    }

    pub(super) fn address(&self) -> &str {
        self.cluster.network().id().address.as_str()
    }

    /// Returns the problems that this node knows of. It visits no actor, and waits for nothing.
    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        self.add_quorum_problems(&mut problems);
        self.add_link_problems(&mut problems);
        #[cfg(feature = "durable")]
        self.add_store_problems(&mut problems);
        self.add_actor_problems(&mut problems);
        if self.http.get().is_some_and(|counters| counters.is_overloaded()) {
            let node = self.address();
            problems.push(Problem::new(format!(
                "The HTTP server of {node} is overloaded, and refuses requests or closes connections."
            )));
        }
        problems
    }

    fn add_quorum_problems(&self, problems: &mut Vec<Problem>) {
        let ShardsReport { leader, voters, voter_health, .. } = ShardsReport::new(&self.cluster);
        if leader.is_none() && !voters.is_empty() {
            let text = "No leader of the quorum answers. Entities stop when their leases run out.";
            problems.push(Problem::new(text.into()));
        }
        for (voter, health) in voter_health {
            let state = match health.as_str() {
                "slow disk" => "has a slow disk",
                "failed store" => "has failed, because it cannot write to its disk",
                "not answering" => "does not answer, so the quorum has one voter less",
                _ => continue,
            };
            problems.push(Problem::new(format!("The voter {voter} {state}.")));
        }
    }

    fn add_link_problems(&self, problems: &mut Vec<Problem>) {
        for member in self.cluster.members().iter().filter(|member| !member.is_answering()) {
            let peer = member.address();
            problems.push(Problem::new(match member.status() {
                Status::Unreachable => format!("The member {peer} is unreachable."),
                _ => format!(
                    "The link to {peer} is silent, although the cluster has that member as up."
                ),
            }));
        }
        for link in self.cluster.network().stats() {
            let Some(time) = link.round_trip.filter(|time| *time >= SLOW_ROUND_TRIP) else {
                continue;
            };
            let (peer, millis) = (link.peer, time.as_millis());
            let text =
                format!("The link to {peer} is slow or congested: a round trip takes {millis} ms.");
            problems.push(Problem { key: format!("slow link {peer}"), ..Problem::new(text) });
        }
    }

    #[cfg(feature = "durable")]
    fn add_store_problems(&self, problems: &mut Vec<Problem>) {
        let Some(runtime) = self.durable.get().and_then(std::sync::Weak::upgrade) else { return };
        let report = runtime.report();
        if let Some(error) = report.error {
            let text = "The store of durable entities is unreachable, or refuses calls.";
            problems.push(Problem { detail: Some(error.to_string()), ..Problem::new(text.into()) });
        }
        for projection in report.projections.iter().filter(|it| it.lag >= LAGGING_EVENTS) {
            let (name, lag) = (&projection.name, projection.lag);
            let text = format!("The projection {name} lags: it is {lag} events behind.");
            problems.push(Problem { key: format!("lag {name}"), ..Problem::new(text) });
        }
        for backlog in &report.backlogs {
            let (name, seconds) = (&backlog.entity_type, backlog.oldest_seconds);
            if seconds >= LATE_SECONDS {
                let text =
                    format!("A stored message for the type {name} has waited for {seconds:.0} s.");
                problems.push(Problem { key: format!("late {name}"), ..Problem::new(text) });
            }
            if backlog.dead_letters > 0 {
                problems.push(Problem::new(format!(
                    "Stored messages for the type {name} kept failing, and are dead letters in the store."
                )));
            }
        }
    }

    fn add_actor_problems(&self, problems: &mut Vec<Problem>) {
        let node = self.address();
        let findings = actor_findings(&self.system);
        for cycle in &findings.deadlocks {
            let paths: Vec<_> =
                cycle.iter().chain(cycle.first()).map(|it| it.path.as_str()).collect();
            problems.push(Problem {
                key: format!("deadlock {node} {}", paths[0]),
                text: format!(
                    "Actors on {node} are in a deadlock: each waits for its ask to the next."
                ),
                detail: Some(paths.join(" → ")),
            });
        }
        self.add_found(problems, "stuck", &findings.stuck, |actor| {
            let activity = actor.activity.map(|it| it.to_string()).unwrap_or_default();
            format!("is stuck: its {activity} has run for {} s", actor.busy.as_secs())
        });
        self.add_found(problems, "blocking a thread", &findings.blocking, |_| {
            "is blocking a thread that other actors need".into()
        });
        self.add_found(problems, "falling behind", &findings.growing, |actor| {
            format!("is falling behind: its mailbox has grown to {} messages", actor.depth)
        });
    }

    /// Adds a problem for each described actor, and one for all the others that are in `state`.
    fn add_found(
        &self,
        problems: &mut Vec<Problem>,
        state: &str,
        found: &FoundActors,
        describe: impl Fn(&ActorReport) -> String,
    ) {
        let node = self.address();
        for actor in &found.described {
            let ActorReport { path, kind, waits_for, .. } = actor;
            problems.push(Problem {
                key: format!("{state} {node} {path}"),
                text: format!("An actor of the kind {kind} on {node} {}.", describe(actor)),
                detail: Some(match waits_for {
                    Some(target) => format!("{path} waits for its ask to {target}"),
                    None => path.clone(),
                }),
            });
        }
        let others = found.count - found.described.len();
        if others > 0 {
            problems.push(Problem::new(format!("{others} more actors on {node} are {state}.")));
        }
    }
}
