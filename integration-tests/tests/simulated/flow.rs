//! Back-pressure, fairness and order on links.

use airside::testkit::{Conditions, Simulation};
use airside::{ActorRef, Config, ErrorKind, Node};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::harness::*;
use crate::scripted_actor::{Command, ScriptedActor, bytes, identify, record, recorded};

const MIB: usize = 1 << 20;

/// Runs `test` in a simulation, and returns the most bytes that were allocated at once.
fn peak_memory(test: impl AsyncFnMut(Simulation)) -> usize {
    allocation_counter::measure(|| Simulation::run([0], test)).bytes_max as usize
}

/// Tells `target` 200 MB a second for `seconds`, and returns the numbers of the accepted messages.
/// Meanwhile `other_actor`, if there is one, must answer each ask within 100 ms.
async fn flood(
    target: &ActorRef<Command>,
    seconds: u64,
    other_actor: Option<&ActorRef<Command>>,
) -> Vec<u64> {
    let mut accepted = Vec::new();
    for tick in 0..10 * seconds {
        for number in 200 * tick..200 * (tick + 1) {
            match target.tell(Command::Record(number, bytes(100_000))) {
                Ok(()) => accepted.push(number),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Full),
            }
        }
        let answering = async {
            if let Some(actor) = other_actor {
                timeout(millis(100), identify(actor)).await.unwrap().unwrap();
            }
        };
        tokio::join!(biased; answering, sleep(millis(100)));
    }
    accepted
}

#[test]
fn a_slow_link_refuses_what_it_cannot_carry_and_loses_nothing() {
    let peak = peak_memory(async |sim| {
        let (nodes, actor) = two_nodes(&sim).await;
        let mut changes = MemberChanges::subscribe(&nodes);
        sim.set_conditions(Conditions::default().with_bandwidth(1_000_000));
        let seconds = test_size(10, 60);
        let accepted = flood(&actor, seconds, None).await;
        assert!(accepted.len() as u64 > 8 * seconds, "{}", accepted.len());
        assert_eq!(recorded(&actor).await, accepted);
        assert_eq!(changes.take(), []);
    });
    assert!(peak < 32 * MIB, "{peak}");
}

#[test]
fn an_actor_that_never_reads_delays_no_other_actor_on_its_node() {
    let peak = peak_memory(async |sim| {
        let (nodes, stuck) = two_nodes(&sim).await;
        let other_actor = spawn_scripted(&nodes[0], &nodes[1], "bystander").await;
        stuck.tell(Command::Hang).unwrap();
        let accepted = flood(&stuck, test_size(10, 60), Some(&other_actor)).await;
        stuck.kill().await;
        assert_eq!(nodes[1].system().dead_letter_count(), accepted.len() as u64);
    });
    assert!(peak < 32 * MIB, "{peak}");
}

#[test]
fn asks_leave_no_memory_behind_however_they_end() {
    let peak_of = |rounds: usize| {
        peak_memory(async |sim| {
            let (_nodes, actor) = two_nodes(&sim).await;
            for _ in 0..rounds {
                let ask = |index: u64| {
                    // Every second ask is cancelled before its reply can arrive.
                    let time_limit = millis(1 + index % 2 * 9000);
                    timeout(time_limit, actor.ask(|to| Command::Identify(millis(1), to), LONG))
                };
                assert_eq!(join_all((0..500).map(ask)).await.into_iter().flatten().count(), 250);
            }
        })
    };
    let few = peak_of(2);
    let many = peak_of(20);
    assert!(many < few + 100_000, "{few} {many}");
}

#[test]
fn messages_wait_outside_a_full_mailbox_and_none_is_dropped() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let props = ScriptedActor::props().with_capacity(1);
        nodes[1].expose(&nodes[1].system().spawn("small", props).unwrap());
        let small: ActorRef<Command> = nodes[0].lookup(&addr(1), "/small", LONG).await.unwrap();
        let sending = async {
            for number in 0..3000 {
                small.send(Command::Record(number, bytes(1000))).await.unwrap();
            }
        };
        let slow_ask = small.ask(|reply| Command::Identify(secs(60), reply), LONG);
        let (answer, ()) = tokio::join!(biased; slow_ask, sending);
        answer.unwrap();
        assert_eq!(recorded(&small).await, Vec::from_iter(0..3000));
    });
}

