//! Values that cannot be stored.

use airside::testkit::Simulation;
use airside::{ErrorKind, Props};
use futures_util::future::join_all;
use serde_bytes::ByteBuf;
use tokio::time::sleep;

use super::cluster::*;
use super::scripted::Script;
use super::scripted::Step::{self, *};
use crate::harness::*;

fn data(size: usize) -> Vec<Step> {
    vec![Data(ByteBuf::from(vec![0; size]))]
}

#[test]
fn of_a_hundred_handlers_in_one_commit_only_the_one_whose_value_cannot_be_stored_fails() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        let plain =
            cluster.client.system().spawn("plain", Props::from_fn((), |(), _: Script| {})).unwrap();
        let cases = [
            (vec![Pad(4 << 20)], "the limit is 4194304"),
            (vec![Spoil], "could not be read back"),
            (vec![send("b", data(1 << 20))], "the limit is 1048576"),
            (vec![remind("r", secs(1), data(1 << 20))], "the limit is 1048576"),
            (vec![send(&"b".repeat(1025), [])], "an id has at most 1024 bytes"),
            (vec![remind(&"r".repeat(256), secs(1), [])], "at most 255 bytes"),
            (vec![Remind("r".into(), u64::MAX, vec![])], "at most 100 years"),
            (vec![RemindEvery("r".into(), 0, vec![])], "must not be zero"),
            (vec![Emit(1); 10_001], "at most 10000 messages"),
            (vec![StoreReply], "holds a ReplyTo"),
            (vec![send("b", [Tell(plain, vec![])])], "not an entity"),
        ];
        sim.set_store_conditions(latency(millis(100)));
        for (round, (steps, cause)) in (1..).zip(cases) {
            let asks = (0..100).map(async |number| {
                let steps = if number == 50 { steps.clone() } else { vec![] };
                cluster.ask(&(number % 10).to_string(), [vec![Push(number)], steps].concat()).await
            });
            let mut replies = join_all(asks).await;
            let error = replies.remove(50).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Failed && error.to_string().contains(cause),
                "{error}"
            );
            assert!(replies.iter().all(Result::is_ok));
            assert_eq!(cluster.numbers("0").await.len(), 9 * round);
        }
    });
}

#[test]
fn values_just_below_the_limits_and_entity_refs_are_stored() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 2).await;
        let long_id = "é".repeat(512);
        let tell_c = Tell(cluster.entities.get("c"), vec![Push(3)]);
        let large = [data((1 << 20) - 200), vec![Push(2), tell_c]].concat();
        let reminder = remind(&"r".repeat(255), secs(1), [Push(1)]);
        cluster.ask("a", [Pad((4 << 20) - 100), send(&long_id, large), reminder]).await.unwrap();
        cluster
            .ask(
                "d",
                (0..10_000)
                    .map(|number| send(&format!("d{}", number % 50), [Push(number)]))
                    .collect::<Vec<_>>(),
            )
            .await
            .unwrap();
        sleep(secs(2)).await;
        cluster.wait_until_delivered().await;
        assert_eq!(
            join_all(["a", &long_id, "c"].map(|id| cluster.numbers(id))).await,
            [[1], [2], [3]]
        );
        assert_eq!(cluster.numbers("d7").await, Vec::from_iter((7..10_000).step_by(50)));
    });
}
