//! Savina's Big workload. Each arbiter has half of the actors.

use actix::prelude::*;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::big::{ACTORS, Pings, measure};

enum PingerMessage {
    Neighbours(Vec<Addr<Pinger>>),
    Ping(usize),
    Pong,
}

impl Message for PingerMessage {
    type Result = ();
}

struct Pinger {
    index: usize,
    pings: Pings,
    neighbours: Vec<Addr<Pinger>>,
    finish: UnboundedSender<()>,
}

impl Actor for Pinger {
    type Context = Context<Self>;
}

impl Handler<PingerMessage> for Pinger {
    type Result = ();

    fn handle(&mut self, message: PingerMessage, _: &mut Context<Self>) {
        match message {
            PingerMessage::Neighbours(neighbours) => self.neighbours = neighbours,
            PingerMessage::Ping(sender) => self.neighbours[sender].do_send(PingerMessage::Pong),
            PingerMessage::Pong => match self.pings.next_target() {
                Some(target) => self.neighbours[target].do_send(PingerMessage::Ping(self.index)),
                None => self.finish.send(()).unwrap(),
            },
        }
    }
}

pub async fn run(second_arbiter: Option<&ArbiterHandle>) {
    let (finish, finished) = unbounded_channel();
    let mut pingers = Vec::new();
    for index in 0..ACTORS {
        let pinger =
            Pinger { index, pings: Pings::new(index), neighbours: vec![], finish: finish.clone() };
        pingers.push(crate::start(second_arbiter.filter(|_| index % 2 == 1), pinger));
    }
    for pinger in &pingers {
        pinger.send(PingerMessage::Neighbours(pingers.clone())).await.unwrap();
    }
    measure(|| pingers.iter().for_each(|it| it.do_send(PingerMessage::Pong)), finished).await;
}
