//! The signals that ask the process to stop.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::exit::CliError;

/// Receives SIGTERM and Ctrl-C, which are caught from the moment that `listen` is called.
#[cfg(unix)]
pub(super) struct ShutdownSignals {
    terminate: Signal,
    interrupt: Signal,
}

#[cfg(unix)]
impl ShutdownSignals {
    pub(super) fn listen() -> Result<Self, CliError> {
        let listen = |kind| signal(kind).map_err(CliError::failed);
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
        })
    }

    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Receives Ctrl-C, which is caught from the moment that `listen` is called.
#[cfg(windows)]
pub(super) struct ShutdownSignals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl ShutdownSignals {
    pub(super) fn listen() -> Result<Self, CliError> {
        tokio::signal::windows::ctrl_c().map(Self).map_err(CliError::failed)
    }

    pub(super) async fn next(&mut self) {
        self.0.recv().await;
    }
}
