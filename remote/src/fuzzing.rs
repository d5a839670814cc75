//! Whatever a peer sends, handled without a socket. The fuzzer and the property tests share these.
//!
//! The first byte of the input says in what pieces the rest arrives.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::actors::actor_handle;
use airside_core::internal::delivery::dead_letters;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::wire::{LocalTarget, RefResolver, ResolvedRef, WireRef, export};
use airside_core::{
    Actor, ActorRef, ActorSystem, Config, Context, Failure, Props, RemoteMessage, ReplyTo,
};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};

use crate::address::NodeId;
use crate::connect::{LocalNode, opening};
use crate::frame::{FrameDecoder, FrameHeader, ProtocolViolation};
use crate::inbound::{Exports, FrameHandler, ReceiveState};
use crate::link::{ConnectionEpoch, LinkRegistry};

const MAX_MESSAGE: usize = 1024;

/// It has all that a decoder can be led astray by.
#[derive(Serialize, Deserialize)]
enum FuzzMessage {
    Text(String),
    Units(Vec<()>),
    Nested(Vec<FuzzMessage>),
    Table(BTreeMap<u64, Option<Box<FuzzMessage>>>),
    Ref(ActorRef<FuzzMessage>),
    Ask(ReplyTo<u64>),
}

impl RemoteMessage for FuzzMessage {
    const NAME: &'static str = "a";
}

struct FuzzActor;

impl Actor for FuzzActor {
    type Message = FuzzMessage;

    async fn handle(&mut self, message: FuzzMessage, _: &mut Context<Self>) -> Result<(), Failure> {
        if let FuzzMessage::Ask(reply) = message {
            reply.send(1);
        }
        Ok(())
    }
}

struct LocalResolver(Arc<Exports>);

impl RefResolver for LocalResolver {
    fn export(self: Arc<Self>, key: usize, endpoint: Arc<dyn LocalTarget>) -> WireRef {
        self.0.add(key, endpoint)
    }

    fn resolve(self: Arc<Self>, wire: WireRef, _: &'static str) -> Result<ResolvedRef, String> {
        self.0.local_target(wire.export).map(ResolvedRef::Local).ok_or(wire.path)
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
fn start_system() -> (Runtime, ActorSystem) {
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
    thread_local!(static SYSTEM: (Runtime, ActorSystem) = start_system());
    SYSTEM.with(|(runtime, system)| runtime.block_on(receive(system, input)).is_ok())
}

async fn receive(system: &ActorSystem, input: &[u8]) -> Result<(), ProtocolViolation> {
    let (task_spawner, dead_letters) =
        (TaskSpawner::Tokio(tokio::runtime::Handle::current()), dead_letters(system));
    let exports =
        Arc::new(Exports::new(node(1), (task_spawner.clone(), task_spawner), dead_letters.clone()));
    let resolver: Arc<dyn RefResolver> = Arc::new(LocalResolver(exports.clone()));
    let props = Props::new(|| FuzzActor).with_supervision(airside_core::Supervision::stop());
    let actor = system.spawn("taker", props).expect("the last one has stopped");
    export(&actor, resolver.clone());
    let (link, _) =
        LinkRegistry::new(node(1), MAX_MESSAGE, dead_letters).open(&node(2), true, drop);
    let mut frame_handler = FrameHandler::new(
        Arc::new(ReceiveState::new(link, ConnectionEpoch::default())),
        exports,
        resolver,
        MAX_MESSAGE,
    );

    let mut decoder = FrameDecoder::default();
    let outcome = pieces(input).try_for_each(|piece| {
        decoder.input().extend_from_slice(piece);
        frame_handler.read(&mut decoder, |_| Ok::<_, ProtocolViolation>(()))
    });
    actor_handle(&actor).as_local().expect("the actor is local").pending_inbound().flushed().await;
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
    let (mut decoder, mut total) = (FrameDecoder::default(), 0);
    let first = pieces(input).find_map(|piece| {
        decoder.input().extend_from_slice(piece);
        total += piece.len();
        opening(&mut decoder, total).transpose()
    });
    let Some(Ok(FrameHeader::Hello { from, .. } | FrameHeader::Welcome { from, .. })) = first
    else {
        return false;
    };
    let checked = LocalNode::new("airside", node(1), MAX_MESSAGE).check(&from);
    checked.inspect_err(|why| assert!(!why.to_string().contains(char::is_control))).is_ok()
}
