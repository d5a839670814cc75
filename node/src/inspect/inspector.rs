//! The actor that answers questions about its own node.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::inspection::{ActorAtPath, TopActors, top_actors};
use airside_core::{Actor, Context, Failure, Props, ReplyTo};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::problems::ProblemSources;
use super::protocol::{ActorSort, INSPECTOR_NAME, Inspect, KillOutcome, MAX_ACTORS};
use crate::reports::ActorRow;

/// How long the answer to a kill waits for the actor to terminate.
const TERMINATION_WAIT: Duration = Duration::from_secs(1);
/// A visit of all actors is reused for this many times as long as it took. So queries take at most
/// a fifth of a core, however often they come.
const REUSE_FACTOR: u32 = 4;

/// Starts the inspector of the node that `sources` belongs to.
pub(crate) fn start_inspector(sources: Arc<ProblemSources>) {
    let cluster = sources.cluster.clone();
    let props = Props::new(move || Inspector { sources: sources.clone(), visit: Visit::Stale });
    let spawned = cluster.spawn_system_actor(INSPECTOR_NAME, props, InspectorMessage::Request);
    debug_assert!(spawned.is_ok(), "a node has one inspector");
}

enum InspectorMessage {
    Request(Inspect),
    Visited { top: TopActors, reuse_until: Instant },
    Nothing,
}

struct ActorsQuery {
    sort: ActorSort,
    limit: usize,
    reply: ReplyTo<Vec<ActorRow>>,
}

/// The latest visit of all actors.
enum Visit {
    Stale,
    Running { waiting: Vec<ActorsQuery> },
    Done { top: TopActors, reuse_until: Instant },
}

struct Inspector {
    sources: Arc<ProblemSources>,
    visit: Visit,
}

impl Actor for Inspector {
    type Message = InspectorMessage;

    async fn handle(
        &mut self,
        message: InspectorMessage,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match message {
            InspectorMessage::Request(request) => self.handle_request(request, ctx),
            InspectorMessage::Visited { top, reuse_until } => {
                if let Visit::Running { waiting } = &mut self.visit {
                    for query in waiting.drain(..) {
                        answer(query, &top, &self.sources);
                    }
                }
                self.visit = Visit::Done { top, reuse_until };
            }
            InspectorMessage::Nothing => {}
        }
        Ok(())
    }
}

impl Inspector {
    fn handle_request(&mut self, request: Inspect, ctx: &mut Context<Self>) {
        let system = &self.sources.system;
        match request {
            Inspect::Actors { sort, limit, reply } => {
                self.query(ActorsQuery { sort, limit, reply }, ctx)
            }
            Inspect::Problems { reply } => reply.send(self.sources.problems()),
            Inspect::Find { path, reply } => reply.send(ActorAtPath::find(system, &path).is_some()),
            Inspect::Kill { path, reply } => match ActorAtPath::find(system, &path) {
                None => reply.send(KillOutcome::NotFound),
                Some(actor) if actor.is_internal() => reply.send(KillOutcome::Internal),
                Some(actor) => {
                    tracing::warn!(actor = path, "an operator kills an actor");
                    actor.kill();
                    ctx.pipe(async move {
                        let has_terminated =
                            timeout(TERMINATION_WAIT, actor.terminated()).await.is_ok();
                        reply.send(KillOutcome::Killed { has_terminated });
                        InspectorMessage::Nothing
                    });
                }
            },
        }
    }

    fn query(&mut self, query: ActorsQuery, ctx: &mut Context<Self>) {
        match &mut self.visit {
            Visit::Done { top, reuse_until } if Instant::now() < *reuse_until => {
                answer(query, top, &self.sources);
            }
            Visit::Running { waiting } => waiting.push(query),
            Visit::Done { .. } | Visit::Stale => {
                self.visit = Visit::Running { waiting: vec![query] };
                let (done, visited) = oneshot::channel();
                let system = self.sources.system.clone();
                let visit = move || drop(done.send(top_actors(&system, MAX_ACTORS)));
                self.sources.cluster.network().platform().run_blocking(Box::new(visit));
                let began = Instant::now();
                ctx.pipe(async move {
                    let top = visited.await.unwrap_or_default();
                    let reuse_until = Instant::now() + REUSE_FACTOR * began.elapsed();
                    InspectorMessage::Visited { top, reuse_until }
                });
            }
        }
    }
}

fn answer(
    ActorsQuery { sort, limit, reply }: ActorsQuery,
    top: &TopActors,
    sources: &ProblemSources,
) {
    let reports = match sort {
        ActorSort::Busy => &top.busiest,
        ActorSort::Depth => &top.deepest,
    };
    let rows = reports.iter().take(limit).map(|report| ActorRow::new(report, sources.address()));
    reply.send(rows.collect());
}
