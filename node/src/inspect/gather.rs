//! Asking the inspectors of all members, and merging their answers.

use std::cmp::Reverse;
use std::time::Duration;

use airside_cluster::{Cluster, Member};
use airside_core::internal::trace::unsampled;
use airside_core::{ErrorKind, ReplyTo};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::problems::{SeenProblem, merge};
use super::protocol::{ActorSort, INSPECTOR_NAME, Inspect, KillOutcome};
use crate::reports::{ActorsReport, KillReport, UnansweredMember};

/// How long a member may take to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// Asks the inspector of `member`. The error says why there is no answer.
async fn ask<T: Send + 'static>(
    cluster: &Cluster,
    member: &Member,
    request: impl FnOnce(ReplyTo<T>) -> Inspect,
) -> Result<T, String> {
    if !member.is_answering() {
        return Err("it does not answer this node".into());
    }
    let asking = async {
        let inspector = cluster.find_on(member, &format!("/{INSPECTOR_NAME}")).await?;
        inspector.ask(request, Duration::MAX).await
    };
    match timeout(ANSWER_TIMEOUT, unsampled(asking)).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
            Err("it is starting, or runs a release that cannot be inspected".into())
        }
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(format!("it has not answered within {ANSWER_TIMEOUT:?}")),
    }
}

/// Asks every member, and returns the answers and the members that gave none.
async fn ask_all<T: Send + 'static>(
    cluster: &Cluster,
    request: impl Fn(ReplyTo<T>) -> Inspect,
) -> (Vec<(Member, T)>, Vec<UnansweredMember>) {
    let members = cluster.members();
    let outcomes = join_all(members.iter().map(|member| ask(cluster, member, &request))).await;
    let mut answers = Vec::new();
    let mut unanswered = Vec::new();
    for (member, outcome) in members.into_iter().zip(outcomes) {
        match outcome {
            Ok(answer) => answers.push((member, answer)),
            Err(reason) => {
                unanswered.push(UnansweredMember { node: member.address().into(), reason })
            }
        }
    }
    (answers, unanswered)
}

pub(crate) async fn actors_of_cluster(
    cluster: &Cluster,
    sort: ActorSort,
    limit: usize,
) -> ActorsReport {
    let (answers, unanswered) =
        ask_all(cluster, |reply| Inspect::Actors { sort, limit, reply }).await;
    let mut actors: Vec<_> = answers.into_iter().flat_map(|(_, rows)| rows).collect();
    actors.sort_by_key(|row| Reverse(sort.rank(row)));
    actors.truncate(limit);
    ActorsReport { actors, unanswered }
}

pub(crate) async fn problems_of_cluster(
    cluster: &Cluster,
) -> (Vec<SeenProblem>, Vec<UnansweredMember>) {
    let (answers, unanswered) = ask_all(cluster, |reply| Inspect::Problems { reply }).await;
    (merge(answers), unanswered)
}

/// Why an actor was not killed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KillError {
    #[error("no member has the address {0:?}")]
    NoMember(String),
    #[error("there is no actor at {0:?}")]
    NoActor(String),
    #[error("several nodes have an actor at that path, so name one of them: {}", .0.join(", "))]
    Ambiguous(Vec<String>),
    #[error(
        "that is one of Airside's own actors, or a router; its routees and entities can be killed"
    )]
    Internal,
    #[error("there is no answer from {}: {}", .0.node, .0.reason)]
    Unanswered(UnansweredMember),
}

/// Kills the actor at `path` on `node`. Without a node, exactly one member must have such an actor.
pub(crate) async fn kill_actor(
    cluster: &Cluster,
    node: Option<&str>,
    path: &str,
) -> Result<KillReport, KillError> {
    let member = match node {
        Some(node) => {
            let member = cluster.members().into_iter().find(|member| member.address() == node);
            member.ok_or_else(|| KillError::NoMember(node.into()))?
        }
        None => find_member_with(cluster, path).await?,
    };
    let node = member.address().to_owned();
    match ask(cluster, &member, |reply| Inspect::Kill { path: path.into(), reply }).await {
        Ok(KillOutcome::Killed { has_terminated }) => {
            Ok(KillReport { node, path: path.into(), has_terminated })
        }
        Ok(KillOutcome::NotFound) => Err(KillError::NoActor(path.into())),
        Ok(KillOutcome::Internal) => Err(KillError::Internal),
        Err(reason) => Err(KillError::Unanswered(UnansweredMember { node, reason })),
    }
}

async fn find_member_with(cluster: &Cluster, path: &str) -> Result<Member, KillError> {
    let (mut answers, mut unanswered) =
        ask_all(cluster, |reply| Inspect::Find { path: path.into(), reply }).await;
    answers.retain(|(_, has_actor)| *has_actor);
    if answers.len() > 1 {
        let nodes = answers.iter().map(|(member, _)| member.address().to_owned());
        return Err(KillError::Ambiguous(nodes.collect()));
    }
    match (answers.pop(), unanswered.pop()) {
        (Some((member, _)), _) => Ok(member),
        (None, Some(unanswered)) => Err(KillError::Unanswered(unanswered)),
        (None, None) => Err(KillError::NoActor(path.into())),
    }
}
