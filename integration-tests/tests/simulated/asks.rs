//! Every ask across nodes ends promptly, and a failed ask reports why it failed.

use airside::testkit::Simulation;
use airside::{ActorRef, AskError, ErrorKind, Router};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::harness::*;
use crate::scripted_actor::{Command, ScriptedActor, bytes, identify, record};

/// Returns the error kind of a failed ask, and whether the message may have been delivered.
fn failure_of<T>(outcome: Result<T, AskError>) -> (ErrorKind, bool) {
    let error = outcome.err().expect("the ask should fail");
    (error.kind(), error.maybe_delivered())
}

#[test]
fn pending_asks_to_a_killed_node_fail_by_the_time_it_is_removed_and_later_asks_fail_at_once() {
    Simulation::run(0..3, async |sim| {
        let (nodes, actor) = two_nodes(&sim).await;
        let asks = join_all((0..500).map(|_| actor.ask(Command::HoldReply, LONG)));
        let killing = async {
            sleep(secs(1)).await;
            sim.kill(&addr(1));
            within(secs(10), "the killed node is removed", || nodes[0].members().len() == 1).await;
            Instant::now()
        };
        let (outcomes, removed) = tokio::join!(biased; asks, killing);
        assert!(
            outcomes
                .into_iter()
                .all(|outcome| failure_of(outcome) == (ErrorKind::Unreachable, true))
        );
        assert_eq!(failure_of(identify(&actor).await), (ErrorKind::Unreachable, false));
        assert_eq!(actor.tell(record(0)).unwrap_err().kind(), ErrorKind::Unreachable);
        assert_eq!(Instant::now(), removed);
    });
}

#[test]
fn a_short_partition_fails_no_ask() {
    Simulation::run(0..3, async |sim| {
        let (nodes, actor) = two_nodes(&sim).await;
        let mut changes = MemberChanges::subscribe(&nodes);
        let asks = join_all(
            (0..500).map(|_| actor.ask(|reply| Command::Identify(millis(2), reply), LONG)),
        );
        let cutting = async {
            sleep(millis(100)).await;
            partition_for(&sim, secs(1)).await;
        };
        let (outcomes, ()) = tokio::join!(biased; asks, cutting);
        assert!(outcomes.iter().all(Result::is_ok));
        assert_eq!(changes.take(), []);
    });
}

#[test]
fn only_the_callers_whose_request_or_reply_is_too_large_fail() {
    for limits in [["64KiB", "64KiB"], ["64KiB", "1MiB"], ["1MiB", "64KiB"]] {
        Simulation::run([0], async |sim| {
            let node = |index: usize| {
                builder(config().with("airside.remote.max-message-size", limits[index]))
            };
            let client = sim.start(&addr(0), node(0)).await.unwrap();
            let host = sim.start(&addr(1), node(1)).await.unwrap();
            let actor = spawn_scripted(&client, &host, "puppet").await;
            let sizes = [(10, 10), (100_000, 10), (60_000, 60_000), (10, 100_000), (10, 10)];
            let ask = |(request, reply)| {
                actor.ask(move |to| Command::ReplyWithBytes(bytes(request), reply, to), LONG)
            };
            let outcomes = join_all(sizes.map(ask)).await;
            for (index, maybe_delivered) in [(1, false), (3, true)] {
                assert_eq!(
                    failure_of(outcomes[index].clone()),
                    (ErrorKind::TooLarge, maybe_delivered)
                );
                let text = outcomes[index].clone().unwrap_err().to_string();
                assert!(text.contains(": 1000"), "{text}");
                assert!(text.contains("65536"), "{text}");
            }
            assert_eq!(
                [0, 2, 4].map(|index| outcomes[index].as_ref().unwrap().len()),
                [10, 60_000, 10]
            );
        });
    }
}

#[test]
fn a_remote_failure_has_the_same_reason_as_a_local_one() {
    Simulation::run([0], async |sim| {
        let (nodes, remote) = two_nodes(&sim).await;
        for actor in [nodes[0].system().spawn("local", ScriptedActor::props()).unwrap(), remote] {
            let failed = actor.ask(Command::Fail, LONG).await;
            assert!(failed.as_ref().unwrap_err().to_string().contains("as told"));
            assert_eq!(failure_of(failed), (ErrorKind::Failed, true));
            assert_eq!(
                failure_of(actor.ask(Command::HoldReply, secs(1)).await),
                (ErrorKind::Timeout, true)
            );
            actor.tell(Command::Hang).unwrap();
            let killing = async {
                sleep(secs(1)).await;
                actor.kill().await;
            };
            let (queued, ()) = tokio::join!(biased; identify(&actor), killing);
            assert_eq!(failure_of(queued), (ErrorKind::Stopped, false));
            assert_eq!(failure_of(identify(&actor).await), (ErrorKind::Stopped, false));
        }
    });
}

