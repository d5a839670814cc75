//! One connection, and its streams.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use quinn::{ReadError, VarInt, WriteError};

/// Why a connection is of no more use.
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
        const TLS_ALERTS: std::ops::Range<u64> = 0x100..0x200;
        match error {
            quinn::ConnectionError::TransportError(it) if TLS_ALERTS.contains(&it.code.into()) => {
                Self::Untrusted(it.reason)
            }
            quinn::ConnectionError::ConnectionClosed(it)
                if TLS_ALERTS.contains(&it.error_code.into()) =>
            {
                Self::Untrusted(String::from_utf8_lossy(&it.reason).into_owned())
            }
            quinn::ConnectionError::TimedOut => Self::TimedOut,
            other => Self::Other(other.to_string()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Connection(pub(super) quinn::Connection);

impl Connection {
    /// The dialler's end of the control stream, whose writes go before those of the data stream.
    pub(crate) async fn open_control(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        Ok(control(self.0.open_bi().await?))
    }

    pub(crate) async fn accept_control(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        Ok(control(self.0.accept_bi().await?))
    }

    pub(crate) async fn open_data(&self) -> Result<SendStream, ConnectionError> {
        Ok(SendStream(self.0.open_uni().await?))
    }

    /// Resolves when the peer first writes to its data stream.
    pub(crate) async fn accept_data(&self) -> Result<RecvStream, ConnectionError> {
        Ok(RecvStream(self.0.accept_uni().await?))
    }

    /// Datagrams may be lost, so a refusal is no error either.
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

fn control((send, receive): (quinn::SendStream, quinn::RecvStream)) -> (SendStream, RecvStream) {
    // On a stream that is closed already, the first write will say so.
    let _ = send.set_priority(1);
    (SendStream(send), RecvStream(receive))
}

pub(crate) struct SendStream(quinn::SendStream);

impl SendStream {
    pub(crate) async fn write(&mut self, bytes: Vec<u8>) -> Result<(), ConnectionError> {
        self.0.write_chunk(bytes.into()).await.map_err(|error| match error {
            WriteError::ConnectionLost(error) => error.into(),
            other => ConnectionError::Other(other.to_string()),
        })
    }
}

pub(crate) struct RecvStream(quinn::RecvStream);

impl RecvStream {
    /// Appends what has arrived to `buffer`, and returns how much that was. It is cancel safe.
    pub(crate) async fn read(&mut self, buffer: &mut Vec<u8>) -> Result<usize, ConnectionError> {
        let mut chunks = [const { Bytes::new() }; 12];
        let before = buffer.len();
        match self.0.read_chunks(&mut chunks).await {
            Ok(Some(count)) => chunks[..count].iter().for_each(|it| buffer.extend_from_slice(it)),
            Ok(None) => return Err(ConnectionError::Other("the peer ended a stream".into())),
            Err(ReadError::ConnectionLost(error)) => return Err(error.into()),
            Err(other) => return Err(ConnectionError::Other(other.to_string())),
        }
        Ok(buffer.len() - before)
    }
}
