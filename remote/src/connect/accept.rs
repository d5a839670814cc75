//! Answering those who dial this node.

use std::sync::Arc;

use airside_core::internal::wire::RefResolver;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::driver::open_link;
use super::handshake::{HandshakeError, IncomingHandshake};
use super::transport::Transport;
use crate::quic::{Endpoint, Incoming};

/// The most handshakes under way at once. Further diallers get no answer, and try again.
const MAX_HANDSHAKES: usize = 256;
/// With this many under way a dialler must first prove its address, so that datagrams with forged
/// senders cannot take all the places.
const UNPROVEN_HANDSHAKES: usize = 64;

pub(crate) async fn accept_all(
    endpoint: Endpoint,
    transport: Arc<Transport>,
    resolver: Arc<dyn RefResolver>,
) {
    let places = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Some(incoming) = endpoint.accept().await {
        let under_way = MAX_HANDSHAKES - places.available_permits();
        if under_way >= UNPROVEN_HANDSHAKES && !incoming.is_validated() {
            incoming.retry();
        } else if let Ok(place) = places.clone().try_acquire_owned() {
            let answering = handshake(incoming, transport.clone(), resolver.clone());
            let limit = transport.settings.connect_timeout;
            transport
                .task_spawner
                .spawn(async move { drop((timeout(limit, answering).await, place)) });
        }
    }
}

async fn handshake(incoming: Incoming, transport: Arc<Transport>, resolver: Arc<dyn RefResolver>) {
    let from = incoming.from();
    let complain = |rejection: HandshakeError| {
        if let HandshakeError::Incompatible(why) = rejection {
            transport.warnings.warn(format!("refused a connection from {from}: {why}"));
        }
    };
    let hello = match async { IncomingHandshake::read(incoming.accept().await?).await }.await {
        Ok(hello) => hello,
        Err(rejection) => return complain(rejection),
    };
    let is_peer = transport.local.check(&hello.peer).map_err(complain).is_ok();
    let is_for_me = hello.intended == Some(transport.local.id().incarnation);
    let open = || open_link(&transport, &resolver, &hello.peer.node, true).1;
    match (is_peer && is_for_me).then(open).flatten() {
        Some(driver) => drop(driver.send(hello)),
        None => hello.decline(&transport.local).await,
    }
}
