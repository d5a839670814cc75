//! What a subscriber gets, and when it gets a gap.

use airside::testkit::{Conditions, Simulation};
use airside::{Gap, Node, Props, RemoteMessage};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::{Instant, sleep};

use super::feed::{Feed, assert_complete_or_gaps, ready};
use crate::harness::*;
use crate::logs::{assert_logged, take_log};
use crate::scripted_actor::bytes;

/// A numbered message of any size.
#[derive(Clone, Serialize, Deserialize)]
struct Padded(u64, ByteBuf);

impl RemoteMessage for Padded {
    const NAME: &'static str = "test.padded";
}

fn numbers(feed: &Feed<Padded>) -> Vec<Result<u64, Gap>> {
    feed.items().into_iter().map(|item| item.map(|padded| padded.0)).collect()
}

fn all_below(end: u64) -> Vec<Result<u64, Gap>> {
    (0..end).map(Ok).collect()
}

#[test]
fn a_publication_that_begins_after_subscribe_has_returned_is_received() {
    Simulation::run(0..3, async |sim| {
        let nodes = cluster(&sim, 3).await;
        let slow = Conditions::default().with_delay(millis(40)).with_jitter(millis(20));
        sim.set_conditions(slow.with_loss(0.02));
        for round in 0..20 {
            let name = format!("room/{}", round % 2);
            let topic = nodes[0].topic::<u64>(&name);
            // The second subscriber finds the bucket announced, and must still wait for the peers.
            let first = topic.subscribe();
            let second = async {
                let subscription = topic.subscribe().await.unwrap();
                nodes[1].topic(&name).publish(round).unwrap();
                subscription
            };
            let (_first, mut second) = tokio::join!(biased; first, second);
            assert_eq!(second.next().await, Some(Ok(round)));
        }
    });
}

#[test]
fn a_node_that_has_just_started_publishes_and_subscribes_without_a_silent_loss() {
    Simulation::run(0..3, async |sim| {
        let nodes = cluster(&sim, 2).await;
        let early = Feed::<u64>::start(&sim, &nodes[1], "news").await;
        let newcomer = start(&sim, 2).await;
        newcomer.topic::<u64>("news").publish(0).unwrap();
        let mut late = newcomer.topic::<u64>("news").subscribe().await.unwrap();
        nodes[1].topic::<u64>("news").publish(7).unwrap();
        assert_eq!(late.next().await, Some(Ok(7)));
        assert_eq!(early.gaps(), [Gap::Unreachable]);
    });
}

#[test]
fn ten_thousand_publications_of_one_handler_reach_quick_subscribers_despite_a_slow_one() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let small = config().with("airside.cluster.topics.buffer", "1000");
        let cramped = sim.start(&addr(2), builder(small)).await.unwrap();
        let mut complete = Vec::new();
        for node in &nodes {
            complete.push(Feed::<u64>::start(&sim, node, "burst").await);
            complete.push(Feed::with_pause(&sim, node, "burst", millis(1)).await);
        }
        let lagging = Feed::<u64>::with_pause(&sim, &cramped, "burst", millis(5)).await;
        let topic = nodes[0].topic::<u64>("burst");
        let publisher = Props::from_fn(topic, |topic, count: u64| {
            (0..count).for_each(|number| topic.publish(number).unwrap());
        });
        nodes[0].system().spawn("publisher", publisher).unwrap().tell(10_000).unwrap();

        sleep(millis(500)).await;
        for quick in complete.iter().step_by(2) {
            assert_eq!(quick.items(), all_below(10_000));
        }
        sleep(secs(30)).await;
        assert!(complete.iter().all(|feed| feed.items() == all_below(10_000)));
        assert_complete_or_gaps(&lagging.items(), 10_000);
        assert!(lagging.gaps().contains(&Gap::Lagged));
        assert_eq!(lagging.items().last(), Some(&Ok(9_999)));
    });
}

