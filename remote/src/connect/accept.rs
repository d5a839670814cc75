//! Accepts the connections that other nodes make to this node.

use std::sync::Arc;

use airside_core::internal::wire::RefResolver;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::address_clash::check_address_is_free;
use super::driver::open_link;
use super::handshake::{HandshakeError, IncomingHandshake};
use super::transport::Transport;
use crate::quic::{Endpoint, Incoming};

/// The limit on concurrent handshakes. Further clients get no answer, and try again.
const MAX_HANDSHAKES: usize = 256;
/// When this many handshakes are in progress, a client must first validate its address. So packets
/// with forged source addresses cannot use up all of `MAX_HANDSHAKES`.
const MAX_UNVALIDATED_HANDSHAKES: usize = 64;

/// Starts a handshake for each incoming connection, until the endpoint closes.
pub(crate) async fn accept_all(
    endpoint: Endpoint,
    transport: Arc<Transport>,
    resolver: Arc<dyn RefResolver>,
) {
    let permits = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Some(incoming) = endpoint.accept().await {
        let in_progress = MAX_HANDSHAKES - permits.available_permits();
        if in_progress >= MAX_UNVALIDATED_HANDSHAKES && !incoming.is_validated() {
            incoming.retry();
        } else if let Ok(permit) = permits.clone().try_acquire_owned() {
            let handshake = handshake(incoming, transport.clone(), resolver.clone());
            let limit = transport.settings.connect_timeout;
            transport.task_spawner.spawn(async move {
                let _ = timeout(limit, handshake).await;
                drop(permit);
            });
        }
    }
}

/// Reads the client's `Hello`, and then passes the connection to the link's driver or declines it.
async fn handshake(incoming: Incoming, transport: Arc<Transport>, resolver: Arc<dyn RefResolver>) {
    let from = incoming.remote_address();
    let warn_if_incompatible = |error: HandshakeError| {
        if let HandshakeError::Incompatible(why) = error {
            transport.warnings.warn(format!("refused a connection from {from}: {why}"));
        }
    };
    let hello = match IncomingHandshake::read(incoming).await {
        Ok(hello) => hello,
        Err(error) => return warn_if_incompatible(error),
    };
    let is_for_this_node = hello.intended == Some(transport.local.id().incarnation);
    let mut checked = transport.local.check(&hello.peer);
    if is_for_this_node && checked.is_ok() {
        checked = check_address_is_free(&transport, &hello.peer.node, from).await;
    }
    if let Err(error) = checked {
        warn_if_incompatible(error);
    } else if is_for_this_node
        && let (_, Some(driver)) = open_link(&transport, &resolver, &hello.peer.node, true)
    {
        let _ = driver.send(hello);
        return;
    }
    hello.decline(&transport.local).await;
}
