//! The node's QUIC endpoint, which makes and accepts all connections on one socket.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use airside_core::Failure;
use airside_core::internal::util::Lock;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{
    ClientConfig, EndpointConfig, MtuDiscoveryConfig, Runtime as _, ServerConfig, TransportConfig,
    VarInt,
};
use quinn_proto::HashedConnectionIdGenerator;
use ring::hmac;

use super::congestion::ProbingCubicFactory;
use super::runtime::{InMemorySocket, QuinnRuntime};
use super::send_window::MAX_WINDOW;
use super::{Connection, ConnectionError};
use crate::platform::{Platform, Socket};
use crate::security::TlsConfig;

/// The receive window of each stream. It is large enough that the sender's own window is the limit.
const STREAM_WINDOW: u32 = MAX_WINDOW as u32;
/// All three streams share this receive window. Each can fill only its own part, so the data stream
/// never takes the room of the other two.
pub(super) const CONNECTION_WINDOW: u32 = 4 * STREAM_WINDOW;
/// The receive window of a connection until its peer announces a system stream. A release 1 node
/// writes as far ahead as this allows, and its lease renewals wait behind all that it has written.
const INITIAL_CONNECTION_WINDOW: u32 = 512 << 10;
/// This timeout is longer than membership takes to decide whether a silent node is down.
const IDLE_TIMEOUT_MS: u32 = 20_000;
const KEEP_ALIVE: Duration = Duration::from_secs(6);
/// The upper bound of path MTU discovery. With larger packets, a batch of packets is too large for
/// one system call.
const MAX_PACKET: u16 = 6000;
const DATAGRAM_BUFFER: usize = 64 << 10;

/// A QUIC endpoint that is both a client and a server.
#[derive(Clone)]
pub(crate) struct Endpoint {
    endpoint: quinn::Endpoint,
    /// All clones share it, so that they all dial with renewed certificates.
    client: Arc<Lock<ClientConfig>>,
    server_name: Option<Arc<str>>,
}

impl Endpoint {
    /// Creates the endpoint. The caller must be a task of the platform's spawner.
    pub(crate) fn new(
        platform: &dyn Platform,
        socket: Socket,
        tls: TlsConfig,
    ) -> Result<Self, Failure> {
        let reset_key = hmac::Key::new(hmac::HMAC_SHA256, &tls.reset_key);
        let id_key = tls.connection_id_key.first_chunk().copied().map_or(0, u64::from_le_bytes);
        let mut config = EndpointConfig::new(Arc::new(reset_key));
        config.max_udp_payload_size(MAX_PACKET)?;
        config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));
        config.rng_seed(platform.seed().map(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            std::array::from_fn(|_| random.u8(..))
        }));

        let server_name = tls.server_name.as_deref().map(Arc::from);
        let (server, client) = connection_configs(tls)?;
        let runtime = Arc::new(QuinnRuntime(platform.task_spawner()));
        let socket = match socket {
            Socket::Udp(socket) => runtime.wrap_udp_socket(socket)?,
            Socket::Simulated(address, socket) => Arc::new(InMemorySocket { address, socket }),
        };
        let endpoint =
            quinn::Endpoint::new_with_abstract_socket(config, Some(server), socket, runtime)?;
        Ok(Self { endpoint, client: Arc::new(Lock::new(client)), server_name })
    }

    /// Uses the certificates of `tls` for all later handshakes.
    pub(crate) fn set_tls(&self, tls: TlsConfig) -> Result<(), Failure> {
        let (server, client) = connection_configs(tls)?;
        self.endpoint.set_server_config(Some(server));
        *self.client.lock() = client;
        Ok(())
    }

    /// Connects to `socket`. Success does not prove that the peer accepts this node's certificate.
    /// Only the peer's `Welcome` frame proves that.
    pub(crate) async fn dial(
        &self,
        socket: SocketAddr,
        host: &str,
    ) -> Result<Connection, ConnectionError> {
        let server_name = self.server_name.as_deref().unwrap_or(host);
        let client = self.client.lock().clone();
        let connecting = self.endpoint.connect_with(client, socket, server_name);
        let connecting = connecting.map_err(|error| ConnectionError::Other(error.to_string()))?;
        Ok(Connection::new(connecting.await?))
    }

    pub(crate) async fn accept(&self) -> Option<Incoming> {
        self.endpoint.accept().await.map(Incoming)
    }

    pub(crate) fn connection_count(&self) -> usize {
        self.endpoint.open_connections()
    }

    /// Closes every connection, and waits until the peers have had time to learn of the close.
    pub(crate) async fn close(&self) {
        self.endpoint.close(VarInt::from_u32(0), b"");
        self.endpoint.wait_idle().await;
    }
}

