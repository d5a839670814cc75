//! Tokio runtimes that a system owns.

use std::io;

use tokio::runtime::{Builder, Handle, Runtime};

/// A work-stealing runtime that may be dropped anywhere. Dropping a plain `Runtime` waits for its
/// threads, and panics in async code.
pub(super) struct OwnedRuntime(Option<Runtime>);

impl OwnedRuntime {
    pub(super) fn start(
        name: &str,
        threads: usize,
        on_thread_start: fn(),
    ) -> io::Result<(Self, Handle)> {
        let mut builder = Builder::new_multi_thread();
        builder.on_thread_start(on_thread_start);
        let runtime = builder.worker_threads(threads).thread_name(name).enable_all().build()?;
        let handle = runtime.handle().clone();
        Ok((Self(Some(runtime)), handle))
    }
}

impl Drop for OwnedRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
