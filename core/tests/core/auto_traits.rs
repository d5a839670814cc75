//! The auto traits of the public types, which a private change could take away unnoticed.

use std::cell::Cell;
use std::error::Error;

use airside_core::testkit::Probe;
use airside_core::*;

use crate::systems::{PATIENCE, folded};

/// `Send`, but neither `Sync`, `Clone` nor `Debug`.
struct Bare(Cell<u8>);

impl Actor for Bare {
    type Message = Bare;

    async fn handle(&mut self, message: Bare, _: &mut Context<Self>) -> Result<(), Failure> {
        self.0.set(message.0.get());
        Ok(())
    }
}

fn shareable<T: Send + Sync + std::fmt::Debug + 'static>() {}
fn error<T: Error + Send + Sync + 'static>() {}
fn sendable<T: Send>(_: T) {}

#[test]
fn public_types_are_send_and_sync_whatever_the_message_is() {
    shareable::<(ActorSystem, Shutdown, Config, Extensions, Failure)>();
    shareable::<(ActorRef<Bare>, ReplyTo<Bare>, Stopping<Bare>, Props<Bare>, Group<Bare>)>();
    shareable::<(Router, Strategy, Resizer, Spread, Supervision, Pick)>();
    shareable::<(DeadLetter, Events<DeadLetter>, Terminated, StopReason, Probe<Bare>)>();
    shareable::<(Turn, Ticket, ErrorKind, SpawnErrorKind, Codec)>();
    error::<SendError<Bare>>();
    error::<StashFull<Bare>>();
    error::<AskError>();
    error::<SpawnError>();
    error::<ConfigError>();
    error::<Missed>();
}

#[tokio::test]
async fn public_futures_are_send_whatever_the_message_is() {
    let (system, bare) = (folded(""), || Bare(Cell::new(0)));
    let actor = system.spawn("actor", Props::new(bare)).unwrap();
    sendable(actor.send(bare()));
    sendable(actor.ask(|_: ReplyTo<Bare>| bare(), PATIENCE));
    sendable(actor.terminated());
    sendable((actor.resize(1), actor.add_routee(actor.clone()), actor.remove_routee(&actor)));
    sendable(actor.routees_ready(1, PATIENCE));
    sendable(actor.stop().into_future());
    sendable(system.dead_letters().next());
    sendable(system.shutdown(PATIENCE));
    sendable(Probe::<Bare>::new(&system).receive());
}
