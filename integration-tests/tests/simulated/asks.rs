//! Every ask across nodes ends, soon and with its reason.

use airside::testkit::Simulation;
use airside::{ActorRef, AskError, ErrorKind, Router};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::puppet::{Do, Puppet, bytes, name, note};
use crate::stage::*;

fn why<T>(outcome: Result<T, AskError>) -> (ErrorKind, bool) {
    let error = outcome.err().expect("the ask should fail");
    (error.kind(), error.maybe_delivered())
}

#[test]
fn asks_to_a_killed_node_fail_by_its_removal_and_later_ones_at_once() {
    Simulation::run(0..3, async |sim| {
        let (nodes, puppet) = pair(&sim).await;
        let asks = join_all((0..500).map(|_| puppet.ask(Do::Hold, LONG)));
        let killing = async {
            sleep(secs(1)).await;
            sim.kill(&at(1));
            within(secs(10), "it is removed", || nodes[0].members().len() == 1).await;
            Instant::now()
        };
        let (outcomes, removed) = tokio::join!(biased; asks, killing);
        assert!(outcomes.into_iter().all(|outcome| why(outcome) == (ErrorKind::Unreachable, true)));
        assert_eq!(why(name(&puppet).await), (ErrorKind::Unreachable, false));
        assert_eq!(puppet.tell(note(0)).unwrap_err().kind(), ErrorKind::Unreachable);
        assert_eq!(Instant::now(), removed);
    });
}

#[test]
fn a_short_cut_fails_no_ask() {
    Simulation::run(0..3, async |sim| {
        let (nodes, puppet) = pair(&sim).await;
        let mut changes = Changes::among(&nodes);
        let asks = join_all((0..500).map(|_| puppet.ask(|reply| Do::Name(millis(2), reply), LONG)));
        let cutting = async {
            sleep(millis(100)).await;
            interrupt(&sim, secs(1)).await;
        };
        assert!(tokio::join!(biased; asks, cutting).0.iter().all(Result::is_ok));
        assert_eq!(changes.so_far(), []);
    });
}

#[test]
fn only_the_callers_whose_request_or_reply_is_too_large_fail() {
    for limits in [["64KiB", "64KiB"], ["64KiB", "1MiB"], ["1MiB", "64KiB"]] {
        Simulation::run([0], async |sim| {
            let node = |index: usize| {
                builder(config().with("airside.remote.max-message-size", limits[index]))
            };
            let (client, host) = (
                sim.start(&at(0), node(0)).await.unwrap(),
                sim.start(&at(1), node(1)).await.unwrap(),
            );
            let puppet = puppet(&client, &host, "puppet").await;
            let sizes = [(10, 10), (100_000, 10), (60_000, 60_000), (10, 100_000), (10, 10)];
            let ask =
                |(request, reply)| puppet.ask(move |to| Do::Grow(bytes(request), reply, to), LONG);
            let outcomes = join_all(sizes.map(ask)).await;
            for (index, maybe_delivered) in [(1, false), (3, true)] {
                assert_eq!(why(outcomes[index].clone()), (ErrorKind::TooLarge, maybe_delivered));
                let text = outcomes[index].clone().unwrap_err().to_string();
                assert!(text.contains(": 1000") && text.contains("65536"), "{text}");
            }
            assert_eq!([0, 2, 4].map(|it| outcomes[it].as_ref().unwrap().len()), [10, 60_000, 10]);
        });
    }
}

#[test]
fn a_remote_failure_has_the_same_reason_as_a_local_one() {
    Simulation::run([0], async |sim| {
        let (nodes, remote) = pair(&sim).await;
        for puppet in [nodes[0].system().spawn("local", Puppet::props()).unwrap(), remote] {
            let failed = puppet.ask(Do::Fail, LONG).await;
            assert!(failed.as_ref().unwrap_err().to_string().contains("as told"));
            assert_eq!(why(failed), (ErrorKind::Failed, true));
            assert_eq!(why(puppet.ask(Do::Hold, secs(1)).await), (ErrorKind::Timeout, true));
            puppet.tell(Do::Hang).unwrap();
            let killing = async {
                sleep(secs(1)).await;
                puppet.kill().await;
            };
            assert_eq!(
                why(tokio::join!(biased; name(&puppet), killing).0),
                (ErrorKind::Stopped, false)
            );
            assert_eq!(why(name(&puppet).await), (ErrorKind::Stopped, false));
        }
    });
}

