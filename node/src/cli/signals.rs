//! Requests to end the process.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::exit::Exit;

/// SIGTERM and Ctrl-C, which are caught from the moment that this is made.
#[cfg(unix)]
pub(super) struct Signals(Signal, Signal);

#[cfg(unix)]
impl Signals {
    pub(super) fn listen() -> Result<Self, Exit> {
        let listen = |kind| signal(kind).map_err(Exit::failed);
        Ok(Self(listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?))
    }

    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

/// Ctrl-C, which is caught from the moment that this is made.
#[cfg(windows)]
pub(super) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub(super) fn listen() -> Result<Self, Exit> {
        tokio::signal::windows::ctrl_c().map(Self).map_err(Exit::failed)
    }

    pub(super) async fn next(&mut self) {
        self.0.recv().await;
    }
}
