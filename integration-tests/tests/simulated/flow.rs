//! Back-pressure, fairness and order on links.

use airside::testkit::{Conditions, Simulation};
use airside::{ActorRef, Config, ErrorKind, Node};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::puppet::{Do, Puppet, bytes, name, note, notes};
use crate::stage::*;

const MIB: usize = 1 << 20;

/// The most bytes that were allocated at once, and the bytes that were left, by a simulation.
fn memory_of(test: impl AsyncFnMut(Simulation)) -> (usize, i64) {
    let used = allocation_counter::measure(|| Simulation::run([0], test));
    (used.bytes_max as usize, used.bytes_current)
}

/// Offers 200 MB a second for `seconds`, and returns the numbers that were accepted.
async fn offer_too_much(
    target: &ActorRef<Do>,
    seconds: u64,
    bystander: Option<&ActorRef<Do>>,
) -> Vec<u64> {
    let mut accepted = Vec::new();
    for tick in 0..10 * seconds {
        for number in 200 * tick..200 * (tick + 1) {
            match target.tell(Do::Note(number, bytes(100_000))) {
                Ok(()) => accepted.push(number),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Full),
            }
        }
        let answering = join_all(bystander.map(|it| timeout(millis(100), name(it))));
        assert!(
            tokio::join!(biased; answering, sleep(millis(100)))
                .0
                .iter()
                .all(|it| matches!(it, Ok(Ok(_))))
        );
    }
    accepted
}

#[test]
fn a_slow_link_refuses_what_it_cannot_carry_and_loses_nothing() {
    let (peak, _) = memory_of(async |sim| {
        let (nodes, puppet) = pair(&sim).await;
        let mut changes = Changes::among(&nodes);
        sim.set_conditions(Conditions::default().with_bandwidth(1_000_000));
        let seconds = size(10, 60);
        let accepted = offer_too_much(&puppet, seconds, None).await;
        assert!(accepted.len() as u64 > 8 * seconds, "{}", accepted.len());
        assert_eq!((notes(&puppet).await, changes.so_far()), (accepted, vec![]));
    });
    assert!(peak < 32 * MIB, "{peak}");
}

#[test]
fn an_actor_that_never_reads_holds_up_no_other_on_its_node() {
    let (peak, _) = memory_of(async |sim| {
        let (nodes, stuck) = pair(&sim).await;
        let bystander = puppet(&nodes[0], &nodes[1], "bystander").await;
        stuck.tell(Do::Hang).unwrap();
        let accepted = offer_too_much(&stuck, size(10, 60), Some(&bystander)).await;
        stuck.kill().await;
        assert_eq!(nodes[1].system().dead_letter_count(), accepted.len() as u64);
    });
    assert!(peak < 32 * MIB, "{peak}");
}

#[test]
fn asks_leave_no_memory_behind_however_they_end() {
    let peak_of = |rounds: usize| {
        memory_of(async |sim| {
            let (_nodes, puppet) = pair(&sim).await;
            for _ in 0..rounds {
                let ask = |index: u64| {
                    timeout(
                        millis(1 + index % 2 * 9000),
                        puppet.ask(|to| Do::Name(millis(1), to), LONG),
                    )
                };
                assert_eq!(join_all((0..500).map(ask)).await.into_iter().flatten().count(), 250);
            }
        })
        .0
    };
    let (few, many) = (peak_of(2), peak_of(20));
    assert!(many < few + 100_000, "{few} {many}");
}

#[test]
fn messages_wait_outside_a_full_mailbox_and_none_is_dropped() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        nodes[1]
            .expose(&nodes[1].system().spawn("small", Puppet::props().with_capacity(1)).unwrap());
        let small: ActorRef<Do> = nodes[0].lookup(&at(1), "/small", LONG).await.unwrap();
        let sending = async {
            for number in 0..3000 {
                small.send(Do::Note(number, bytes(1000))).await.unwrap();
            }
        };
        tokio::join!(biased; small.ask(|reply| Do::Name(secs(60), reply), LONG), sending)
            .0
            .unwrap();
        assert_eq!(notes(&small).await, Vec::from_iter(0..3000));
    });
}