#[test]
fn a_reply_handle_can_be_forwarded_to_a_third_node_which_sees_when_the_asker_gives_up() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let second = spawn_scripted(&nodes[0], &nodes[1], "p").await;
        let third = spawn_scripted(&nodes[0], &nodes[2], "p").await;
        let pass = |message| Command::Forward(third.clone(), Box::new(message));
        let answer = second.ask(|reply| pass(Command::Identify(millis(0), reply)), LONG).await;
        assert_eq!(answer.unwrap(), format!("{}/p", addr(2)));
        assert_eq!(
            failure_of(second.ask(|reply| pass(Command::Fail(reply)), LONG).await),
            (ErrorKind::Failed, true)
        );

        let waiting = || third.ask(Command::CountWaiting, LONG);
        let peek = async {
            sleep(millis(500)).await;
            waiting().await.unwrap()
        };
        let dropped = timeout(secs(1), second.ask(|reply| pass(Command::HoldReply(reply)), LONG));
        let (_, waiting_before_timeout) = tokio::join!(biased; dropped, peek);
        assert_eq!(waiting_before_timeout, 1);
        sleep(millis(10)).await;
        assert_eq!(waiting().await.unwrap(), 0);
    });
}

#[test]
fn the_first_scatter_gather_reply_closes_the_reply_handles_on_the_other_nodes() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let pool: ActorRef<Command> =
            nodes[0].spawn_kind("pool", "puppet", Router::scatter_gather(3, LONG)).unwrap();
        pool.routees_ready(3, LONG).await.unwrap();
        let routees = pool.routees();
        let waiting = async || {
            let asks = routees.iter().map(|routee| routee.ask(Command::CountWaiting, LONG));
            join_all(asks).await.into_iter().flatten().collect::<Vec<_>>()
        };
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let request = |reply: airside::ReplyTo<String>| {
            sender.send(reply.clone()).unwrap();
            Command::HoldReply(reply)
        };
        let winning = async {
            sleep(secs(1)).await;
            assert_eq!(waiting().await, [1, 1, 1]);
            receiver.await.unwrap().send("won".into());
        };
        let (answer, ()) = tokio::join!(biased; pool.ask(request, LONG), winning);
        assert_eq!(answer.unwrap(), "won");
        sleep(millis(10)).await;
        assert_eq!(waiting().await, [0, 0, 0]);
    });
}

#[test]
fn only_exposed_actors_of_the_right_type_are_found() {
    Simulation::run([0], async |sim| {
        let (nodes, _) = two_nodes(&sim).await;
        nodes[1].system().spawn("hidden", ScriptedActor::props()).unwrap();
        let lookup = async |address: &str, path| {
            failure_of(nodes[0].lookup::<Command>(address, path, secs(5)).await).0
        };
        assert_eq!(lookup(&addr(1), "/hidden").await, ErrorKind::NotFound);
        assert_eq!(lookup(&addr(1), "/$puppet").await, ErrorKind::NotFound);
        assert_eq!(lookup(&addr(7), "/puppet").await, ErrorKind::Unreachable);
        let mistyped = nodes[0].lookup::<String>(&addr(1), "/puppet", LONG).await.unwrap_err();
        assert!(mistyped.to_string().contains("\"test.do\", not \"String\""), "{mistyped}");
        let own = nodes[1].lookup::<Command>(&addr(1), "/puppet", LONG).await.ok();
        assert_eq!(own, nodes[1].system().lookup("/puppet"));
    });
}

#[test]
fn cancelled_asks_cause_no_slowdown_dead_letters_or_leaked_exports() {
    Simulation::run([0], async |sim| {
        let (nodes, parent) = two_nodes(&sim).await;
        let actors =
            parent.ask(|reply| Command::Spawn(test_size(100, 1000), reply), LONG).await.unwrap();
        let ask = |index: usize| {
            let actor = actors[index / 10].clone();
            let time_limit = if index.is_multiple_of(2) { LONG } else { millis(20) };
            tokio::spawn(async move {
                timeout(time_limit, actor.ask(|to| Command::Identify(millis(50), to), LONG)).await
            })
        };
        let mut times = Vec::new();
        for _ in 0..20 {
            let start = Instant::now();
            let outcomes = join_all((0..10 * actors.len()).map(ask)).await;
            let answered =
                outcomes.iter().filter(|outcome| matches!(outcome, Ok(Ok(Ok(_))))).count();
            assert_eq!(answered, 5 * actors.len());
            times.push(start.elapsed());
            sleep(secs(1)).await;
        }
        assert!(times[19] <= times[0] + millis(10), "{times:?}");
        assert_eq!(nodes[1].system().dead_letter_count(), 0);
        let before = sim.exports(&addr(1));
        parent.stop().await;
        assert_eq!(sim.exports(&addr(1)), before - actors.len() - 1);
    });
}
