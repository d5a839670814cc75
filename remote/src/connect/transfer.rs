//! Moves bytes between one connection and its link.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airside_core::internal::wire::RefResolver;

use super::handshake::ControlChannel;
use super::transport::{Transport, TransportEvent};
use crate::channel::{ChannelEvent, ChannelSender};
use crate::frame::{FrameDecoder, ProtocolViolation};
use crate::inbound::{FrameHandler, PeerEvent, ReceiveState};
use crate::link::{ConnectionEpoch, Link};
use crate::quic::{Connection, ConnectionError, RecvStream, SendStream};
use crate::traffic_class::TrafficClass;

/// The most bytes that one write takes from a queue, apart from the segment that crosses the limit.
const MAX_WRITE: usize = 64 << 10;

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

/// The transfer of a link's frames over one connection.
pub(super) struct Transfer<'a> {
    pub(super) transport: &'a Transport,
    pub(super) link: &'a Arc<Link>,
    pub(super) epoch: ConnectionEpoch,
    /// If this is false, the data stream carries both classes of traffic.
    pub(super) has_system_stream: bool,
    /// Whether the last frame in the peer's data stream was an ask or a reply.
    pub(super) carries_asks: AtomicBool,
}

impl Transfer<'_> {
    /// Writes the link's queues to the connection and handles the peer's frames, until the
    /// connection ends.
    pub(super) async fn run(
        &self,
        resolver: Arc<dyn RefResolver>,
        channel: ControlChannel,
        unsent_welcome: Vec<u8>,
    ) -> TransferEnd {
        let ControlChannel { connection, writer, reader, decoder } = channel;
        if self.has_system_stream {
            connection.widen_receive_window();
        }
        let receive_state = Arc::new(ReceiveState::new(self.link.clone(), self.epoch));
        let frame_handler = FrameHandler::new(
            receive_state.clone(),
            self.transport.exports.clone(),
            resolver,
            self.transport.settings.max_message,
        );
        let goodbyes_left = if self.has_system_stream { 2 } else { 1 };
        let stream_reader = StreamReader { transfer: self, frame_handler, goodbyes_left };
        let Err(end) = tokio::select! {
            biased;
            result = self.write_control(writer, unsent_welcome) => result,
            result = self.write_messages(&connection) => result,
            result = stream_reader.run(&connection, reader, decoder) => result,
            result = self.read_datagrams(&connection) => result,
            () = receive_state.report_changes() => pending().await,
        };
        end
    }

    async fn write(&self, writer: &mut SendStream, bytes: Vec<u8>) -> Result<(), ConnectionError> {
        self.link.traffic.sent.fetch_add(bytes.len() as u64, Relaxed);
        writer.write(bytes).await
    }

    async fn write_control(&self, mut writer: SendStream, welcome: Vec<u8>) -> TransferResult {
        self.write(&mut writer, welcome).await?;
        loop {
            self.write(&mut writer, self.link.next_control(self.epoch).await).await?;
        }
    }

    /// Opens and writes the data stream, and the system stream if the peer has one.
    async fn write_messages(&self, connection: &Connection) -> TransferResult {
        let data = connection.open_data().await?;
        if !self.has_system_stream {
            return self.write_queues(connection, data, &TrafficClass::ALL).await;
        }
        let system = connection.open_system().await?;
        tokio::select! {
            biased;
            result = self.write_queues(connection, system, &[TrafficClass::System]) => result,
            result = self.write_queues(connection, data, &[TrafficClass::User]) => result,
        }
    }

    /// Writes the frames of `classes` to one stream. Writes are coalesced without a timer: each
    /// write takes the frames that were queued during the previous write.
    async fn write_queues(
        &self,
        connection: &Connection,
        mut writer: SendStream,
        classes: &[TrafficClass],
    ) -> TransferResult {
        loop {
            // Frames that have left the queue can no longer be overtaken, so on a slow path a write
            // takes only one segment.
            let write_size = (connection.send_window() / 8).clamp(1, MAX_WRITE);
            let pieces = self.link.next_frames(self.epoch, classes, write_size).await;
            if classes.contains(&TrafficClass::User) {
                self.busy_poll_for_asks();
            }
            for piece in pieces {
                self.write(&mut writer, piece).await?;
            }
        }
    }

    async fn read_datagrams(&self, connection: &Connection) -> TransferResult {
        loop {
            let datagram = connection.next_datagram().await?;
            self.transport.emit(TransportEvent::Datagram(self.link.peer.clone(), datagram));
        }
    }

    /// Requests busy polling while the data streams carry asks and replies, because each such frame
    /// is soon followed by another.
    fn busy_poll_for_asks(&self) {
        if self.carries_asks.load(Relaxed) {
            self.transport.platform.request_busy_poll();
        }
    }
}

