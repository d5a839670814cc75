//! Subscriptions that go into a mailbox.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use airside::testkit::Simulation;
use airside::{Actor, Context, Failure, Gap, Node, Props, Topic, TopicErrorKind};
use tokio::time::sleep;

use super::feed::assert_complete_or_gaps;
use crate::harness::*;
use crate::scripted_actor::record;

type Heard = Arc<Mutex<Vec<Result<u64, Gap>>>>;

const FAILS: u64 = u64::MAX;

/// Subscribes itself each time it starts.
struct Listener {
    topic: Topic<u64>,
    pause: Duration,
    heard: Heard,
}

impl Actor for Listener {
    type Message = Result<u64, Gap>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        Ok(self.topic.subscribe_actor(&ctx.myself(), |item| item).await?)
    }

    async fn handle(&mut self, item: Self::Message, _: &mut Context<Self>) -> Result<(), Failure> {
        if item == Ok(FAILS) {
            return Err("as told".into());
        }
        self.heard.lock().unwrap().push(item);
        sleep(self.pause).await;
        Ok(())
    }
}

fn listener(node: &Node, pause: Duration) -> (Props<Listener>, Heard) {
    let (topic, heard) = (node.topic("news"), Heard::default());
    let shared = heard.clone();
    (Props::new(move || Listener { topic: topic.clone(), pause, heard: shared.clone() }), heard)
}

#[test]
fn an_actor_is_subscribed_once_across_restarts_until_it_stops_or_is_unsubscribed() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let (props, heard) = listener(&nodes[1], Duration::ZERO);
        let actor = nodes[1].system().spawn("listener", props.clone()).unwrap();
        let publish = async |numbers: &[u64]| {
            sleep(secs(1)).await;
            for number in numbers {
                nodes[0].topic("news").publish(*number).unwrap();
            }
            sleep(secs(5)).await;
        };
        publish(&[0, FAILS, 1]).await;
        publish(&[2]).await;
        nodes[1].topic::<u64>("news").unsubscribe_actor(&actor);
        publish(&[3]).await;
        assert_eq!(*heard.lock().unwrap(), [Ok(0), Ok(1), Ok(2)]);

        let other = nodes[1].system().spawn("other", props).unwrap();
        publish(&[4]).await;
        other.stop().await;
        publish(&[5]).await;
        assert_eq!(heard.lock().unwrap()[3..], [Ok(4)]);
        assert_eq!(nodes[1].system().dead_letter_count(), 0);
        // The name is free for another type, so no subscription is left.
        drop(nodes[1].topic::<String>("news").subscribe().await.unwrap());
    });
}

#[test]
fn a_slow_actor_gets_a_gap_and_its_mailbox_does_not_grow() {
    Simulation::run([0], async |sim| {
        let config = config().with("airside.cluster.topics.buffer", "100");
        let node = sim.start(&addr(0), builder(config)).await.unwrap();
        let (props, heard) = listener(&node, millis(10));
        let actor = node.system().spawn("listener", props).unwrap();
        sleep(secs(1)).await;
        for number in 0..5000 {
            node.topic::<u64>("news").publish(number).unwrap();
            sleep(millis(1)).await;
            assert!(actor.depth() <= 257, "{}", actor.depth());
        }
        sleep(secs(10)).await;
        let heard = heard.lock().unwrap();
        assert_complete_or_gaps(&heard, 5000);
        assert!(heard.contains(&Err(Gap::Lagged)) && heard.ends_with(&[Ok(4999)]));
    });
}

#[test]
fn an_actor_of_another_node_cannot_be_subscribed() {
    Simulation::run([0], async |sim| {
        let (nodes, remote) = two_nodes(&sim).await;
        let topic = nodes[0].topic::<u64>("news");
        let error = topic.subscribe_actor(&remote, |_| record(0)).await.unwrap_err();
        assert_eq!(error.kind(), TopicErrorKind::NotLocal, "{error}");
    });
}