#[test]
fn a_subscriber_on_a_frozen_node_gets_everything_or_a_gap() {
    for frozen_for in [1, 6, 15] {
        Simulation::run(0..2, async |sim| {
            let nodes = cluster(&sim, 3).await;
            let feed = Feed::<u64>::start(&sim, &nodes[2], "ticks").await;
            let count = 10 * frozen_for;
            sim.pause(&addr(2));
            for number in 0..count {
                nodes[0].topic("ticks").send(number).await.unwrap();
                sleep(millis(100)).await;
            }
            sim.resume(&addr(2));
            // Nothing more is published, so the gap must come by itself.
            sleep(secs(6)).await;
            assert_complete_or_gaps(&feed.items(), count);
            match frozen_for {
                1 => assert_eq!(feed.items(), all_below(count)),
                15 => assert!(feed.gaps().contains(&Gap::Unreachable)),
                _ => {}
            }
            nodes[0].topic("ticks").publish(count).unwrap();
            within(secs(1), "the feed goes on", || feed.items().last() == Some(&Ok(count))).await;
        });
    }
}

#[test]
fn a_cut_off_subscriber_gets_a_gap_at_once_and_another_when_the_publisher_is_back() {
    Simulation::run(0..2, async |sim| {
        let nodes = cluster(&sim, 2).await;
        let feed = Feed::<u64>::start(&sim, &nodes[1], "ticks").await;
        sim.partition(&[addr(0)], &[addr(1)]);
        within(secs(4), "the subscriber is told", || feed.gaps() == [Gap::Unreachable]).await;
        sleep(secs(30)).await;
        nodes[0].topic::<u64>("ticks").publish(0).unwrap();
        sim.heal();
        within(secs(10), "it is told again", || feed.gaps().len() == 2).await;
        assert!(feed.messages().is_empty());
    });
}

#[test]
fn a_subscription_that_a_frozen_peer_confirms_late_has_a_gap_before_and_after() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        sim.pause(&addr(1));
        let started_at = Instant::now();
        let mut subscription = nodes[0].topic::<u64>("news").subscribe().await.unwrap();
        assert!(started_at.elapsed() <= secs(2));
        assert_eq!(ready(&mut subscription), [Err(Gap::Unreachable)]);
        nodes[1].topic::<u64>("news").publish(0).unwrap();
        sim.resume(&addr(1));
        sleep(secs(3)).await;
        assert_eq!(ready(&mut subscription), [Err(Gap::Unreachable)]);
    });
}

#[test]
fn a_leave_delivers_what_was_published_and_causes_no_gap_and_a_crash_causes_one() {
    Simulation::run(0..2, async |sim| {
        let nodes = cluster(&sim, 3).await;
        sim.set_conditions(Conditions::default().with_delay(millis(20)).with_bandwidth(1 << 20));
        let feed = Feed::<Padded>::start(&sim, &nodes[0], "news").await;
        let mut own = nodes[1].topic::<u64>("other").subscribe().await.unwrap();
        let topic = nodes[1].topic("news");
        for number in 0..300 {
            topic.publish(Padded(number, bytes(10_000))).unwrap();
        }
        nodes[1].leave().await.unwrap();
        sleep(secs(20)).await;
        assert_eq!(numbers(&feed), all_below(300));
        assert_eq!(own.next().await, None);
        let error = topic.publish(Padded(0, bytes(0))).unwrap_err();
        assert_eq!(error.to_string(), "the node has stopped");

        sim.kill(&addr(2));
        within(secs(4), "the crash is reported", || feed.gaps() == [Gap::Unreachable]).await;
        sleep(secs(30)).await;
        assert_eq!(feed.gaps().len(), 1);
    });
}

#[test]
fn on_a_slow_link_send_waits_and_loses_nothing_and_publish_overflows_with_a_gap() {
    Simulation::run([0], async |sim| {
        let small = config().with("airside.cluster.topics.send-buffer-size", "256KiB");
        let publisher = sim.start(&addr(0), builder(small)).await.unwrap();
        let (slow, quick) = (start(&sim, 1).await, start(&sim, 2).await);
        let nodes = [publisher.clone(), slow.clone(), quick];
        within(secs(10), "the cluster forms", || are_one_cluster(&nodes)).await;
        let narrow = Conditions::default().with_delay(millis(10)).with_bandwidth(1 << 20);
        sim.set_path_conditions(&addr(0), &addr(1), narrow);
        let sent = Feed::<Padded>::start(&sim, &slow, "sent").await;
        let published = Feed::<Padded>::start(&sim, &slow, "published").await;

        for number in 0..1000 {
            publisher.topic("sent").send(Padded(number, bytes(10_000))).await.unwrap();
        }
        sleep(secs(10)).await;
        assert_eq!(numbers(&sent), all_below(1000));
        for number in 0..1000 {
            publisher.topic("published").publish(Padded(number, bytes(10_000))).unwrap();
        }
        sleep(secs(10)).await;
        assert_eq!(published.gaps(), [Gap::Overflow]);
        assert_complete_or_gaps(&numbers(&published), 1000);
        assert!(sent.gaps().is_empty() && are_one_cluster(&nodes));
    });
}