#[test]
fn a_node_that_is_cut_off_is_dialled_one_attempt_at_a_time_and_delays_no_other() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let (healthy, cut_off) =
            (puppet(&nodes[0], &nodes[1], "p").await, puppet(&nodes[0], &nodes[2], "p").await);
        sim.partition(&[at(0)], &[at(2)]);
        let (mut accepted, mut most_connections) = (0, 0);
        for number in 0..600 {
            healthy.tell(note(number)).unwrap();
            accepted += u64::from(cut_off.tell(note(number)).is_ok());
            sleep(millis(100)).await;
            most_connections = most_connections.max(sim.connections(&at(0)));
        }
        assert_eq!(notes(&healthy).await, Vec::from_iter(0..600));
        // One to the healthy node, one attempt, and the attempt before it as it closes.
        assert!(most_connections <= 3 && accepted < 400, "{most_connections} {accepted}");
        sim.heal();
        within(secs(5), "it is reached again", || cut_off.tell(note(600)).is_ok()).await;
        assert_eq!(notes(&cut_off).await, [600]);
    });
}

#[test]
fn small_asks_pass_large_messages_on_a_saturated_link() {
    Simulation::run([0], async |sim| {
        let (nodes, small) = pair(&sim).await;
        let mut changes = Changes::among(&nodes);
        sim.set_conditions(Conditions::default().with_bandwidth(12_500_000).with_delay(millis(20)));
        let mut sinks = Vec::new();
        for (from, to) in [(0, 1), (1, 0)] {
            let sink = puppet(&nodes[from], &nodes[to], "sink").await;
            sinks.push(nodes[to].system().lookup("/sink").unwrap());
            sim.spawn_on(&at(from), async move {
                while sink.send(Do::Note(0, bytes(8 * MIB))).await.is_ok() {}
            });
        }
        let (mut times, start) = (Vec::new(), Instant::now());
        while start.elapsed() < secs(size(20, 60)) {
            let asked = Instant::now();
            name(&small).await.unwrap();
            times.push(asked.elapsed());
        }
        times.sort();
        assert!(times[times.len() * 99 / 100] < millis(250), "{times:?}");
        assert_eq!(changes.so_far(), []);
        for sink in &sinks {
            let carried = notes(sink).await.len() * 8 * MIB;
            assert!(carried as f64 > 0.6 * 12.5e6 * start.elapsed().as_secs_f64(), "{carried}");
        }
    });
}

#[test]
fn two_strangers_that_dial_each_other_at_once_keep_one_connection_and_lose_nothing() {
    Simulation::run(0..size(20, 200), async |sim| {
        sim.set_conditions(
            Conditions::default().with_jitter(millis(sim.seed() % 20)).with_loss(0.02),
        );
        let mut nodes: Vec<Node> = Vec::new();
        for index in 0..2 {
            nodes.push(sim.start(&at(index), builder(Config::default())).await.unwrap());
            nodes[index].expose(&nodes[index].system().spawn("p", Puppet::props()).unwrap());
        }
        let exchange = async |from: usize| {
            let target: ActorRef<Do> = nodes[from].lookup(&at(1 - from), "/p", LONG).await.unwrap();
            (0..1000).for_each(|number| target.tell(note(number)).unwrap());
            assert!(timeout(secs(30), target.terminated()).await.is_err());
            assert_eq!(notes(&target).await, Vec::from_iter(0..1000));
            assert_eq!(
                (sim.connections(&at(from)), nodes[from].system().dead_letter_count()),
                (1, 0)
            );
        };
        tokio::join!(biased; exchange(0), exchange(1));
    });
}

#[test]
fn messages_that_were_queued_on_both_sides_before_any_connection_arrive_in_order() {
    Simulation::run(0..size(10, 100), async |sim| {
        sim.partition(&[at(1)], &[at(2)]);
        let nodes = [start(&sim, 0).await, start(&sim, 1).await, start(&sim, 2).await];
        let ends =
            [puppet(&nodes[0], &nodes[1], "p").await, puppet(&nodes[0], &nodes[2], "p").await];
        for number in 0..1000 {
            (0..2).for_each(|it| {
                ends[it].tell(Do::Pass(ends[1 - it].clone(), Box::new(note(number)))).unwrap()
            });
        }
        sleep(millis(100 * sim.seed() % 3000)).await;
        sim.heal();
        sleep(secs(10)).await;
        for end in &ends {
            assert_eq!(notes(end).await, Vec::from_iter(0..1000));
        }
        within(secs(30), "one connection remains", || {
            [1, 2].map(|it| sim.connections(&at(it))) == [2, 2]
        })
        .await;
    });
}

