//! Checks the auto traits of the public types, which a change to a private field could remove.

use std::cell::Cell;
use std::error::Error;

use airside_core::testkit::Probe;
use airside_core::*;

use crate::systems::{TIMEOUT, single_runtime_system};

/// An actor and message type that is `Send`, but not `Sync`, `Clone` or `Debug`.
struct SendOnly(Cell<u8>);

impl Actor for SendOnly {
    type Message = SendOnly;

    async fn handle(&mut self, message: SendOnly, _: &mut Context<Self>) -> Result<(), Failure> {
        self.0.set(message.0.get());
        Ok(())
    }
}

fn assert_send_sync<T: Send + Sync + std::fmt::Debug + 'static>() {}
fn assert_error<T: Error + Send + Sync + 'static>() {}
fn assert_send<T: Send>(_: T) {}

#[test]
fn public_types_are_send_and_sync_for_any_message_type() {
    assert_send_sync::<(ActorSystem, Shutdown, Config, Extensions, Failure)>();
    assert_send_sync::<(
        ActorRef<SendOnly>,
        ReplyTo<SendOnly>,
        Stopping<SendOnly>,
        Props<SendOnly>,
        Group<SendOnly>,
    )>();
    assert_send_sync::<(Router, Strategy, Resizer, Spread, Supervision, Pick)>();
    assert_send_sync::<(DeadLetter, Events<DeadLetter>, Terminated, StopReason, Probe<SendOnly>)>();
    assert_send_sync::<(Turn, Ticket, ErrorKind, SpawnErrorKind, Codec)>();
    assert_error::<SendError<SendOnly>>();
    assert_error::<StashFull<SendOnly>>();
    assert_error::<AskError>();
    assert_error::<SpawnError>();
    assert_error::<ConfigError>();
    assert_error::<Missed>();
}

#[tokio::test]
async fn public_futures_are_send_for_any_message_type() {
    let system = single_runtime_system("");
    let send_only = || SendOnly(Cell::new(0));
    let actor = system.spawn("actor", Props::new(send_only)).unwrap();
    assert_send(actor.send(send_only()));
    assert_send(actor.ask(|_: ReplyTo<SendOnly>| send_only(), TIMEOUT));
    assert_send(actor.terminated());
    assert_send((actor.resize(1), actor.add_routee(actor.clone()), actor.remove_routee(&actor)));
    assert_send(actor.routees_ready(1, TIMEOUT));
    assert_send(actor.stop().into_future());
    assert_send(system.dead_letters().next());
    assert_send(system.shutdown(TIMEOUT));
    assert_send(Probe::<SendOnly>::new(&system).receive());
}
