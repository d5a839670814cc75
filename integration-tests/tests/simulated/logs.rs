//! Captures the log of the simulation that runs on the current thread.

use std::cell::RefCell;
use std::io;

const FILTER: &str =
    "warn,openraft=off,airside_cluster=debug,airside_durable=debug,airside_remote=debug";

// This is `None` on the thread of a test that does not read the log.
thread_local!(static LOG: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) });

/// Writes to the current thread's buffer, so that parallel tests do not mix their logs.
struct ThreadLogWriter;

impl io::Write for ThreadLogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| {
            if let Some(log) = log {
                log.extend(bytes);
            }
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the lines since the last call, down to `debug`. The first call starts the recording.
pub(crate) fn take_log() -> Vec<String> {
    let logger = tracing_subscriber::fmt().with_env_filter(FILTER).with_ansi(false).without_time();
    let _ = logger.with_writer(|| ThreadLogWriter).try_init();
    let log = LOG.replace(Some(Vec::new())).unwrap_or_default();
    String::from_utf8(log).unwrap().lines().map(|line| line.trim_start().to_owned()).collect()
}

/// Like [`take_log`], but returns only the warnings and errors.
pub(crate) fn take_warnings() -> Vec<String> {
    let mut lines = take_log();
    lines.retain(|line| line.starts_with("WARN") || line.starts_with("ERROR"));
    lines
}

/// Panics unless a line since the last call contains each of `phrases`.
#[track_caller]
pub(crate) fn assert_logged(phrases: &[&str]) {
    let lines = take_log();
    for phrase in phrases {
        assert!(lines.iter().any(|line| line.contains(phrase)), "{phrase:?} was not logged");
    }
}