#[test]
fn a_reply_can_be_passed_to_a_third_node_which_sees_when_it_is_closed() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let (second, third) =
            (puppet(&nodes[0], &nodes[1], "p").await, puppet(&nodes[0], &nodes[2], "p").await);
        let pass = |message| Do::Pass(third.clone(), Box::new(message));
        let answer = second.ask(|reply| pass(Do::Name(millis(0), reply)), LONG).await;
        assert_eq!(answer.unwrap(), format!("{}/p", at(2)));
        assert_eq!(
            why(second.ask(|reply| pass(Do::Fail(reply)), LONG).await),
            (ErrorKind::Failed, true)
        );

        let waiting = || third.ask(Do::Waiting, LONG);
        let peek = async {
            sleep(millis(500)).await;
            waiting().await.unwrap()
        };
        let dropped = timeout(secs(1), second.ask(|reply| pass(Do::Hold(reply)), LONG));
        assert_eq!(tokio::join!(biased; dropped, peek).1, 1);
        sleep(millis(10)).await;
        assert_eq!(waiting().await.unwrap(), 0);
    });
}

#[test]
fn the_losers_of_a_scatter_gather_are_told_on_their_own_nodes() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let pool: ActorRef<Do> =
            nodes[0].spawn_kind("pool", "puppet", Router::scatter_gather(3, LONG)).unwrap();
        pool.routees_ready(3, LONG).await.unwrap();
        let routees = pool.routees();
        let waiting = async || {
            Vec::from_iter(
                join_all(routees.iter().map(|it| it.ask(Do::Waiting, LONG)))
                    .await
                    .into_iter()
                    .flatten(),
            )
        };
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let request = |reply: airside::ReplyTo<String>| {
            sender.send(reply.clone()).unwrap();
            Do::Hold(reply)
        };
        let winning = async {
            sleep(secs(1)).await;
            assert_eq!(waiting().await, [1, 1, 1]);
            receiver.await.unwrap().send("won".into());
        };
        assert_eq!(tokio::join!(biased; pool.ask(request, LONG), winning).0.unwrap(), "won");
        sleep(millis(10)).await;
        assert_eq!(waiting().await, [0, 0, 0]);
    });
}

#[test]
fn only_exposed_actors_of_the_right_type_are_found() {
    Simulation::run([0], async |sim| {
        let (nodes, _) = pair(&sim).await;
        nodes[1].system().spawn("hidden", Puppet::props()).unwrap();
        let lookup =
            async |address: &str, path| why(nodes[0].lookup::<Do>(address, path, secs(5)).await).0;
        assert_eq!(lookup(&at(1), "/hidden").await, ErrorKind::NotFound);
        assert_eq!(lookup(&at(1), "/$puppet").await, ErrorKind::NotFound);
        assert_eq!(lookup(&at(7), "/puppet").await, ErrorKind::Unreachable);
        let mistyped = nodes[0].lookup::<String>(&at(1), "/puppet", LONG).await.unwrap_err();
        assert!(mistyped.to_string().contains("\"test.do\", not \"String\""), "{mistyped}");
        let own = nodes[1].lookup::<Do>(&at(1), "/puppet", LONG).await.ok();
        assert_eq!(own, nodes[1].system().lookup("/puppet"));
    });
}

#[test]
fn rounds_of_asks_of_which_half_are_cancelled_leave_nothing_behind() {
    Simulation::run([0], async |sim| {
        let (nodes, parent) = pair(&sim).await;
        let puppets = parent.ask(|reply| Do::Spawn(size(100, 1000), reply), LONG).await.unwrap();
        let ask = |index: usize| {
            let puppet = puppets[index / 10].clone();
            let patience = if index.is_multiple_of(2) { LONG } else { millis(20) };
            tokio::spawn(async move {
                timeout(patience, puppet.ask(|to| Do::Name(millis(50), to), LONG)).await
            })
        };
        let mut times = Vec::new();
        for _ in 0..20 {
            let start = Instant::now();
            let outcomes = join_all((0..10 * puppets.len()).map(ask)).await;
            assert_eq!(
                outcomes.iter().filter(|it| matches!(it, Ok(Ok(Ok(_))))).count(),
                5 * puppets.len()
            );
            times.push(start.elapsed());
            sleep(secs(1)).await;
        }
        assert!(times[19] <= times[0] + millis(10), "{times:?}");
        assert_eq!(nodes[1].system().dead_letter_count(), 0);
        let before = sim.exports(&at(1));
        parent.stop().await;
        assert_eq!(sim.exports(&at(1)), before - puppets.len() - 1);
    });
}
