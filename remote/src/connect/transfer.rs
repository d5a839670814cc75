//! Moving bytes between one connection and its link.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airside_core::internal::Directory;

use super::handshake::Channel;
use super::transport::{Event, Transport};
use crate::frame::{Decoder, Malformed};
use crate::link::{Epoch, Link};
use crate::quic::{Broken, Connection, Reader, Writer};
use crate::serve::{Intake, Session, Upward};

/// Why a transfer ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Ending {
    #[error("the peer has left")]
    Goodbye,
    #[error(transparent)]
    Broken(#[from] Broken),
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// Of a loop that ends only with the connection.
type Ended = Result<std::convert::Infallible, Ending>;

pub(super) async fn transfer(
    transport: &Transport,
    directory: Arc<dyn Directory>,
    (link, epoch): (Arc<Link>, Epoch),
    Channel { connection, writer, reader, decoder }: Channel,
    opening: Vec<u8>,
) -> Ending {
    let session = Arc::new(Session::new(link.clone(), epoch));
    let (exports, limit) = (transport.exports.clone(), transport.settings.max_message);
    let intake = Intake::new(session.clone(), exports, directory, limit);
    let talk = Talk { transport, is_on: AtomicBool::new(false) };
    let reading = Reading { transport, link: &link, intake, talk: &talk };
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

async fn write(link: &Link, writer: &mut Writer, bytes: Vec<u8>) -> Result<(), Broken> {
    link.traffic.sent.fetch_add(bytes.len() as u64, Relaxed);
    writer.write(bytes).await
}

async fn write_control(link: &Link, epoch: Epoch, mut writer: Writer, opening: Vec<u8>) -> Ended {
    write(link, &mut writer, opening).await?;
    loop {
        write(link, &mut writer, link.next_control(epoch).await).await?;
    }
}

/// Writes are coalesced without a timer: each takes what has gathered during the one before.
async fn write_data(link: &Link, epoch: Epoch, connection: &Connection, talk: &Talk<'_>) -> Ended {
    let mut writer = connection.open_data().await?;
    loop {
        let pieces = link.next_data(epoch).await;
        talk.goes_on();
        for piece in pieces {
            write(link, &mut writer, piece).await?;
        }
    }
}

async fn read_datagrams(transport: &Transport, link: &Link, connection: &Connection) -> Ended {
    loop {
        let datagram = connection.next_datagram().await?;
        transport.announce(Event::Datagram(link.peer.clone(), datagram));
    }
}

/// While a connection carries asks and replies, each frame is soon followed by another.
struct Talk<'a> {
    transport: &'a Transport,
    is_on: AtomicBool,
}

impl Talk<'_> {
    fn goes_on(&self) {
        if self.is_on.load(Relaxed) {
            self.transport.platform.expect_more();
        }
    }
}

struct Reading<'a> {
    transport: &'a Transport,
    link: &'a Link,
    intake: Intake,
    talk: &'a Talk<'a>,
}

impl Reading<'_> {
    async fn run(
        mut self,
        connection: &Connection,
        mut control: Reader,
        mut early: Decoder,
    ) -> Ended {
        let mut accepting = pin!(connection.accept_data());
        self.act(&mut early, 0)?;
        let mut data = loop {
            tokio::select! {
                biased;
                read = control.read(early.input()) => self.act(&mut early, read?)?,
                data = &mut accepting => break data?,
            }
        };
        let (mut control_frames, mut data_frames) = (early, Decoder::default());
        loop {
            tokio::select! {
                biased;
                read = control.read(control_frames.input()) => self.act(&mut control_frames, read?)?,
                read = data.read(data_frames.input()) => {
                    self.act(&mut data_frames, read?)?;
                    self.talk.is_on.store(self.intake.is_conversing(), Relaxed);
                    self.talk.goes_on();
                }
            }
        }
    }

    /// Acts on the frames that are complete, now that `read` more bytes have come.
    fn act(&mut self, decoder: &mut Decoder, read: usize) -> Result<(), Ending> {
        self.link.traffic.received.fetch_add(read as u64, Relaxed);
        self.intake.read(decoder, |upward| match upward {
            Upward::Membership(body) => {
                self.transport.announce(Event::Frame(self.link.peer.clone(), body));
                Ok(())
            }
            Upward::Goodbye => Err(Ending::Goodbye),
        })
    }
}
