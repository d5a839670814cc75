//! Serves one connection, and closes it when its client takes too long.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use airside_core::internal::util::{Lock, Observable, deadline_after};
use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use super::connections::ConnectionEntry;
use super::settings::Timeouts;

/// The size of a connection's read buffer, which is also the limit on a request's head.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// What all connections of a server share.
pub(super) struct ConnectionContext {
    pub(super) routes: TowerToHyperService<Router>,
    pub(super) timeouts: Timeouts,
    pub(super) is_stopping: Observable<bool>,
}

/// Answers requests until the client closes the connection or is too slow, or the server stops.
pub(super) async fn serve(
    mut stream: TcpStream,
    entry: Arc<ConnectionEntry>,
    context: Arc<ConnectionContext>,
) {
    let _ = stream.set_nodelay(true);
    let timer = Lock::new(ClientTimer::new(context.timeouts));
    let service = service_fn(|mut request: Request<Incoming>| {
        timer.lock().begin_request();
        request.extensions_mut().insert(entry.clone());
        let responding = context.routes.call(request);
        async {
            let response = responding.await;
            timer.lock().end_request();
            response
        }
    });
    let io = TokioIo::new(TimedStream { stream: &mut stream, timer: &timer, entry: &entry });
    let mut connection =
        Box::pin(http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).serve_connection(io, service));
    tokio::select! {
        biased;
        _ = &mut connection => {}
        () = expired(&timer) => return debug!("closing an HTTP connection that has timed out"),
        () = context.stopping() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
            return;
        }
    }
    drop(connection);

    // The client may still be sending a body that was refused. Closing a socket with unread data
    // resets the connection, and the client would lose the response (RFC 9112, section 9.6).
    let mut sink = tokio::io::sink();
    tokio::select! {
        biased;
        () = context.stopping() => {}
        _ = timeout(context.timeouts.client, tokio::io::copy(&mut stream, &mut sink)) => {}
    }
}

impl ConnectionContext {
    async fn stopping(&self) {
        self.is_stopping.until(|is_stopping| is_stopping.then_some(())).await;
    }
}

/// Resolves when the deadline of `timer` has passed. Only polling the connection moves that
/// deadline, so this future must be polled after the connection each time.
async fn expired(timer: &Lock<ClientTimer>) {
    let mut sleep = pin!(sleep(std::time::Duration::ZERO));
    std::future::poll_fn(|cx| {
        let Some(deadline) = timer.lock().deadline() else { return Poll::Pending };
        if sleep.deadline() != deadline {
            sleep.as_mut().reset(deadline);
        }
        sleep.as_mut().poll(cx)
    })
    .await;
}

/// Tracks what a connection waits for from its client, and until when.
struct ClientTimer {
    timeouts: Timeouts,
    phase: Phase,
    /// While the socket's send buffer is full, the time by which the client must read from it.
    write_deadline: Option<Instant>,
}

enum Phase {
    /// The head of a request must be complete by this time. More bytes do not extend it.
    Head(Instant),
    /// A route's handler is running, and has its own timeouts.
    Request,
    /// The next request must begin by this time.
    Idle(Instant),
}

impl ClientTimer {
    fn new(timeouts: Timeouts) -> Self {
        Self { timeouts, phase: Phase::Head(deadline_after(timeouts.client)), write_deadline: None }
    }

    fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Head(deadline) | Phase::Idle(deadline) => self.write_deadline.or(Some(deadline)),
            Phase::Request => self.write_deadline,
        }
    }

    fn begin_request(&mut self) {
        self.phase = Phase::Request;
    }

    fn end_request(&mut self) {
        self.phase = Phase::Idle(deadline_after(self.timeouts.idle));
    }

    fn handle_read(&mut self) {
        if let Phase::Idle(_) = self.phase {
            self.phase = Phase::Head(deadline_after(self.timeouts.client));
        }
    }

    fn handle_written(&mut self) {
        self.write_deadline = None;
        // The connection is idle only from the last byte of the response.
        if let Phase::Idle(deadline) = &mut self.phase {
            *deadline = deadline_after(self.timeouts.idle);
        }
    }

    fn handle_write_blocked(&mut self) {
        self.write_deadline.get_or_insert_with(|| deadline_after(self.timeouts.client));
    }
}

/// A socket that reports its progress to the connection's timer and to the table of connections.
struct TimedStream<'a> {
    stream: &'a mut TcpStream,
    timer: &'a Lock<ClientTimer>,
    entry: &'a ConnectionEntry,
}

impl AsyncRead for TimedStream<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut *self.stream).poll_read(cx, buffer))?;
        self.timer.lock().handle_read();
        self.entry.mark_active();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TimedStream<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices);
        if written.is_ready() {
            self.timer.lock().handle_written();
            self.entry.mark_active();
        } else {
            self.timer.lock().handle_write_blocked();
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_wait_for_the_client_has_a_deadline() {
        let timeouts = Timeouts { client: Duration::from_secs(10), idle: Duration::from_secs(60) };
        let mut timer = ClientTimer::new(timeouts);
        // The events are one second apart. Each row has the seconds that are left after its event.
        let rows: [(fn(&mut ClientTimer), _); 9] = [
            (ClientTimer::handle_read, Some(9)),
            (ClientTimer::handle_read, Some(8)),
            (ClientTimer::begin_request, None),
            (ClientTimer::handle_read, None),
            (ClientTimer::end_request, Some(60)),
            (ClientTimer::handle_write_blocked, Some(10)),
            (ClientTimer::handle_write_blocked, Some(9)),
            (ClientTimer::handle_written, Some(60)),
            (ClientTimer::handle_read, Some(10)),
        ];
        for (row, (event, expected)) in rows.into_iter().enumerate() {
            tokio::time::advance(Duration::from_secs(1)).await;
            event(&mut timer);
            let left = timer.deadline().map(|deadline| (deadline - Instant::now()).as_secs());
            assert_eq!(left, expected, "row {row}");
        }
    }
}
