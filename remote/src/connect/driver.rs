//! The task that keeps one link connected.
//!
//! It dials, one attempt at a time, and takes the peer's dials. When two hellos cross, that of the
//! lower address wins. No message is sent before a welcome, so none is lost with the other.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use airside_core::internal::wire::RefResolver;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::handshake::{
    ControlChannel, HandshakeError, HelloAnswer, IncomingHandshake, OutgoingHandshake,
};
use super::transfer::{TransferEnd, transfer};
use super::transport::{LinkLossReason, Transport, TransportEvent};
use crate::address::NodeId;
use crate::frame::NodeInfo;
use crate::link::Link;
use crate::platform::sockets_of;

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// The link to `peer`, and the way to hand it a hello unless it is lost and not to be revived.
pub(crate) fn open_link(
    transport: &Arc<Transport>,
    resolver: &Arc<dyn RefResolver>,
    peer: &NodeId,
    revive: bool,
) -> (Arc<Link>, Option<UnboundedSender<IncomingHandshake>>) {
    transport.links.open(peer, revive, |link| {
        let (handle, hellos) = unbounded_channel();
        let (transport, resolver) = (transport.clone(), resolver.clone());
        let task_spawner = transport.task_spawner.clone();
        task_spawner.spawn(LinkDriver { transport, resolver, link, hellos, peer_serial: 0 }.run());
        handle
    })
}

struct LinkDriver {
    transport: Arc<Transport>,
    resolver: Arc<dyn RefResolver>,
    link: Arc<Link>,
    /// It closes when the link is lost. It is always looked at first, for from then on the link
    /// may have another driver.
    hellos: UnboundedReceiver<IncomingHandshake>,
    /// That of the peer's greeting on the latest connection.
    peer_serial: u64,
}

/// A connection that both sides have agreed on.
struct Established {
    channel: ControlChannel,
    peer: NodeInfo,
    /// This node's welcome, if it is yet to be written.
    opening: Vec<u8>,
}

impl LinkDriver {
    async fn run(mut self) {
        let mut next = self.connect(Duration::ZERO).await;
        while let Some(agreed) = next {
            next = self.serve(agreed).await;
        }
    }

    /// Uses a connection while it lasts, and returns the next, or `None` if the link is lost.
    async fn serve(
        &mut self,
        Established { channel, peer, opening }: Established,
    ) -> Option<Established> {
        let (transport, link) = (self.transport.clone(), self.link.clone());
        self.peer_serial = peer.serial;
        for predecessor in transport.links.other_incarnations(&link.peer) {
            transport.lose(&predecessor, LinkLossReason::Replaced);
        }
        let limit = usize::try_from(peer.max_message).unwrap_or(usize::MAX);
        let epoch =
            link.connected(channel.connection.clone(), limit.min(transport.settings.max_message));
        transport.emit(TransportEvent::Connected(link.peer.clone()));
        let ending = {
            let resolver = self.resolver.clone();
            let transferring =
                transfer(&transport, resolver, (link.clone(), epoch), channel, opening);
            tokio::select! {
                biased;
                hello = self.next_hello(|| false) => {
                    let agreed = hello?;
                    link.disconnected("the peer made a new connection");
                    return Some(agreed);
                }
                ending = transferring => ending,
            }
        };
        match &ending {
            TransferEnd::Goodbye => {
                transport.lose(&link.peer, LinkLossReason::Left);
                return None;
            }
            TransferEnd::Connection(_) => {
                tracing::debug!(peer = %link.peer.address, "connection ended: {ending}")
            }
            TransferEnd::Malformed(_) => {
                let peer = &link.peer.address;
                transport.warnings.warn(format!("closed the connection to {peer}: {ending}"));
            }
        }
        link.disconnected(&format!("the connection ended: {ending}"));
        self.connect(FIRST_BACKOFF).await
    }

