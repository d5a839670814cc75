//! Savina's Big workload.

use ractor::{Actor, ActorRef};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::big::{ACTORS, Pings, measure};

use crate::Outcome;

enum PingerMessage {
    Neighbours(Vec<ActorRef<PingerMessage>>),
    Ping(usize),
    Pong,
}

struct Pinger {
    index: usize,
    finish: UnboundedSender<()>,
}

struct PingerState {
    pings: Pings,
    neighbours: Vec<ActorRef<PingerMessage>>,
}

impl Actor for Pinger {
    type Msg = PingerMessage;
    type State = PingerState;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<PingerMessage>, (): ()) -> Outcome<PingerState> {
        Ok(PingerState { pings: Pings::new(self.index), neighbours: Vec::new() })
    }

    async fn handle(
        &self,
        _: ActorRef<PingerMessage>,
        message: PingerMessage,
        state: &mut PingerState,
    ) -> Outcome<()> {
        match message {
            PingerMessage::Neighbours(neighbours) => state.neighbours = neighbours,
            PingerMessage::Ping(sender) => state.neighbours[sender].cast(PingerMessage::Pong)?,
            PingerMessage::Pong => match state.pings.next_target() {
                Some(target) => state.neighbours[target].cast(PingerMessage::Ping(self.index))?,
                None => self.finish.send(())?,
            },
        }
        Ok(())
    }
}

pub async fn run() {
    let (finish, finished) = unbounded_channel();
    let mut pingers = Vec::new();
    for index in 0..ACTORS {
        let pinger = Pinger { index, finish: finish.clone() };
        pingers.push(Actor::spawn(None, pinger, ()).await.unwrap().0);
    }
    for pinger in &pingers {
        pinger.cast(PingerMessage::Neighbours(pingers.clone())).unwrap();
    }
    measure(|| pingers.iter().for_each(|it| it.cast(PingerMessage::Pong).unwrap()), finished).await;
}
