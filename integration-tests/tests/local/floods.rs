//! Floods of small messages from other threads, in which actors linger before they go idle.

use std::sync::mpsc;

use airside_core::{Actor, ActorSystem, Config, Context, Failure, Props, Router};

use crate::systems::TIMEOUT;

const SENDERS: usize = 2;
const BURSTS: u64 = 40;

#[derive(Clone)]
enum Message {
    /// A number from the sender with this index. Each sender's numbers rise.
    Number(usize, u64),
    /// Reports how many numbers have come from this sender. It is a tell, so that it does not wake
    /// an actor that lingers.
    Report(usize, mpsc::Sender<u64>),
}

#[derive(Default)]
struct OrderChecker {
    last: [u64; SENDERS],
    counts: [u64; SENDERS],
}

impl Actor for OrderChecker {
    type Message = Message;

    async fn handle(&mut self, message: Message, _: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            Message::Number(sender, number) => {
                // The restart after this panic would lose the counts.
                assert!(number > self.last[sender]);
                self.last[sender] = number;
                self.counts[sender] += 1;
            }
            Message::Report(sender, report) => report.send(self.counts[sender])?,
        }
        Ok(())
    }
}

#[test]
fn every_burst_is_handled_in_order_and_to_its_last_message() {
    let system = ActorSystem::start("floods", Config::default()).unwrap();
    let props = Props::<OrderChecker>::default().cloneable();
    let routers = [(Router::round_robin(1), 1), (Router::random(4), 1), (Router::broadcast(4), 4)];
    for (index, (router, copies)) in routers.into_iter().enumerate() {
        let pool = system.spawn(&index.to_string(), props.clone().with_router(router)).unwrap();
        let flood = |sender: usize| {
            let mut random = fastrand::Rng::with_seed(sender as u64);
            let mut sent = 0;
            for _ in 0..BURSTS {
                for _ in 0..random.u64(..5000) {
                    sent += 1;
                    pool.tell(Message::Number(sender, sent)).unwrap();
                }
                let (report, reports) = mpsc::channel();
                pool.broadcast(Message::Report(sender, report)).unwrap();
                let counts = pool.routees().into_iter().map(|_| reports.recv_timeout(TIMEOUT));
                assert_eq!(counts.sum::<Result<u64, _>>(), Ok(copies * sent));
            }
        };
        std::thread::scope(|scope| {
            for sender in 0..SENDERS {
                scope.spawn(move || flood(sender));
            }
        });
    }
}
