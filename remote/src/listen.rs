//! Binds a node's socket, and chooses the address that the node advertises.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use crate::address::Address;
use crate::platform::{Platform, Socket, sockets_of};
use crate::settings::RemoteSettings;

/// This address is reserved for documentation, so it is reached through the default route.
const DEFAULT_ROUTE_PROBE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), 9);

/// Why a node's network could not start.
#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    /// The settings cannot work together.
    #[error("{0}")]
    Settings(String),
    /// The address could not be resolved or bound.
    #[error("cannot listen on UDP {0}: {1}")]
    Bind(Address, io::Error),
}

/// A node's socket, with the address that it is bound to and the address that other nodes dial.
pub(crate) struct BoundSocket {
    pub(crate) socket: Socket,
    pub(crate) bound: SocketAddr,
    pub(crate) advertised: Address,
}

pub(crate) async fn listen(
    platform: &dyn Platform,
    settings: &RemoteSettings,
    seeds: &[Address],
) -> Result<BoundSocket, ListenError> {
    let bind = &settings.bind;
    let bind_error = |error| ListenError::Bind(bind.clone(), error);
    let mut sockets = sockets_of(platform, bind).await.map_err(bind_error)?;
    // Prefer IPv4 if the name has addresses of both IP versions.
    sockets.sort_by_key(SocketAddr::is_ipv6);
    let is_simulated = platform.seed().is_some();
    let is_unauthenticated = !settings.has_credentials() && !is_simulated;
    if is_unauthenticated && !sockets[0].ip().is_loopback() {
        return Err(ListenError::Settings(format!(
            "{bind} is not a loopback address, so the node needs a cluster secret: \
             set AIRSIDE_SECRET to the output of `airside keygen`, the same on every node"
        )));
    }
    let socket = platform.bind(sockets[0]).map_err(bind_error)?;
    let bound = socket.address().map_err(bind_error)?;
    if is_unauthenticated {
        tracing::warn!("no cluster secret is set, so any process on this machine can join");
    }
    let advertised = match &settings.advertise {
        Some(address) if address.port() == 0 => address.with_port(bound.port()),
        Some(address) => address.clone(),
        None if bound.ip().is_unspecified() => {
            SocketAddr::new(own_ip(platform, bound, seeds).await?, bound.port()).into()
        }
        None => bound.into(),
    };
    Ok(BoundSocket { socket, bound, advertised })
}

/// Returns the IP address of the interface that leads to the seeds. If no seed has a route, it uses
/// the interface of the default route.
async fn own_ip(
    platform: &dyn Platform,
    bound: SocketAddr,
    seeds: &[Address],
) -> Result<IpAddr, ListenError> {
    // Connecting a UDP socket picks the route, and sends nothing.
    let local_address_for = |target: &SocketAddr| {
        let socket = UdpSocket::bind((bound.ip(), 0)).ok()?;
        socket.connect(target).and_then(|()| socket.local_addr()).ok()
    };
    let mut own = None;
    for seed in seeds {
        own =
            sockets_of(platform, seed).await.unwrap_or_default().iter().find_map(local_address_for);
        if own.is_some() {
            break;
        }
    }
    match own.or_else(|| local_address_for(&DEFAULT_ROUTE_PROBE)) {
        Some(own) => Ok(own.ip().to_canonical()),
        None => Err(ListenError::Settings(format!(
            "other nodes cannot dial {bound}; set airside.remote.advertise"
        ))),
    }
}
