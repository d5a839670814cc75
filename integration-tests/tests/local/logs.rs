//! Captures the library's log output.
//!
//! All tests share one log, so each test must search for names that no other test uses.

use std::io;
use std::sync::{Mutex, Once};

static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Appends each log line to [`LOG`].
struct Writer;

impl io::Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().push(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts capturing. Only the first call has an effect.
pub(crate) fn capture() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing_subscriber::fmt().with_ansi(false).with_writer(|| Writer).init());
}

/// Returns how many log lines contain all of `parts`.
pub(crate) fn count(parts: &[&str]) -> usize {
    let log = LOG.lock().unwrap();
    log.iter().filter(|line| parts.iter().all(|part| line.contains(part))).count()
}
