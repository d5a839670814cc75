//! Captures the log of the simulation that runs on the current thread.

use std::cell::RefCell;
use std::io;

thread_local!(static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

/// Writes to the current thread's buffer, so that parallel tests do not mix their logs.
struct ThreadLogWriter;

impl io::Write for ThreadLogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.extend(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the warnings since the last call. The first call starts the recording.
pub(crate) fn take_warnings() -> Vec<String> {
    let logger = tracing_subscriber::fmt().with_env_filter("warn,openraft=off").with_ansi(false);
    let _ = logger.with_writer(|| ThreadLogWriter).try_init();
    String::from_utf8(LOG.take()).unwrap().lines().map(str::to_owned).collect()
}
