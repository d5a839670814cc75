//! The task that keeps one link connected.
//!
//! The task dials the peer, one attempt at a time, and also accepts the connections that the peer
//! makes. When both nodes send a `Hello` at the same time, the `Hello` from the lower address wins.
//! No message is sent before a `Welcome`, so no message is lost with the declined connection.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use airside_core::internal::wire::RefResolver;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::address_clash::check_address_is_free;
use super::handshake::{
    ControlChannel, HandshakeError, HelloAnswer, IncomingHandshake, OutgoingHandshake,
};
use super::transfer::{Transfer, TransferEnd};
use super::transport::{LinkLossReason, Transport, TransportEvent};
use crate::address::NodeId;
use crate::channel::OpenChannels;
use crate::frame::{Capabilities, NodeInfo};
use crate::link::Link;
use crate::platform::sockets_of;

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// Returns the link to `peer`, and the sender that passes incoming handshakes to the link's driver.
/// There is no sender if the link stays lost. `LinkRegistry::open` says when a driver is started.
pub(crate) fn open_link(
    transport: &Arc<Transport>,
    resolver: &Arc<dyn RefResolver>,
    peer: &NodeId,
    revive: bool,
) -> (Arc<Link>, Option<UnboundedSender<IncomingHandshake>>) {
    transport.links.open(peer, revive, |link| {
        let (handle, hellos) = unbounded_channel();
        let transport = transport.clone();
        let resolver = resolver.clone();
        let task_spawner = transport.task_spawner.clone();
        task_spawner.spawn(LinkDriver { transport, resolver, link, hellos, peer_serial: 0 }.run());
        handle
    })
}

/// The task that establishes the connections of one link, and runs each of them until it ends.
struct LinkDriver {
    transport: Arc<Transport>,
    resolver: Arc<dyn RefResolver>,
    link: Arc<Link>,
    /// The peer's incoming handshakes. The channel closes when the link is lost. Every `select!`
    /// polls it first, because a lost link may already have a new driver.
    hellos: UnboundedReceiver<IncomingHandshake>,
    /// The serial number in the peer's `NodeInfo` on the latest connection.
    peer_serial: u64,
}

/// A connection that both sides have agreed on.
struct Established {
    channel: ControlChannel,
    peer: NodeInfo,
    /// This node's `Welcome` frame, which must be written first. It is empty if this node dialled.
    unsent_welcome: Vec<u8>,
}

impl LinkDriver {
    async fn run(mut self) {
        let mut next = self.connect(Duration::ZERO).await;
        while let Some(established) = next {
            next = self.serve(established).await;
        }
    }

    /// Runs a connection until it ends. Returns the next connection, or `None` if the link is lost.
    async fn serve(&mut self, established: Established) -> Option<Established> {
        let Established { channel, peer, unsent_welcome } = established;
        let transport = self.transport.clone();
        let link = self.link.clone();
        self.peer_serial = peer.serial;
        for predecessor in transport.links.other_incarnations(&link.peer) {
            transport.lose(&predecessor, LinkLossReason::Replaced);
        }
        let limit = usize::try_from(peer.max_message).unwrap_or(usize::MAX);
        let max_message = limit.min(transport.settings.max_message);
        let capabilities = Capabilities(peer.capabilities);
        let epoch = link.connected(channel.connection.clone(), max_message, capabilities);
        // The channels open first, so that a peer which sees this node as a member can rely on them.
        let mut channels = capabilities
            .has(Capabilities::CHANNELS)
            .then(|| OpenChannels::new(&transport.channel_events, link.clone(), epoch));
        transport.emit(TransportEvent::Connected(link.peer.clone()));
        let end = {
            let transfer = Transfer {
                transport: &transport,
                link: &link,
                epoch,
                has_system_stream: capabilities.has(Capabilities::SYSTEM_STREAM),
                carries_asks: AtomicBool::new(false),
            };
            let transferring = transfer.run(self.resolver.clone(), channel, unsent_welcome);
            tokio::select! {
                biased;
                hello = self.next_hello(|| false) => {
                    let established = hello?;
                    link.disconnected("the peer made a new connection");
                    return Some(established);
                }
                end = transferring => end,
            }
        };
        if let Some(channels) = &mut channels {
            channels.has_left = matches!(end, TransferEnd::Goodbye);
        }
        drop(channels);
        match &end {
            TransferEnd::Goodbye => {
                transport.lose(&link.peer, LinkLossReason::Left);
                return None;
            }
            TransferEnd::Connection(_) => {}
            TransferEnd::Violation(_) => {
                let peer = &link.peer.address;
                transport.warnings.warn(format!("closed the connection to {peer}: {end}"));
            }
        }
        link.disconnected(&format!("the connection ended: {end}"));
        self.connect(FIRST_BACKOFF).await
    }

