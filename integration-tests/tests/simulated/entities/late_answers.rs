//! An ask that is answered or dropped after its deadline fails as a timeout.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, ErrorKind, ReplyTo};
use tokio::time::{sleep, timeout};

use super::entity_cluster::*;
use super::event_log::{EntityCommand, EntityOptions, EventLog};
use crate::harness::*;
use crate::scripted_actor::{Command, ScriptedActor};

/// Asks with a timeout of 20 ms, but looks at the outcome only much later, as a busy task does. So
/// the news of the dropped reply arrives before the ask notices its own deadline.
async fn kind_when_polled_late<M: Send + 'static, T: Send + std::fmt::Debug + 'static>(
    target: &ActorRef<M>,
    request: impl FnOnce(ReplyTo<T>) -> M,
) -> ErrorKind {
    let mut ask = Box::pin(target.ask(request, millis(20)));
    assert!(timeout(Duration::ZERO, &mut ask).await.is_err());
    sleep(secs(1)).await;
    ask.await.unwrap_err().kind()
}

#[test]
fn a_late_answer_from_another_node_is_a_timeout() {
    Simulation::run([0], async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let host = Member::start_with(&sim, 0, with_voters([0]), Some(&props)).await;
        let client = Member::start_with(&sim, 1, with_voters([0]), None).await;
        locate(&client.entity(1)).await.unwrap();
        let late = |reply| EntityCommand::Locate(millis(100), reply);
        assert_eq!(kind_when_polled_late(&client.entity(1), late).await, ErrorKind::Timeout);

        let actor = spawn_scripted(&client.node, &host.node, "slow").await;
        let relay = spawn_scripted(&client.node, &host.node, "relay").await;
        let back = client.node.system().spawn("slow", ScriptedActor::props()).unwrap();
        let late = |reply| Command::Identify(millis(100), reply);
        assert_eq!(kind_when_polled_late(&actor, late).await, ErrorKind::Timeout);
        let forwarded = |reply| Command::Forward(back, Box::new(late(reply)));
        assert_eq!(kind_when_polled_late(&relay, forwarded).await, ErrorKind::Timeout);
    });
}

#[test]
fn a_reply_that_is_dropped_on_the_same_node_is_a_timeout_only_after_the_deadline() {
    Simulation::run([0], async |sim| {
        let node = start(&sim, 0).await;
        let actor = node.system().spawn("idle", ScriptedActor::props()).unwrap();
        let drop_after = |delay| {
            move |reply: ReplyTo<()>| {
                tokio::spawn(async move {
                    sleep(delay).await;
                    drop(reply);
                });
                Command::Watch(Vec::new())
            }
        };
        let late = kind_when_polled_late(&actor, drop_after(millis(100))).await;
        assert_eq!(late, ErrorKind::Timeout);
        let early = actor.ask(drop_after(millis(5)), millis(20)).await.unwrap_err();
        assert_eq!(early.kind(), ErrorKind::ReplyDropped);
    });
}