#[test]
fn a_receiver_that_stalls_for_five_seconds_gets_everything() {
    Simulation::run([0], async |sim| {
        let (_nodes, puppet) = pair(&sim).await;
        let count = size(100_000, 1_000_000);
        let sending = async {
            for number in 0..count {
                puppet.send(note(number)).await.unwrap();
            }
        };
        let stalling = async {
            sleep(millis(10)).await;
            sim.pause(&at(1));
            sleep(secs(5)).await;
            sim.resume(&at(1));
        };
        // A reconnect would fail this ask.
        let held = timeout(secs(60), puppet.ask(Do::Hold, LONG));
        assert!(tokio::join!(biased; held, sending, stalling).0.is_err());
        assert!(notes(&puppet).await.into_iter().eq(0..count));
    });
}

#[test]
fn many_nodes_send_much_to_one_over_a_lossy_path_with_a_small_mtu() {
    Simulation::run([0], async |sim| {
        sim.set_conditions(Conditions::default().with_loss(0.02).with_max_datagram(1280));
        let (senders, each) = size((8, 2), (20, 20));
        let nodes = cluster(&sim, senders + 1).await;
        let mut changes = Changes::among(&nodes);
        let sink = puppet(&nodes[0], &nodes[0], "sink").await;
        let send = async |node: &Node| {
            let sink: ActorRef<Do> = node.lookup(&at(0), "/sink", LONG).await.unwrap();
            for _ in 0..each {
                sink.send(Do::Note(0, bytes(MIB))).await.unwrap();
            }
            name(&sink).await.unwrap();
        };
        join_all(nodes[1..].iter().map(send)).await;
        assert_eq!((notes(&sink).await.len(), changes.so_far()), (senders * each, vec![]));
    });
}

#[test]
fn leaving_keeps_its_deadline_names_what_it_aborted_and_frees_the_port() {
    Simulation::run([0], async |sim| {
        let (nodes, remote) = pair(&sim).await;
        nodes[0].system().spawn("wedged", Puppet::props()).unwrap().tell(Do::Hang).unwrap();
        sim.partition(&[at(0)], &[at(1)]);
        while remote.tell(Do::Note(0, bytes(100_000))).is_ok() {}
        let began = Instant::now();
        assert_eq!(nodes[0].leave_within(secs(3)).await.unwrap_err().aborted(), ["/wedged"]);
        assert!(began.elapsed() <= secs(3), "{:?}", began.elapsed());
        assert_eq!(start(&sim, 0).await.address(), at(0));
    });
}

#[test]
fn a_node_that_leaves_handles_what_waits_outside_a_full_mailbox() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        nodes[1]
            .expose(&nodes[1].system().spawn("small", Puppet::props().with_capacity(1)).unwrap());
        let small: ActorRef<Do> = nodes[0].lookup(&at(1), "/small", LONG).await.unwrap();
        let asks = join_all((0..20).map(|_| small.ask(|reply| Do::Name(millis(100), reply), LONG)));
        assert!(tokio::join!(biased; asks, nodes[1].leave()).0.iter().all(Result::is_ok));
    });
}

#[test]
fn tells_of_many_shapes_and_sizes_in_a_row_arrive_as_they_were_sent() {
    Simulation::run([0], async |sim| {
        let (nodes, puppet) = pair(&sim).await;
        let mut random = fastrand::Rng::with_seed(0);
        for number in 0..5000 {
            let note = Do::Note(
                number,
                bytes(if random.u8(..) == 0 { 20_000 } else { random.usize(..300) }),
            );
            puppet.send(note).await.unwrap();
            if random.u8(..4) == 0 {
                puppet.send(Do::Watch(Vec::new())).await.unwrap();
            }
        }
        assert!(notes(&puppet).await.into_iter().eq(0..5000));
        assert_eq!(nodes[1].system().dead_letter_count(), 0);
    });
}

#[test]
fn traffic_resumes_within_half_a_second_of_a_cut_that_fills_the_congestion_window() {
    Simulation::run(0..8, async |sim| {
        let (nodes, flooded) = pair(&sim).await;
        let bystander = puppet(&nodes[0], &nodes[1], "bystander").await;
        match sim.seed() % 2 {
            0 => sim.partition(&[at(0)], &[at(1)]),
            _ => sim.cut(&at(1), &at(0)),
        }
        flooded.tell(Do::Note(0, bytes(30_000))).unwrap();
        sleep(millis(1000 + 600 * sim.seed())).await;
        sim.heal();
        timeout(millis(500), name(&bystander)).await.unwrap().unwrap();
    });
}