    /// Makes or accepts a connection. Returns `None` if the link is lost first.
    async fn connect(&mut self, first_wait: Duration) -> Option<Established> {
        let transport = self.transport.clone();
        let link = self.link.clone();
        let resolver = self.resolver.clone();
        let said_hello = AtomicBool::new(false);
        let is_lower = transport.local.id().address < link.peer.address;
        let own_hello_wins = || is_lower && said_hello.load(Relaxed);
        let mut dialling = pin!(keep_dialling(&transport, &link.peer, first_wait, &said_hello));
        let mut giving_up = pin!(async {
            sleep(transport.settings.give_up_after).await;
            // A revived link stays in the lost phase until it has a connection.
            if !link.is_lost() {
                link.mark_unreachable("no connection could be made");
            }
            // Only membership may decide that a member is lost, so keep dialling a member.
            while link.is_member.load(Relaxed) {
                sleep(MAX_BACKOFF).await;
            }
        });
        tokio::select! {
            biased;
            established = self.next_hello(own_hello_wins) => return established,
            HelloAnswer { channel, peer, accepted } = &mut dialling => {
                if accepted {
                    return Some(Established { channel, peer, unsent_welcome: Vec::new() });
                }
                // Another incarnation has answered, so open a link to that incarnation instead.
                transport.lose(&link.peer, LinkLossReason::Replaced);
                open_link(&transport, &resolver, &peer.node, true);
            }
            () = &mut giving_up => transport.lose(&link.peer, LinkLossReason::GivenUp),
        }
        None
    }

    /// Accepts the peer's next handshake, or returns `None` if the link is lost. It declines a
    /// stale handshake, and any handshake that arrives while `own_hello_wins` returns true.
    async fn next_hello(&mut self, own_hello_wins: impl Fn() -> bool) -> Option<Established> {
        loop {
            let hello = self.hellos.recv().await?;
            if hello.peer.serial > self.peer_serial && !own_hello_wins() {
                let peer = hello.peer.clone();
                let (channel, unsent_welcome) = hello.accept(&self.transport.local);
                return Some(Established { channel, peer, unsent_welcome });
            }
            self.transport.decline(hello);
        }
    }
}

/// Dials until `peer` accepts, or another incarnation answers at its address and declines.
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
        let error = match outcome.unwrap_or(Err(HandshakeError::NoAnswer)) {
            Ok(HelloAnswer { peer: NodeInfo { node, .. }, .. }) if node.address != peer.address => {
                HandshakeError::Incompatible(format!("{} answers there", node.address))
            }
            // The wanted incarnation has accepted, or a different incarnation has declined.
            Ok(welcome) if welcome.accepted == (welcome.peer.node == *peer) => return welcome,
            Ok(_) => HandshakeError::Failed(
                "the peer declined: it is dialling too, or another node has this address".into(),
            ),
            Err(error) => error,
        };
        tracing::debug!(
            peer = %peer.address,
            incarnation = peer.incarnation,
            attempt,
            reason = %error,
            "failed to dial the peer"
        );
        if let HandshakeError::Incompatible(why) = error {
            transport.warnings.warn(format!("cannot connect to {}: {why}", peer.address));
        }
        attempt += 1;
        wait = (2 * wait).clamp(FIRST_BACKOFF, MAX_BACKOFF);
    }
}

/// Makes one attempt to connect. If the peer's name has several addresses, each attempt uses the
/// next address.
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
    check_address_is_free(transport, peer, sockets[index]).await?;
    let handshake =
        OutgoingHandshake::new(&transport.endpoint()?, sockets[index], peer.address.host()).await?;
    said_hello.store(true, Relaxed);
    handshake.say_hello(&transport.local, Some(peer.incarnation)).await
}