#[test]
fn a_partitioned_node_is_dialled_one_attempt_at_a_time_and_delays_no_other_node() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let healthy = spawn_scripted(&nodes[0], &nodes[1], "p").await;
        let cut_off = spawn_scripted(&nodes[0], &nodes[2], "p").await;
        sim.partition(&[addr(0)], &[addr(2)]);
        let mut accepted = 0;
        let mut most_connections = 0;
        for number in 0..600 {
            healthy.tell(record(number)).unwrap();
            accepted += u64::from(cut_off.tell(record(number)).is_ok());
            sleep(millis(100)).await;
            most_connections = most_connections.max(sim.connections(&addr(0)));
        }
        assert_eq!(recorded(&healthy).await, Vec::from_iter(0..600));
        // The three connections are the one to the healthy node, the current attempt, and the
        // previous attempt while it closes.
        assert!(most_connections <= 3, "{most_connections} {accepted}");
        assert!(accepted < 400, "{most_connections} {accepted}");
        sim.heal();
        within(secs(5), "the node is reachable again", || cut_off.tell(record(600)).is_ok()).await;
        assert_eq!(recorded(&cut_off).await, [600]);
    });
}

#[test]
fn small_asks_overtake_large_messages_on_a_saturated_link() {
    Simulation::run([0], async |sim| {
        let (nodes, small) = two_nodes(&sim).await;
        let mut changes = MemberChanges::subscribe(&nodes);
        sim.set_conditions(Conditions::default().with_bandwidth(12_500_000).with_delay(millis(20)));
        let mut sinks = Vec::new();
        for (from, to) in [(0, 1), (1, 0)] {
            let sink = spawn_scripted(&nodes[from], &nodes[to], "sink").await;
            sinks.push(nodes[to].system().lookup("/sink").unwrap());
            sim.spawn_on(&addr(from), async move {
                while sink.send(Command::Record(0, bytes(8 * MIB))).await.is_ok() {}
            });
        }
        let mut times = Vec::new();
        let start = Instant::now();
        while start.elapsed() < secs(test_size(20, 60)) {
            let asked = Instant::now();
            identify(&small).await.unwrap();
            times.push(asked.elapsed());
        }
        times.sort();
        assert!(times[times.len() * 99 / 100] < millis(250), "{times:?}");
        assert_eq!(changes.take(), []);
        for sink in &sinks {
            let carried = recorded(sink).await.len() * 8 * MIB;
            assert!(carried as f64 > 0.6 * 12.5e6 * start.elapsed().as_secs_f64(), "{carried}");
        }
    });
}

#[test]
fn two_nodes_that_dial_each_other_at_once_keep_one_connection_and_lose_nothing() {
    Simulation::run(0..test_size(20, 200), async |sim| {
        sim.set_conditions(
            Conditions::default().with_jitter(millis(sim.seed() % 20)).with_loss(0.02),
        );
        let mut nodes: Vec<Node> = Vec::new();
        for index in 0..2 {
            nodes.push(sim.start(&addr(index), builder(Config::default())).await.unwrap());
            nodes[index].expose(&nodes[index].system().spawn("p", ScriptedActor::props()).unwrap());
        }
        let exchange = async |from: usize| {
            let target: ActorRef<Command> =
                nodes[from].lookup(&addr(1 - from), "/p", LONG).await.unwrap();
            for number in 0..1000 {
                target.tell(record(number)).unwrap();
            }
            assert!(timeout(secs(30), target.terminated()).await.is_err());
            assert_eq!(recorded(&target).await, Vec::from_iter(0..1000));
            assert_eq!(sim.connections(&addr(from)), 1);
            assert_eq!(nodes[from].system().dead_letter_count(), 0);
        };
        tokio::join!(biased; exchange(0), exchange(1));
    });
}

#[test]
fn messages_that_were_queued_on_both_sides_before_any_connection_arrive_in_order() {
    Simulation::run(0..test_size(10, 100), async |sim| {
        sim.partition(&[addr(1)], &[addr(2)]);
        let nodes = [start(&sim, 0).await, start(&sim, 1).await, start(&sim, 2).await];
        let ends = [
            spawn_scripted(&nodes[0], &nodes[1], "p").await,
            spawn_scripted(&nodes[0], &nodes[2], "p").await,
        ];
        for number in 0..1000 {
            for (from, to) in [(0, 1), (1, 0)] {
                let forward = Command::Forward(ends[to].clone(), Box::new(record(number)));
                ends[from].tell(forward).unwrap();
            }
        }
        sleep(millis(100 * sim.seed() % 3000)).await;
        sim.heal();
        sleep(secs(10)).await;
        for end in &ends {
            assert_eq!(recorded(end).await, Vec::from_iter(0..1000));
        }
        let has_no_duplicates = || [1, 2].map(|index| sim.connections(&addr(index))) == [2, 2];
        within(secs(30), "one connection to each peer remains", has_no_duplicates).await;
    });
}

