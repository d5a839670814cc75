//! Finding nodes at addresses. Discovery only ever adds: it is not membership.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use airside_remote::{Address, HandshakeError, Network, NodeId};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

const SEED_PERIOD: Duration = Duration::from_secs(1);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
/// The most addresses of one name that are tried in one round.
const MAX_ATTEMPTS: usize = 64;

/// Calls `met` with each other node at `seed` that this one has no connection to, for ever.
pub(super) async fn follow_seed(network: &Network, seed: Address, met: impl Fn(NodeId)) {
    let mut known = BTreeMap::new();
    loop {
        known.retain(|_, node| node == network.id() || network.socket_of(node).is_some());
        round(network, &seed, &mut known, &met).await;
        sleep(SEED_PERIOD).await;
    }
}

/// Calls `met` with each other node at `address`, once.
pub(crate) async fn discover(network: &Network, address: &Address, met: impl Fn(NodeId)) {
    round(network, address, &mut BTreeMap::new(), &met).await;
}

async fn round(
    network: &Network,
    address: &Address,
    known: &mut BTreeMap<SocketAddr, NodeId>,
    met: &impl Fn(NodeId),
) {
    let sockets = match timeout(RESOLVE_TIMEOUT, network.sockets_of(address)).await {
        Ok(Ok(sockets)) => sockets,
        Ok(Err(error)) => {
            return network.warn_throttled(format!("cannot use {address} yet: {error}"));
        }
        Err(_) => {
            return network
                .warn_throttled(format!("cannot use {address} yet: DNS does not answer"));
        }
    };
    let unknown = sockets.into_iter().filter(|socket| !known.contains_key(socket));
    let identify = |socket| async move { (socket, network.identify(socket, address.host()).await) };
    let mut attempts: FuturesUnordered<_> = unknown.take(MAX_ATTEMPTS).map(identify).collect();
    while let Some((socket, outcome)) = attempts.next().await {
        match outcome {
            Ok(node) => {
                known.insert(socket, node.clone());
                Some(node).filter(|node| node != network.id()).map(met);
            }
            Err(HandshakeError::Incompatible(why)) => {
                network.warn_throttled(format!("cannot join {socket}: {why}"))
            }
            Err(rejection) => tracing::debug!(%socket, "cannot join yet: {rejection}"),
        }
    }
}
