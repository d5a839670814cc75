//! Whatever a peer sends, handled without a socket. The fuzzer and the property tests share these.
//!
//! The first byte of the input says in what pieces the rest arrives.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::{self, Directory, Endpoint, Resolved, Runner, WireRef};
use airside_core::{
    Actor, ActorRef, ActorSystem, Config, Context, Failure, Props, RemoteMessage, ReplyTo,
};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};

use crate::address::NodeId;
use crate::connect::{Me, opening};
use crate::frame::{Decoder, Head, Malformed};
use crate::link::{Epoch, Links};
use crate::serve::{Exports, Intake, Session};

const MAX_MESSAGE: usize = 1024;

/// It has all that a decoder can be led astray by.
#[derive(Serialize, Deserialize)]
enum Anything {
    Text(String),
    Units(Vec<()>),
    Nested(Vec<Anything>),
    Table(BTreeMap<u64, Option<Box<Anything>>>),
    Ref(ActorRef<Anything>),
    Ask(ReplyTo<u64>),
}

impl RemoteMessage for Anything {
    const NAME: &'static str = "a";
}

struct Taker;

impl Actor for Taker {
    type Message = Anything;

    async fn handle(&mut self, message: Anything, _: &mut Context<Self>) -> Result<(), Failure> {
        if let Anything::Ask(reply) = message {
            reply.send(1);
        }
        Ok(())
    }
}

struct Local(Arc<Exports>);

impl Directory for Local {
    fn export(self: Arc<Self>, key: usize, endpoint: Arc<dyn Endpoint>) -> WireRef {
        self.0.add(key, endpoint)
    }

    fn resolve(self: Arc<Self>, wire: WireRef, _: &'static str) -> Result<Resolved, String> {
        self.0.endpoint(wire.export).map(Resolved::Local).ok_or(wire.path)
    }
}

fn node(port: u16) -> NodeId {
    NodeId { address: std::net::SocketAddr::from(([10, 0, 0, 1], port)).into(), incarnation: 1 }
}

fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (size, rest) = input.split_first().unwrap_or((&0, &[]));
    rest.chunks(usize::from(*size).pow(2) + 1)
}

/// Starting a system for each input would be most of the work.
fn stage() -> (Runtime, ActorSystem) {
    let runtime = Builder::new_current_thread().enable_time().build().expect("a runtime");
    let system = runtime.block_on(async { airside_core::testkit::system(Config::default()) });
    (runtime, system.expect("a system"))
}

/// Treats `input` as a stream of an open connection, to a node whose export 0 is an actor. Returns
/// whether the connection survives.
///
/// # Panics
/// If the actor fails, or does not stop afterwards.
pub fn frames(input: &[u8]) -> bool {
    thread_local!(static STAGE: (Runtime, ActorSystem) = stage());
    STAGE.with(|(runtime, system)| runtime.block_on(receive(system, input)).is_ok())
}

async fn receive(system: &ActorSystem, input: &[u8]) -> Result<(), Malformed> {
    let (runner, dead_letters) =
        (Runner::Tokio(tokio::runtime::Handle::current()), internal::dead_letters(system));
    let exports = Arc::new(Exports::new(node(1), (runner.clone(), runner), dead_letters.clone()));
    let directory: Arc<dyn Directory> = Arc::new(Local(exports.clone()));
    let props = Props::new(|| Taker).with_supervision(airside_core::Supervision::stop());
    let actor = system.spawn("taker", props).expect("the last one has stopped");
    internal::export(&actor, directory.clone());
    let (link, _) = Links::new(node(1), MAX_MESSAGE, dead_letters).open(&node(2), true, drop);
    let mut intake = Intake::new(
        Arc::new(Session::new(link, Epoch::default())),
        exports,
        directory,
        MAX_MESSAGE,
    );

    let mut decoder = Decoder::default();
    let outcome = pieces(input).try_for_each(|piece| {
        decoder.input().extend_from_slice(piece);
        intake.read(&mut decoder, |_| Ok::<_, Malformed>(()))
    });
    internal::control(&actor).inflow().expect("it is exported").flushed().await;
    let ended = actor.stop().await;
    assert!(!matches!(ended.reason(), airside_core::StopReason::Failed(_)), "{ended:?}");
    outcome
}

/// Treats `input` as the start of a control stream. Returns whether it greets as a peer of the
/// cluster `airside`.
///
/// # Panics
/// If a refusal could break a line of the log.
pub fn handshake(input: &[u8]) -> bool {
    let (mut decoder, mut total) = (Decoder::default(), 0);
    let first = pieces(input).find_map(|piece| {
        decoder.input().extend_from_slice(piece);
        total += piece.len();
        opening(&mut decoder, total).transpose()
    });
    let Some(Ok(Head::Hello { from, .. } | Head::Welcome { from, .. })) = first else {
        return false;
    };
    let checked = Me::new("airside", node(1), MAX_MESSAGE).check(&from);
    checked.inspect_err(|why| assert!(!why.to_string().contains(char::is_control))).is_ok()
}
