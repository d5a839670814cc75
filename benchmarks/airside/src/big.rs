//! Savina's Big workload.

use std::sync::Arc;

use airside::{Actor, ActorRef, Context, Failure, Props};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::big::{ACTORS, Pings, measure};

enum PingerMessage {
    Neighbours(Arc<Vec<ActorRef<PingerMessage>>>),
    /// A ping from the actor with this index.
    Ping(usize),
    Pong,
}

struct Pinger {
    index: usize,
    pings: Pings,
    neighbours: Arc<Vec<ActorRef<PingerMessage>>>,
    finish: UnboundedSender<()>,
}

impl Actor for Pinger {
    type Message = PingerMessage;

    async fn handle(
        &mut self,
        message: PingerMessage,
        _: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match message {
            PingerMessage::Neighbours(neighbours) => self.neighbours = neighbours,
            PingerMessage::Ping(sender) => self.neighbours[sender].tell(PingerMessage::Pong)?,
            PingerMessage::Pong => match self.pings.next_target() {
                Some(target) => self.neighbours[target].tell(PingerMessage::Ping(self.index))?,
                None => self.finish.send(())?,
            },
        }
        Ok(())
    }
}

pub async fn run() -> Result<(), Failure> {
    let system = crate::local::system()?;
    let (finish, finished) = unbounded_channel();
    let mut pingers = Vec::new();
    for index in 0..ACTORS {
        let finish = finish.clone();
        let props = Props::new(move || Pinger {
            index,
            pings: Pings::new(index),
            neighbours: Arc::default(),
            finish: finish.clone(),
        });
        pingers.push(system.spawn(&index.to_string(), props)?);
    }
    let pingers = Arc::new(pingers);
    for pinger in pingers.iter() {
        pinger.tell(PingerMessage::Neighbours(pingers.clone()))?;
    }
    let start = || pingers.iter().for_each(|pinger| pinger.tell(PingerMessage::Pong).unwrap());
    measure(start, finished).await;
    Ok(())
}
