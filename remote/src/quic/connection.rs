//! One connection, and its streams.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use quinn::{ReadError, VarInt, WriteError};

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
pub(crate) struct Connection(pub(super) quinn::Connection);

impl Connection {
    /// Opens the control stream. Only the node that dialled calls this method.
    pub(crate) async fn open_control(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        let (send, receive) = self.0.open_bi().await?;
        Ok(control_stream(send, receive))
    }

    pub(crate) async fn accept_control(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        let (send, receive) = self.0.accept_bi().await?;
        Ok(control_stream(send, receive))
    }

    pub(crate) async fn open_data(&self) -> Result<SendStream, ConnectionError> {
        Ok(SendStream(self.0.open_uni().await?))
    }

    /// Resolves when the peer first writes to its data stream.
    pub(crate) async fn accept_data(&self) -> Result<RecvStream, ConnectionError> {
        Ok(RecvStream(self.0.accept_uni().await?))
    }

    /// Sends a datagram. Errors are ignored, because any datagram may be lost.
    pub(crate) fn send_datagram(&self, datagram: Bytes) {
        let _ = self.0.send_datagram(datagram);
    }

    pub(crate) async fn next_datagram(&self) -> Result<Bytes, ConnectionError> {
        Ok(self.0.read_datagram().await?)
    }

    pub(crate) fn peer_socket(&self) -> SocketAddr {
        let socket = self.0.remote_address();
        SocketAddr::new(socket.ip().to_canonical(), socket.port())
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.0.rtt()
    }

    pub(crate) fn close(&self) {
        self.0.close(VarInt::from_u32(0), b"");
    }

    pub(crate) async fn closed(&self) {
        self.0.closed().await;
    }
}

/// Wraps the control stream, and gives its writes priority over the writes of the data stream.
fn control_stream(send: quinn::SendStream, receive: quinn::RecvStream) -> (SendStream, RecvStream) {
    // This fails only if the stream is already closed, and then the first write reports the error.
    let _ = send.set_priority(1);
    (SendStream(send), RecvStream(receive))
}

/// The sending part of a QUIC stream.
pub(crate) struct SendStream(quinn::SendStream);

impl SendStream {
    pub(crate) async fn write(&mut self, bytes: Vec<u8>) -> Result<(), ConnectionError> {
        self.0.write_chunk(bytes.into()).await.map_err(|error| match error {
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