/// One of the peer's streams, with its undecoded bytes.
#[derive(Default)]
struct InboundStream {
    /// `None` until the peer has opened the stream.
    stream: Option<RecvStream>,
    frames: FrameDecoder,
}

impl InboundStream {
    /// Reads more bytes, and returns their number. This method is cancel safe.
    async fn read(&mut self) -> Result<usize, ConnectionError> {
        match &mut self.stream {
            Some(stream) => stream.read(self.frames.input()).await,
            None => pending().await,
        }
    }
}

/// Reads the peer's streams, and passes their frames to the handler.
struct StreamReader<'a> {
    transfer: &'a Transfer<'a>,
    frame_handler: FrameHandler,
    /// A peer that leaves ends each of its unidirectional streams with a `Goodbye`.
    goodbyes_left: u8,
}

impl StreamReader<'_> {
    async fn run(
        mut self,
        connection: &Connection,
        control_stream: RecvStream,
        control_frames: FrameDecoder,
    ) -> TransferResult {
        let mut control = InboundStream { stream: Some(control_stream), frames: control_frames };
        let mut system = InboundStream::default();
        let mut data = InboundStream::default();
        let mut accepting = pin!(connection.accept_stream());
        // The handshake may have read frames that followed the peer's first frame.
        self.handle_frames(&mut control, TrafficClass::User, 0)?;
        loop {
            let expects_stream = data.stream.is_none()
                || (self.transfer.has_system_stream && system.stream.is_none());
            tokio::select! {
                biased;
                read = control.read() => {
                    self.handle_frames(&mut control, TrafficClass::User, read?)?;
                }
                accepted = &mut accepting, if expects_stream => {
                    let next = if data.stream.is_none() { &mut data } else { &mut system };
                    next.stream = Some(accepted?);
                    accepting.set(connection.accept_stream());
                }
                read = system.read() => {
                    self.handle_frames(&mut system, TrafficClass::System, read?)?;
                }
                read = data.read() => {
                    self.handle_frames(&mut data, TrafficClass::User, read?)?;
                    self.transfer.carries_asks.store(self.frame_handler.last_was_rpc(), Relaxed);
                    self.transfer.busy_poll_for_asks();
                }
            }
        }
    }

    /// Handles the complete frames of `stream`, which has just received `bytes_read` more bytes.
    fn handle_frames(
        &mut self,
        stream: &mut InboundStream,
        class: TrafficClass,
        bytes_read: usize,
    ) -> Result<(), TransferEnd> {
        let Transfer { transport, link, epoch, .. } = *self.transfer;
        link.traffic.received.fetch_add(bytes_read as u64, Relaxed);
        self.frame_handler.handle_frames(&mut stream.frames, class, |event| match event {
            PeerEvent::Membership(body) => {
                transport.emit(TransportEvent::Frame(link.peer.clone(), body));
                Ok(())
            }
            PeerEvent::Chunk(channel, chunk) => {
                let connection = ChannelSender::new(link.clone(), epoch);
                let event = ChannelEvent::Received(connection, channel, chunk);
                let _ = transport.channel_events.send(event);
                Ok(())
            }
            PeerEvent::Goodbye => {
                self.goodbyes_left -= 1;
                if self.goodbyes_left == 0 { Err(TransferEnd::Goodbye) } else { Ok(()) }
            }
        })
    }
}