#[test]
fn a_receiver_that_stalls_for_five_seconds_gets_everything() {
    Simulation::run([0], async |sim| {
        let (_nodes, actor) = two_nodes(&sim).await;
        let count = test_size(100_000, 1_000_000);
        let sending = async {
            for number in 0..count {
                actor.send(record(number)).await.unwrap();
            }
        };
        let stalling = async {
            sleep(millis(10)).await;
            sim.pause(&addr(1));
            sleep(secs(5)).await;
            sim.resume(&addr(1));
        };
        // A reconnect would fail this ask.
        let held = timeout(secs(60), actor.ask(Command::HoldReply, LONG));
        let (held, (), ()) = tokio::join!(biased; held, sending, stalling);
        assert!(held.is_err());
        assert!(recorded(&actor).await.into_iter().eq(0..count));
    });
}

#[test]
fn large_messages_from_many_nodes_all_arrive_over_a_lossy_path_with_a_small_mtu() {
    Simulation::run([0], async |sim| {
        sim.set_conditions(Conditions::default().with_loss(0.02).with_max_datagram(1280));
        let (senders, each) = test_size((8, 2), (20, 20));
        let nodes = cluster(&sim, senders + 1).await;
        let mut changes = MemberChanges::subscribe(&nodes);
        let sink = spawn_scripted(&nodes[0], &nodes[0], "sink").await;
        let send = async |node: &Node| {
            let sink: ActorRef<Command> = node.lookup(&addr(0), "/sink", LONG).await.unwrap();
            for _ in 0..each {
                sink.send(Command::Record(0, bytes(MIB))).await.unwrap();
            }
            identify(&sink).await.unwrap();
        };
        join_all(nodes[1..].iter().map(send)).await;
        assert_eq!(recorded(&sink).await.len(), senders * each);
        assert_eq!(changes.take(), []);
    });
}

#[test]
fn leaving_keeps_its_deadline_names_what_it_aborted_and_frees_the_port() {
    Simulation::run([0], async |sim| {
        let (nodes, remote) = two_nodes(&sim).await;
        nodes[0]
            .system()
            .spawn("wedged", ScriptedActor::props())
            .unwrap()
            .tell(Command::Hang)
            .unwrap();
        sim.partition(&[addr(0)], &[addr(1)]);
        while remote.tell(Command::Record(0, bytes(100_000))).is_ok() {}
        let began = Instant::now();
        assert_eq!(nodes[0].leave_within(secs(3)).await.unwrap_err().aborted(), ["/wedged"]);
        assert!(began.elapsed() <= secs(3), "{:?}", began.elapsed());
        assert_eq!(start(&sim, 0).await.address(), addr(0));
    });
}

#[test]
fn a_node_that_leaves_handles_the_messages_that_wait_outside_a_full_mailbox() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let props = ScriptedActor::props().with_capacity(1);
        nodes[1].expose(&nodes[1].system().spawn("small", props).unwrap());
        let small: ActorRef<Command> = nodes[0].lookup(&addr(1), "/small", LONG).await.unwrap();
        let asks = join_all(
            (0..20).map(|_| small.ask(|reply| Command::Identify(millis(100), reply), LONG)),
        );
        let (outcomes, _) = tokio::join!(biased; asks, nodes[1].leave());
        assert!(outcomes.iter().all(Result::is_ok));
    });
}

#[test]
fn consecutive_tells_of_mixed_variants_and_sizes_arrive_in_order() {
    Simulation::run([0], async |sim| {
        let (nodes, actor) = two_nodes(&sim).await;
        let mut random = fastrand::Rng::with_seed(0);
        for number in 0..5000 {
            let size = if random.u8(..) == 0 { 20_000 } else { random.usize(..300) };
            actor.send(Command::Record(number, bytes(size))).await.unwrap();
            if random.u8(..4) == 0 {
                actor.send(Command::Watch(Vec::new())).await.unwrap();
            }
        }
        assert!(recorded(&actor).await.into_iter().eq(0..5000));
        assert_eq!(nodes[1].system().dead_letter_count(), 0);
    });
}

#[test]
fn traffic_resumes_within_half_a_second_of_a_partition_that_fills_the_congestion_window() {
    Simulation::run(0..8, async |sim| {
        let (nodes, flooded) = two_nodes(&sim).await;
        let other_actor = spawn_scripted(&nodes[0], &nodes[1], "bystander").await;
        if sim.seed() % 2 == 0 {
            sim.partition(&[addr(0)], &[addr(1)]);
        } else {
            sim.cut(&addr(1), &addr(0));
        }
        flooded.tell(Command::Record(0, bytes(30_000))).unwrap();
        sleep(millis(1000 + 600 * sim.seed())).await;
        sim.heal();
        timeout(millis(500), identify(&other_actor)).await.unwrap().unwrap();
    });
}
