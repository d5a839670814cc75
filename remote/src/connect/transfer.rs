//! Moves bytes between one connection and its link.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airside_core::internal::wire::RefResolver;

use super::handshake::ControlChannel;
use super::transport::{Transport, TransportEvent};
use crate::frame::{FrameDecoder, ProtocolViolation};
use crate::inbound::{FrameHandler, PeerEvent, ReceiveState};
use crate::link::{ConnectionEpoch, Link};
use crate::quic::{Connection, ConnectionError, RecvStream, SendStream};

/// Why a transfer ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum TransferEnd {
    #[error("the peer has left")]
    Goodbye,
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error(transparent)]
    Violation(#[from] ProtocolViolation),
}

/// The result of a loop that ends only with the connection.
type TransferResult = Result<std::convert::Infallible, TransferEnd>;

/// Writes the link's queues to the connection and handles the peer's frames, until the connection
/// ends.
pub(super) async fn transfer(
    transport: &Transport,
    resolver: Arc<dyn RefResolver>,
    link: Arc<Link>,
    epoch: ConnectionEpoch,
    channel: ControlChannel,
    unsent_welcome: Vec<u8>,
) -> TransferEnd {
    let ControlChannel { connection, writer, reader, decoder } = channel;
    let receive_state = Arc::new(ReceiveState::new(link.clone(), epoch));
    let frame_handler = FrameHandler::new(
        receive_state.clone(),
        transport.exports.clone(),
        resolver,
        transport.settings.max_message,
    );
    let busy_poll = BusyPollHint { transport, is_active: AtomicBool::new(false) };
    let stream_reader =
        StreamReader { transport, link: &link, frame_handler, busy_poll: &busy_poll };
    let Err(end) = tokio::select! {
        biased;
        result = write_control(&link, epoch, writer, unsent_welcome) => result,
        result = write_data(&link, epoch, &connection, &busy_poll) => result,
        result = stream_reader.run(&connection, reader, decoder) => result,
        result = read_datagrams(transport, &link, &connection) => result,
        () = receive_state.report_periodically() => pending().await,
    };
    end
}

async fn write(
    link: &Link,
    writer: &mut SendStream,
    bytes: Vec<u8>,
) -> Result<(), ConnectionError> {
    link.traffic.sent.fetch_add(bytes.len() as u64, Relaxed);
    writer.write(bytes).await
}

async fn write_control(
    link: &Link,
    epoch: ConnectionEpoch,
    mut writer: SendStream,
    unsent_welcome: Vec<u8>,
) -> TransferResult {
    write(link, &mut writer, unsent_welcome).await?;
    loop {
        write(link, &mut writer, link.next_control(epoch).await).await?;
    }
}

/// Writes the data stream. Writes are coalesced without a timer: each write takes the frames that
/// were queued during the previous write.
async fn write_data(
    link: &Link,
    epoch: ConnectionEpoch,
    connection: &Connection,
    busy_poll: &BusyPollHint<'_>,
) -> TransferResult {
    let mut writer = connection.open_data().await?;
    loop {
        let pieces = link.next_data(epoch).await;
        busy_poll.request_if_active();
        for piece in pieces {
            write(link, &mut writer, piece).await?;
        }
    }
}

async fn read_datagrams(
    transport: &Transport,
    link: &Link,
    connection: &Connection,
) -> TransferResult {
    loop {
        let datagram = connection.next_datagram().await?;
        transport.emit(TransportEvent::Datagram(link.peer.clone(), datagram));
    }
}

/// Requests busy polling while a connection carries asks and replies, because each such frame is
/// soon followed by another.
struct BusyPollHint<'a> {
    transport: &'a Transport,
    is_active: AtomicBool,
}

impl BusyPollHint<'_> {
    fn request_if_active(&self) {
        if self.is_active.load(Relaxed) {
            self.transport.platform.request_busy_poll();
        }
    }
}

/// Reads the control stream and the peer's data stream, and passes their frames to the handler.
struct StreamReader<'a> {
    transport: &'a Transport,
    link: &'a Link,
    frame_handler: FrameHandler,
    busy_poll: &'a BusyPollHint<'a>,
}

impl StreamReader<'_> {
    async fn run(
        mut self,
        connection: &Connection,
        mut control: RecvStream,
        mut control_frames: FrameDecoder,
    ) -> TransferResult {
        let mut accepting = pin!(connection.accept_data());
        // The handshake may have read frames that followed the peer's first frame.
        self.handle_frames(&mut control_frames, 0)?;
        // The data stream appears only when the peer first writes to it.
        let mut data = loop {
            tokio::select! {
                biased;
                read = control.read(control_frames.input()) => {
                    self.handle_frames(&mut control_frames, read?)?;
                }
                data = &mut accepting => break data?,
            }
        };
        let mut data_frames = FrameDecoder::default();
        loop {
            tokio::select! {
                biased;
                read = control.read(control_frames.input()) => {
                    self.handle_frames(&mut control_frames, read?)?;
                }
                read = data.read(data_frames.input()) => {
                    self.handle_frames(&mut data_frames, read?)?;
                    self.busy_poll.is_active.store(self.frame_handler.last_was_rpc(), Relaxed);
                    self.busy_poll.request_if_active();
                }
            }
        }
    }

    /// Handles the complete frames in `decoder`, which has just received `bytes_read` more bytes.
    fn handle_frames(
        &mut self,
        decoder: &mut FrameDecoder,
        bytes_read: usize,
    ) -> Result<(), TransferEnd> {
        self.link.traffic.received.fetch_add(bytes_read as u64, Relaxed);
        self.frame_handler.handle_frames(decoder, |event| match event {
            PeerEvent::Membership(body) => {
                self.transport.emit(TransportEvent::Frame(self.link.peer.clone(), body));
                Ok(())
            }
            PeerEvent::Goodbye => Err(TransferEnd::Goodbye),
        })
    }
}
