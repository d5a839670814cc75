//! Answering those who dial this node.

use std::sync::Arc;

use airside_core::internal::Directory;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::driver::open_link;
use super::handshake::{Hello, Rejection};
use super::transport::Transport;
use crate::quic::{Endpoint, Knock};

/// The most handshakes under way at once. Further diallers get no answer, and try again.
const MAX_HANDSHAKES: usize = 256;
/// With this many under way a dialler must first prove its address, so that datagrams with forged
/// senders cannot take all the places.
const UNPROVEN_HANDSHAKES: usize = 64;

pub(crate) async fn accept_all(
    endpoint: Endpoint,
    transport: Arc<Transport>,
    directory: Arc<dyn Directory>,
) {
    let places = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Some(knock) = endpoint.next_knock().await {
        let under_way = MAX_HANDSHAKES - places.available_permits();
        if under_way >= UNPROVEN_HANDSHAKES && !knock.is_validated() {
            knock.ask_for_proof();
        } else if let Ok(place) = places.clone().try_acquire_owned() {
            let answering = answer(knock, transport.clone(), directory.clone());
            let limit = transport.settings.connect_timeout;
            transport.runner.spawn(async move { drop((timeout(limit, answering).await, place)) });
        }
    }
}

async fn answer(knock: Knock, transport: Arc<Transport>, directory: Arc<dyn Directory>) {
    let from = knock.from();
    let complain = |rejection: Rejection| {
        if let Rejection::Foreign(why) = rejection {
            transport.complaints.warn(format!("refused a connection from {from}: {why}"));
        }
    };
    let hello = match async { Hello::read(knock.accept().await?).await }.await {
        Ok(hello) => hello,
        Err(rejection) => return complain(rejection),
    };
    let is_peer = transport.me.check(&hello.peer).map_err(complain).is_ok();
    let is_for_me = hello.intended == Some(transport.me.id().incarnation);
    let open = || open_link(&transport, &directory, &hello.peer.node, true).1;
    match (is_peer && is_for_me).then(open).flatten() {
        Some(driver) => drop(driver.send(hello)),
        None => hello.decline(&transport.me).await,
    }
}
