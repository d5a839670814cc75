//! Moving bytes between one connection and its link.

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
    Malformed(#[from] ProtocolViolation),
}

/// Of a loop that ends only with the connection.
type TransferResult = Result<std::convert::Infallible, TransferEnd>;

pub(super) async fn transfer(
    transport: &Transport,
    resolver: Arc<dyn RefResolver>,
    (link, epoch): (Arc<Link>, ConnectionEpoch),
    ControlChannel { connection, writer, reader, decoder }: ControlChannel,
    opening: Vec<u8>,
) -> TransferEnd {
    let session = Arc::new(ReceiveState::new(link.clone(), epoch));
    let (exports, limit) = (transport.exports.clone(), transport.settings.max_message);
    let frame_handler = FrameHandler::new(session.clone(), exports, resolver, limit);
    let talk = BusyPollHint { transport, is_on: AtomicBool::new(false) };
    let reading = StreamReader { transport, link: &link, frame_handler, busy_poll: &talk };
    let Err(ending) = tokio::select! {
        biased;
        ended = write_control(&link, epoch, writer, opening) => ended,
        ended = write_data(&link, epoch, &connection, &talk) => ended,
        ended = reading.run(&connection, reader, decoder) => ended,
        ended = read_datagrams(transport, &link, &connection) => ended,
        () = session.report_regularly() => pending().await,
    };
    ending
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
    opening: Vec<u8>,
) -> TransferResult {
    write(link, &mut writer, opening).await?;
    loop {
        write(link, &mut writer, link.next_control(epoch).await).await?;
    }
}

/// Writes are coalesced without a timer: each takes what has gathered during the one before.
async fn write_data(
    link: &Link,
    epoch: ConnectionEpoch,
    connection: &Connection,
    talk: &BusyPollHint<'_>,
) -> TransferResult {
    let mut writer = connection.open_data().await?;
    loop {
        let pieces = link.next_data(epoch).await;
        talk.request_if_active();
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

/// While a connection carries asks and replies, each frame is soon followed by another.
struct BusyPollHint<'a> {
    transport: &'a Transport,
    is_on: AtomicBool,
}

impl BusyPollHint<'_> {
    fn request_if_active(&self) {
        if self.is_on.load(Relaxed) {
            self.transport.platform.request_busy_poll();
        }
    }
}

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
        mut early: FrameDecoder,
    ) -> TransferResult {
        let mut accepting = pin!(connection.accept_data());
        self.handle_frames(&mut early, 0)?;
        let mut data = loop {
            tokio::select! {
                biased;
                read = control.read(early.input()) => self.handle_frames(&mut early, read?)?,
                data = &mut accepting => break data?,
            }
        };
        let (mut control_frames, mut data_frames) = (early, FrameDecoder::default());
        loop {
            tokio::select! {
                biased;
                read = control.read(control_frames.input()) => self.handle_frames(&mut control_frames, read?)?,
                read = data.read(data_frames.input()) => {
                    self.handle_frames(&mut data_frames, read?)?;
                    self.busy_poll.is_on.store(self.frame_handler.last_was_rpc(), Relaxed);
                    self.busy_poll.request_if_active();
                }
            }
        }
    }

    /// Acts on the frames that are complete, now that `read` more bytes have come.
    fn handle_frames(
        &mut self,
        decoder: &mut FrameDecoder,
        read: usize,
    ) -> Result<(), TransferEnd> {
        self.link.traffic.received.fetch_add(read as u64, Relaxed);
        self.frame_handler.read(decoder, |upward| match upward {
            PeerEvent::Membership(body) => {
                self.transport.emit(TransportEvent::Frame(self.link.peer.clone(), body));
                Ok(())
            }
            PeerEvent::Goodbye => Err(TransferEnd::Goodbye),
        })
    }
}