    /// Makes or accepts a connection. `None` if the link is lost first.
    async fn connect(&mut self, first_wait: Duration) -> Option<Established> {
        let (transport, link) = (self.transport.clone(), self.link.clone());
        let resolver = self.resolver.clone();
        let said_hello = AtomicBool::new(false);
        let is_lower = transport.local.id().address < link.peer.address;
        let mut dialling = pin!(keep_dialling(&transport, &link.peer, first_wait, &said_hello));
        let mut giving_up = pin!(async {
            sleep(transport.settings.give_up_after).await;
            if !link.is_lost() {
                link.mark_unreachable("no connection could be made");
            }
            while link.is_member.load(Relaxed) {
                sleep(MAX_BACKOFF).await;
            }
        });
        tokio::select! {
            biased;
            agreed = self.next_hello(|| is_lower && said_hello.load(Relaxed)) => return agreed,
            HelloAnswer { channel, peer, accepted } = &mut dialling => {
                if accepted {
                    return Some(Established { channel, peer, opening: Vec::new() });
                }
                transport.lose(&link.peer, LinkLossReason::Replaced);
                open_link(&transport, &resolver, &peer.node, true);
            }
            () = &mut giving_up => transport.lose(&link.peer, LinkLossReason::GivenUp),
        }
        None
    }

    /// Accepts the peer's next dial, but none that is stale or that crosses a winning one of ours.
    async fn next_hello(&mut self, is_crossed: impl Fn() -> bool) -> Option<Established> {
        loop {
            let hello = self.hellos.recv().await?;
            if hello.peer.serial > self.peer_serial && !is_crossed() {
                let peer = hello.peer.clone();
                let (channel, opening) = hello.accept(&self.transport.local);
                return Some(Established { channel, peer, opening });
            }
            self.transport.decline(hello);
        }
    }
}

/// Dials until `peer` accepts, or another run of it answers and declines.
async fn keep_dialling(
    transport: &Transport,
    peer: &NodeId,
    mut wait: Duration,
    said_hello: &AtomicBool,
) -> HelloAnswer {
    let mut attempt = 0;
    loop {
        if !wait.is_zero() {
            sleep(wait).await;
        }
        let dialling = dial(transport, peer, attempt, said_hello);
        let outcome = timeout(transport.settings.connect_timeout, dialling).await;
        said_hello.store(false, Relaxed);
        let rejection = match outcome.unwrap_or(Err(HandshakeError::NoAnswer)) {
            Ok(HelloAnswer { peer: NodeInfo { node, .. }, .. }) if node.address != peer.address => {
                HandshakeError::Incompatible(format!("{} answers there", node.address))
            }
            Ok(welcome) if welcome.accepted == (welcome.peer.node == *peer) => return welcome,
            Ok(_) => HandshakeError::Failed("the peer is dialling too".into()),
            Err(rejection) => rejection,
        };
        if let HandshakeError::Incompatible(why) = rejection {
            transport.warnings.warn(format!("cannot connect to {}: {why}", peer.address));
        }
        (attempt, wait) = (attempt + 1, (2 * wait).clamp(FIRST_BACKOFF, MAX_BACKOFF));
    }
}

/// If the peer's name has several addresses, each attempt takes the next.
async fn dial(
    transport: &Transport,
    peer: &NodeId,
    attempt: usize,
    said_hello: &AtomicBool,
) -> Result<HelloAnswer, HandshakeError> {
    let sockets = sockets_of(&*transport.platform, &peer.address).await;
    let mut sockets = sockets.map_err(|error| HandshakeError::Failed(error.to_string()))?;
    sockets.retain(|socket| transport.can_reach(socket));
    let Some(index) = attempt.checked_rem(sockets.len()) else {
        return Err(HandshakeError::Incompatible(format!(
            "{} cannot send to its IP version",
            transport.bound
        )));
    };
    let dialled =
        OutgoingHandshake::new(&transport.endpoint()?, sockets[index], peer.address.host()).await?;
    said_hello.store(true, Relaxed);
    dialled.say_hello(&transport.local, Some(peer.incarnation)).await
}
