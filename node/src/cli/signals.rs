//! Requests to end the process.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::exit::CliError;

/// SIGTERM and Ctrl-C, which are caught from the moment that this is made.
#[cfg(unix)]
pub(super) struct ShutdownSignals(Signal, Signal);

#[cfg(unix)]
impl ShutdownSignals {
    pub(super) fn listen() -> Result<Self, CliError> {
        let listen = |kind| signal(kind).map_err(CliError::failed);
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
impl ShutdownSignals {
    pub(super) fn listen() -> Result<Self, CliError> {
        tokio::signal::windows::ctrl_c().map(Self).map_err(CliError::failed)
    }

    pub(super) async fn next(&mut self) {
        self.0.recv().await;
    }
}
