//! Feeds arbitrary bytes to the receiving side, without a socket. The fuzz targets and the property
//! tests share these functions.
//!
//! The first byte of the input sets the size of the chunks in which the other bytes arrive.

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
use crate::connect::{LocalNode, decode_first_frame};
use crate::frame::{FrameDecoder, FrameHeader, ProtocolViolation};
use crate::inbound::{Exports, FrameHandler, ReceiveState};
use crate::link::{ConnectionEpoch, LinkRegistry};
use crate::traffic_class::TrafficClass;

const MAX_MESSAGE: usize = 1024;

/// A message with every kind of content that could mislead a decoder.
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

/// An actor that answers every ask and ignores all other messages.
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

/// Resolves a ref by its export id alone, as if every ref were local.
struct LocalResolver(Arc<Exports>);

impl RefResolver for LocalResolver {
    fn export(self: Arc<Self>, key: usize, local_target: Arc<dyn LocalTarget>) -> WireRef {
        self.0.add(key, local_target)
    }

    fn resolve(self: Arc<Self>, wire: WireRef, _: &'static str) -> Result<ResolvedRef, String> {
        self.0.local_target(wire.export).map(ResolvedRef::Local).ok_or(wire.path)
    }
}

fn node(port: u16) -> NodeId {
    NodeId { address: std::net::SocketAddr::from(([10, 0, 0, 1], port)).into(), incarnation: 1 }
}

fn chunks(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (size, rest) = input.split_first().unwrap_or((&0, &[]));
    rest.chunks(usize::from(*size).pow(2) + 1)
}

/// Starts the system that all inputs on a thread share. Starting a system for each input would take
/// most of the fuzzer's time.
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
    let task_spawner = TaskSpawner::Tokio(tokio::runtime::Handle::current());
    let dead_letters = dead_letters(system);
    let exports =
        Arc::new(Exports::new(node(1), task_spawner.clone(), task_spawner, dead_letters.clone()));
    let resolver: Arc<dyn RefResolver> = Arc::new(LocalResolver(exports.clone()));
    let props = Props::new(|| FuzzActor).with_supervision(airside_core::Supervision::stop());
    let actor = system.spawn("fuzz", props).expect("the previous input's actor has stopped");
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
    let outcome = chunks(input).try_for_each(|chunk| {
        decoder.input().extend_from_slice(chunk);
        frame_handler
            .handle_frames(&mut decoder, TrafficClass::User, |_| Ok::<_, ProtocolViolation>(()))
    });
    actor_handle(&actor).as_local().expect("the actor is local").pending_inbound().flushed().await;
    let terminated = actor.stop().await;
    assert!(!matches!(terminated.reason(), airside_core::StopReason::Failed(_)), "{terminated:?}");
    outcome
}

/// Treats `input` as the start of a control stream. Returns whether it is a valid handshake from
/// a node of the cluster `airside`.
///
/// # Panics
/// If the text of a handshake error has a control character, which could break a line of the log.
pub fn handshake(input: &[u8]) -> bool {
    let mut decoder = FrameDecoder::default();
    let mut total = 0;
    let first = chunks(input).find_map(|chunk| {
        decoder.input().extend_from_slice(chunk);
        total += chunk.len();
        decode_first_frame(&mut decoder, total).transpose()
    });
    let Some(Ok(FrameHeader::Hello { from, .. } | FrameHeader::Welcome { from, .. })) = first
    else {
        return false;
    };
    let checked = LocalNode::new("airside", node(1), MAX_MESSAGE).check(&from);
    if let Err(error) = &checked {
        assert!(!error.to_string().contains(char::is_control));
    }
    checked.is_ok()
}