#[test]
fn send_does_not_wait_long_for_a_frozen_node() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let frozen = Feed::<Padded>::start(&sim, &nodes[1], "bulk").await;
        let running = Feed::<Padded>::start(&sim, &nodes[2], "bulk").await;
        sim.pause(&addr(1));
        let started_at = Instant::now();
        for number in 0..300 {
            nodes[0].topic("bulk").send(Padded(number, bytes(100_000))).await.unwrap();
        }
        assert!(started_at.elapsed() < secs(5), "{:?}", started_at.elapsed());
        sim.resume(&addr(1));
        sleep(secs(10)).await;
        assert_eq!(running.messages().len(), 300);
        assert_complete_or_gaps(&numbers(&frozen), 300);
    });
}

#[test]
fn a_message_of_another_type_or_version_is_a_gap_and_the_log_names_the_cause() {
    #[derive(Clone, Serialize, Deserialize)]
    struct OtherVersion(String);

    impl RemoteMessage for OtherVersion {
        const NAME: &'static str = "u64";
    }

    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let feed = Feed::<u64>::start(&sim, &nodes[1], "numbers").await;
        take_log();
        let publisher: &Node = &nodes[0];
        publisher.topic("numbers").publish(0u64).unwrap();
        publisher.topic("numbers").publish("one".to_owned()).unwrap();
        publisher.topic("numbers").publish(OtherVersion("two".into())).unwrap();
        publisher.topic("numbers").publish(3u64).unwrap();
        sleep(secs(1)).await;
        assert_eq!(feed.items(), [Ok(0), Err(Gap::WrongType), Err(Gap::Undecodable), Ok(3)]);
        assert_logged(&[r#"the topic "numbers" is in use with the type "u64", not "String""#]);
    });
}

#[test]
fn a_node_that_starts_publishes_and_leaves_at_once_loses_nothing_silently() {
    Simulation::run(0..2, async |sim| {
        let nodes = cluster(&sim, 2).await;
        sim.set_conditions(Conditions::default().with_delay(millis(50)));
        let feed = Feed::<u64>::start(&sim, &nodes[1], "news").await;
        let sender = start(&sim, 2).await;
        sender.topic::<u64>("news").send(0).await.unwrap();
        sender.leave().await.unwrap();
        let publisher = start(&sim, 3).await;
        publisher.topic::<u64>("news").publish(1).unwrap();
        publisher.leave().await.unwrap();
        sleep(secs(20)).await;
        assert_eq!(feed.items(), [Ok(0), Err(Gap::Unreachable)]);
    });
}

#[test]
fn what_a_node_published_while_it_was_cut_off_causes_a_gap_when_it_has_restarted() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let feed = Feed::<u64>::start(&sim, &nodes[0], "news").await;
        sim.partition(&[addr(0)], &[addr(1)]);
        sleep(secs(60)).await;
        assert_eq!(feed.gaps().len(), 1);
        nodes[1].topic::<u64>("news").publish(0).unwrap();
        sim.kill(&addr(1));
        sim.heal();
        start(&sim, 1).await;
        within(secs(5), "the subscriber is told again", || feed.gaps().len() == 2).await;
    });
}

#[test]
fn stuck_subscribers_of_quiet_topics_do_not_take_the_buffers_of_other_topics() {
    Simulation::run([0], async |sim| {
        let config = config().with("airside.cluster.topics.total-buffer-size", "4MiB");
        let node = sim.start(&addr(0), builder(config)).await.unwrap();
        let mut stuck = Vec::new();
        for (name, count, size) in [("a", 39, 100_000), ("b", 1, 200_000), ("c", 1, 200_000)] {
            stuck.push(node.topic::<Padded>(name).subscribe().await.unwrap());
            for number in 0..count {
                node.topic(name).publish(Padded(number, bytes(size))).unwrap();
            }
        }
        sleep(secs(2)).await;
        let mut quick = node.topic::<u64>("burst").subscribe().await.unwrap();
        (0..10_000).for_each(|number| node.topic::<u64>("burst").publish(number).unwrap());
        assert!(ready(&mut quick) == all_below(10_000));
        assert!(matches!(stuck[0].next().await, Some(Err(Gap::Lagged))));
    });
}
