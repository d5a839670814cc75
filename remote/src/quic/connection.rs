//! One connection, and its streams.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quinn::{ReadError, VarInt, WriteError};

use super::congestion::send_window_of;
use super::endpoint::CONNECTION_WINDOW;
use super::send_window::SendWindow;

/// Why a connection failed or ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error("the two nodes do not have the same cluster secret, or certificate authority ({0:?})")]
    Untrusted(String),
    #[error("no answer")]
    TimedOut,
    #[error("{}", .0.escape_debug())]
    Other(String),
}

impl From<quinn::ConnectionError> for ConnectionError {
    fn from(error: quinn::ConnectionError) -> Self {
        // QUIC reports TLS alerts with these error codes (RFC 9000, section 20.1).
        const TLS_ALERTS: std::ops::Range<u64> = 0x100..0x200;
        match error {
            quinn::ConnectionError::TransportError(error)
                if TLS_ALERTS.contains(&error.code.into()) =>
            {
                Self::Untrusted(error.reason)
            }
            quinn::ConnectionError::ConnectionClosed(close)
                if TLS_ALERTS.contains(&close.error_code.into()) =>
            {
                Self::Untrusted(String::from_utf8_lossy(&close.reason).into_owned())
            }
            quinn::ConnectionError::TimedOut => Self::TimedOut,
            other => Self::Other(other.to_string()),
        }
    }
}

/// A QUIC connection to a peer. Clones refer to the same connection.
#[derive(Clone)]
pub(crate) struct Connection {
    quic: quinn::Connection,
    send_window: Arc<SendWindow>,
}

/// The priority of a stream. QUIC sends datagrams first, and then the stream of highest priority.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Priority {
    Data = 0,
    System = 1,
    Control = 2,
}

impl Connection {
    pub(super) fn new(quic: quinn::Connection) -> Self {
        Self { send_window: send_window_of(&quic), quic }
    }

    /// Opens the control stream. Only the node that dialled calls this method.
    pub(crate) async fn open_control(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        let (send, receive) = self.quic.open_bi().await?;
        Ok((self.send_stream(send, Priority::Control), RecvStream(receive)))
    }

    pub(crate) async fn accept_control(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        let (send, receive) = self.quic.accept_bi().await?;
        Ok((self.send_stream(send, Priority::Control), RecvStream(receive)))
    }

    /// Opens the data stream, which must be this node's first unidirectional stream.
    pub(crate) async fn open_data(&self) -> Result<SendStream, ConnectionError> {
        Ok(self.send_stream(self.quic.open_uni().await?, Priority::Data))
    }

    /// Opens the system stream, which must be this node's second unidirectional stream.
    pub(crate) async fn open_system(&self) -> Result<SendStream, ConnectionError> {
        Ok(self.send_stream(self.quic.open_uni().await?, Priority::System))
    }

    /// Returns the peer's data stream at the first call, and its system stream at the second. A
    /// stream appears when the peer first writes to it or to a later stream. This method is cancel
    /// safe.
    pub(crate) async fn accept_stream(&self) -> Result<RecvStream, ConnectionError> {
        Ok(RecvStream(self.quic.accept_uni().await?))
    }

    fn send_stream(&self, stream: quinn::SendStream, priority: Priority) -> SendStream {
        // This fails only if the stream is already closed, and then a write reports the error.
        let _ = stream.set_priority(priority as i32);
        SendStream { stream, connection: self.clone(), priority }
    }

    /// Lets the peer fill a long fast path. The peer must be one that limits its own writing.
    pub(crate) fn widen_receive_window(&self) {
        self.quic.set_receive_window(CONNECTION_WINDOW.into());
    }

    /// Returns how many bytes of the data stream may be inside QUIC at present.
    pub(crate) fn send_window(&self) -> usize {
        self.send_window.size() as usize
    }

    /// Sends a datagram. Errors are ignored, because any datagram may be lost.
    pub(crate) fn send_datagram(&self, datagram: Bytes) {
        let _ = self.quic.send_datagram(datagram);
    }

    pub(crate) async fn next_datagram(&self) -> Result<Bytes, ConnectionError> {
        Ok(self.quic.read_datagram().await?)
    }

    pub(crate) fn peer_socket(&self) -> SocketAddr {
        let socket = self.quic.remote_address();
        SocketAddr::new(socket.ip().to_canonical(), socket.port())
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.quic.rtt()
    }

    pub(crate) fn close(&self) {
        self.quic.close(VarInt::from_u32(0), b"");
    }

    pub(crate) async fn closed(&self) {
        self.quic.closed().await;
    }
}

/// The sending part of a QUIC stream.
pub(crate) struct SendStream {
    stream: quinn::SendStream,
    connection: Connection,
    priority: Priority,
}

impl SendStream {
    /// Writes `bytes`. Only the data stream waits for room in the connection's [`SendWindow`].
    pub(crate) async fn write(&mut self, bytes: Vec<u8>) -> Result<(), ConnectionError> {
        let Connection { quic, send_window } = &self.connection;
        let mut writing = pin!(self.stream.write_chunk(bytes.into()));
        let written = poll_fn(|cx| {
            if self.priority == Priority::Data {
                send_window.apply(quic);
                return writing.as_mut().poll(cx);
            }
            send_window.raise(quic);
            let written = writing.as_mut().poll(cx);
            send_window.apply(quic);
            written
        });
        written.await.map_err(|error| match error {
            WriteError::ConnectionLost(error) => error.into(),
            other => ConnectionError::Other(other.to_string()),
        })
    }
}

/// The receiving part of a QUIC stream.
pub(crate) struct RecvStream(quinn::RecvStream);

impl RecvStream {
    /// Appends the bytes that have arrived to `buffer`, and returns their number. This method is
    /// cancel safe.
    pub(crate) async fn read(&mut self, buffer: &mut Vec<u8>) -> Result<usize, ConnectionError> {
        let mut chunks = [const { Bytes::new() }; 12];
        let before = buffer.len();
        match self.0.read_chunks(&mut chunks).await {
            Ok(Some(count)) => {
                for chunk in &chunks[..count] {
                    buffer.extend_from_slice(chunk);
                }
            }
            Ok(None) => return Err(ConnectionError::Other("the peer ended a stream".into())),
            Err(ReadError::ConnectionLost(error)) => return Err(error.into()),
            Err(other) => return Err(ConnectionError::Other(other.to_string())),
        }
        Ok(buffer.len() - before)
    }
}
