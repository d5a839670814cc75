//! Savina's Big workload.

use kameo::actor::{ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::message::{Context, Message};
use kameo::{Actor, mailbox};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::big::{ACTORS, Pings, measure};

enum PingerMessage {
    Neighbours(Vec<ActorRef<Pinger>>),
    Ping(usize),
    Pong,
}

struct Pinger {
    index: usize,
    pings: Pings,
    neighbours: Vec<ActorRef<Pinger>>,
    finish: UnboundedSender<()>,
}

impl Actor for Pinger {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(pinger: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(pinger)
    }
}

fn tell(pinger: &ActorRef<Pinger>, message: PingerMessage) {
    assert!(pinger.tell(message).try_send().is_ok());
}

impl Message<PingerMessage> for Pinger {
    type Reply = ();

    async fn handle(&mut self, message: PingerMessage, _: &mut Context<Self, ()>) {
        match message {
            PingerMessage::Neighbours(neighbours) => self.neighbours = neighbours,
            PingerMessage::Ping(sender) => tell(&self.neighbours[sender], PingerMessage::Pong),
            PingerMessage::Pong => match self.pings.next_target() {
                Some(target) => tell(&self.neighbours[target], PingerMessage::Ping(self.index)),
                None => self.finish.send(()).unwrap(),
            },
        }
    }
}

pub async fn run() {
    let (finish, finished) = unbounded_channel();
    let mut pingers = Vec::new();
    for index in 0..ACTORS {
        let pinger =
            Pinger { index, pings: Pings::new(index), neighbours: vec![], finish: finish.clone() };
        pingers.push(Pinger::spawn_with_mailbox(pinger, mailbox::unbounded()));
    }
    for pinger in &pingers {
        assert!(pinger.ask(PingerMessage::Neighbours(pingers.clone())).await.is_ok());
    }
    measure(|| pingers.iter().for_each(|it| tell(it, PingerMessage::Pong)), finished).await;
}
