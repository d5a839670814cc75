//! Finding out that two nodes advertise one address, or that nobody listens at an address.
//!
//! A new incarnation at an address normally means that the node has restarted, so it replaces the
//! old one. If both are running, they would replace each other without end.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::handshake::HandshakeError;
use super::transport::Transport;
use crate::address::NodeId;
use crate::platform::sockets_of;

/// A node that has restarted at another socket has to wait this long for its place.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// A name may get its address some time after the node has started.
const SELF_CHECK_ATTEMPTS: u32 = 3;
const SELF_CHECK_PAUSE: Duration = Duration::from_secs(2);

/// Fails if another incarnation with the address of `peer` is connected from a socket other than
/// `socket`, and still answers there.
pub(super) async fn check_address_is_free(
    transport: &Transport,
    peer: &NodeId,
    socket: SocketAddr,
) -> Result<(), HandshakeError> {
    let socket = SocketAddr::new(socket.ip().to_canonical(), socket.port());
    let limit = PROBE_TIMEOUT.min(transport.settings.connect_timeout / 2);
    for other in transport.links.other_incarnations(peer) {
        let connection = transport.links.get(&other).and_then(|link| link.connection());
        let other_socket = connection.map(|connection| connection.peer_socket());
        let Some(other_socket) = other_socket.filter(|it| *it != socket) else { continue };
        let answer = timeout(limit, transport.identify(other_socket, other.address.host())).await;
        if answer == Ok(Ok(other)) {
            return Err(HandshakeError::Incompatible(format!(
                "it advertises {}, which the running node at {other_socket} has already",
                peer.address
            )));
        }
    }
    Ok(())
}

/// Dials the address that this node advertises, and warns if this node does not answer there.
pub(crate) async fn check_own_address(transport: &Transport) {
    let address = &transport.local.id().address;
    let mut problem = String::new();
    for _ in 0..SELF_CHECK_ATTEMPTS {
        sleep(SELF_CHECK_PAUSE).await;
        match find_self(transport).await {
            Ok(()) => return,
            Err(why) => problem = why,
        }
    }
    tracing::warn!(
        "this node listens on {} and advertises {address}, but does not reach itself there \
         ({problem}); check airside.remote.advertise",
        transport.bound
    );
}

async fn find_self(transport: &Transport) -> Result<(), String> {
    let own = transport.local.id();
    let sockets = sockets_of(&*transport.platform, &own.address).await;
    let mut problem = "the socket cannot send to its IP version".to_owned();
    for socket in sockets.map_err(|error| error.to_string())? {
        if transport.can_reach(&socket) {
            problem = match transport.identify(socket, own.address.host()).await {
                Ok(node) if node == *own => return Ok(()),
                Ok(node) => format!("the node {} answers", node.address),
                Err(error) => error.to_string(),
            };
        }
    }
    Err(problem)
}