fn connection_configs(tls: TlsConfig) -> Result<(ServerConfig, ClientConfig), Failure> {
    let transport = Arc::new(transport_config());
    let mut server = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls.server)?));
    server.transport_config(transport.clone()).migration(false);
    server.max_incoming(1024).incoming_buffer_size_total(4 << 20);
    let mut client = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls.client)?));
    client.transport_config(transport);
    Ok((server, client))
}

fn transport_config() -> TransportConfig {
    let mut transport = TransportConfig::default();
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(MAX_PACKET);
    transport
        .max_concurrent_bidi_streams(VarInt::from_u32(1))
        .max_concurrent_uni_streams(VarInt::from_u32(2))
        .stream_receive_window(STREAM_WINDOW.into())
        .receive_window(INITIAL_CONNECTION_WINDOW.into())
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
        .keep_alive_interval(Some(KEEP_ALIVE))
        .mtu_discovery_config(Some(discovery))
        .congestion_controller_factory(Arc::new(ProbingCubicFactory))
        .initial_rtt(Duration::from_millis(30))
        .datagram_receive_buffer_size(Some(DATAGRAM_BUFFER))
        .datagram_send_buffer_size(DATAGRAM_BUFFER);
    transport
}

/// An attempt to connect to this node, on which no work has been spent yet.
pub(crate) struct Incoming(quinn::Incoming);

impl Incoming {
    pub(crate) fn remote_address(&self) -> SocketAddr {
        self.0.remote_address()
    }

    /// Returns whether the client has proved that it receives packets at its address.
    pub(crate) fn is_validated(&self) -> bool {
        self.0.remote_address_validated()
    }

    /// Sends a Retry packet, which makes the client connect again with proof of its address. This
    /// node keeps no state for the attempt.
    pub(crate) fn retry(self) {
        let _ = self.0.retry();
    }

    pub(crate) async fn accept(self) -> Result<Connection, ConnectionError> {
        Ok(Connection::new(self.0.accept()?.await?))
    }
}

#[cfg(test)]
mod tests {
    use airside_core::Config;
    use futures_util::FutureExt;

    use super::*;
    use crate::security::Credentials;
    use crate::{OsPlatform, RemoteSettings};

    #[tokio::test]
    async fn a_peer_can_write_only_as_far_ahead_as_in_release_1_until_the_window_is_widened() {
        let settings = RemoteSettings::read(&Config::default()).unwrap();
        let platform = OsPlatform::start(&settings).await.unwrap();
        let [(dialer, _), (listener, address)] = [(); 2].map(|()| {
            let socket = platform.bind("127.0.0.1:0".parse().unwrap()).unwrap();
            let address = socket.address().unwrap();
            let tls = TlsConfig::new(&Credentials::Development, &address.into()).unwrap();
            (Endpoint::new(&platform, socket, tls).unwrap(), address)
        });
        let accepting = async { listener.accept().await.unwrap().accept().await };
        let (sender, receiver) = tokio::join!(dialer.dial(address, "127.0.0.1"), accepting);
        let receiver = receiver.unwrap();
        let mut stream = sender.unwrap().open_system().await.unwrap();

        stream.write(vec![0; 512 << 10]).await.unwrap();
        assert_eq!(stream.write(vec![0]).now_or_never(), None);
        receiver.widen_receive_window();
        stream.write(vec![0; 2 << 20]).await.unwrap();
    }
}
