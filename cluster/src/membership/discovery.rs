//! Finding the nodes at an address. Discovery only reports nodes, and never removes a member.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use airside_remote::{Address, HandshakeError, Network, NodeId};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

const SEED_PERIOD: Duration = Duration::from_secs(1);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
/// The most socket addresses of one host name that are tried in one round.
const MAX_ATTEMPTS: usize = 64;

/// Polls `seed` forever, and calls `on_found` for each other node there to which this node has no
/// connection.
pub(super) async fn follow_seed(network: &Network, seed: Address, on_found: impl Fn(NodeId)) {
    let mut known = BTreeMap::new();
    loop {
        known.retain(|_, node| node == network.id() || network.socket_of(node).is_some());
        discovery_round(network, &seed, &mut known, &on_found).await;
        sleep(SEED_PERIOD).await;
    }
}

/// Polls `address` once, and calls `on_found` for each other node there.
pub(crate) async fn discover(network: &Network, address: &Address, on_found: impl Fn(NodeId)) {
    discovery_round(network, address, &mut BTreeMap::new(), &on_found).await;
}

/// Resolves `address`, and identifies the node at each socket address that is not yet `known`.
async fn discovery_round(
    network: &Network,
    address: &Address,
    known: &mut BTreeMap<SocketAddr, NodeId>,
    on_found: &impl Fn(NodeId),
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
    while let Some((socket, result)) = attempts.next().await {
        match result {
            Ok(node) => {
                known.insert(socket, node.clone());
                if node != *network.id() {
                    on_found(node);
                }
            }
            Err(HandshakeError::Incompatible(why)) => {
                network.warn_throttled(format!("cannot join {socket}: {why}"))
            }
            Err(error) => tracing::debug!(%socket, "cannot join yet: {error}"),
        }
    }
}
