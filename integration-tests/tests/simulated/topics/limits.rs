//! The limits of topics, and their memory.

use airside::testkit::Simulation;
use airside::{ServiceKey, TopicError, TopicErrorKind as Kind};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::feed::Feed;
use crate::harness::*;
use crate::scripted_actor::{Command, ScriptedActor};

#[track_caller]
fn assert_fails<T>(result: Result<T, TopicError>, kind: Kind, text: &str) {
    let error = result.err().expect("it fails");
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
fn each_limit_is_refused_with_its_cause_and_what_is_just_within_it_works() {
    Simulation::run([0], async |sim| {
        let config = config().with("airside.cluster.topics.max-subscriptions", "2");
        let config = config.with("airside.cluster.topics.max-entries", "1");
        let node = sim.start(&addr(0), builder(config)).await.unwrap();
        let other = start(&sim, 1).await;
        node.members_up(2, LONG).await.unwrap();
        let (longest, too_long) = ("é".repeat(512), "x".repeat(1025));
        for name in ["", &too_long] {
            assert_fails(node.topic(name).publish(0u8), Kind::InvalidName, "1 to 1024 bytes");
            assert_fails(node.topic::<u8>(name).subscribe().await, Kind::InvalidName, "a topic");
            assert_fails(node.presence(name).join("ann", ()).await, Kind::InvalidName, "presence");
            assert_fails(node.presence("a").join(name, ()).await, Kind::InvalidName, "someone");
        }

        let feed = Feed::<String>::start(&sim, &node, &longest).await;
        let largest = "x".repeat((4 << 20) - 5);
        other.topic(&longest).publish(largest.clone()).unwrap();
        assert_fails(other.topic(&longest).publish(format!("{largest}x")), Kind::TooLarge, "limit");
        within(secs(10), "the largest message arrives", || !feed.items().is_empty()).await;
        assert!(feed.items() == [Ok(largest)]);

        assert_fails(node.topic(&longest).publish(0u8), Kind::WrongType, r#""String", not "u8""#);
        assert_fails(node.topic::<u8>(&longest).subscribe().await, Kind::WrongType, "String");
        let second = node.topic::<u8>("b").subscribe().await.unwrap();
        assert_fails(node.topic::<u8>("c").subscribe().await, Kind::LimitReached, "subscriptions");
        drop(second);
        drop(node.topic::<u8>("c").subscribe().await.unwrap());

        let room = node.presence::<String>("room");
        assert_fails(room.join("ann", "x".repeat(16 << 10)).await, Kind::TooLarge, "16384");
        let _ann = room.join(&longest, "x".repeat(16_000)).await.unwrap();
        assert_fails(room.join("bob", String::new()).await, Kind::LimitReached, "max-entries");
        let actor = node.system().spawn("a", ScriptedActor::props()).unwrap();
        assert_fails(node.register(&ServiceKey::new("k"), &actor), Kind::LimitReached, "entries");

        let mut published = Ok(());
        let request = |reply| {
            published = other.topic("asks").publish(Command::GetRecorded(reply));
            Command::Stop
        };
        actor.ask(request, secs(1)).await.unwrap_err();
        assert_fails(published, Kind::Encode, "ReplyTo");
    });
}

/// Lets so many topics and presences come and go, a thousand at a time. Returns the peak memory.
fn peak_memory(topics: usize) -> u64 {
    let run = async |sim: Simulation| {
        let nodes = cluster(&sim, 2).await;
        for first in (0..topics).step_by(1000) {
            let use_topic = async |number| {
                let name = format!("room/{number}");
                let mut subscription = nodes[0].topic::<u8>(&name).subscribe().await?;
                let _present = nodes[0].presence(&name).join("ann", ()).await?;
                nodes[1].topic(&name).publish(7u8)?;
                assert_eq!(subscription.next().await, Some(Ok(7)));
                Ok::<_, TopicError>(())
            };
            try_join_all((first..first + 1000).map(use_topic)).await.unwrap();
        }
    };
    allocation_counter::measure(|| Simulation::run([0], run)).bytes_max
}

#[test]
fn the_memory_of_topics_and_presences_returns_when_they_have_gone() {
    let (few, many) = (peak_memory(3000), peak_memory(test_size(60_000, 1_000_000)));
    // The only thing that grows is the set of the 65,536 buckets to which a node has published.
    assert!(many < few + (512 << 10), "{many} bytes for many topics, and {few} for few");
}

#[test]
fn a_node_does_not_hold_the_topics_of_other_nodes() {
    let peak_with = |peers: usize| {
        let run = async |sim: Simulation| {
            let nodes = cluster(&sim, 1 + peers).await;
            let name = |number| format!("{number:0>200}");
            let topics: Vec<_> = (0..20_000).map(|it| nodes[0].topic::<u8>(&name(it))).collect();
            let mut subscriptions = Vec::new();
            for some in topics.chunks(1000) {
                subscriptions.push(try_join_all(some.iter().map(|it| it.subscribe())).await);
            }
            sleep(secs(1)).await;
        };
        allocation_counter::measure(|| Simulation::run([0], run)).bytes_max
    };
    let for_each_peer = (peak_with(3) - peak_with(1)) / 2;
    assert!(for_each_peer < 20_000 * 50, "{for_each_peer} bytes");
}
