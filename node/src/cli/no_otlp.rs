//! What stands in for `otlp.rs` in a program that is built without the `opentelemetry` feature.

use super::exit::CliError;
use super::logging::BoxedLayer;

/// There is never an export.
pub(super) enum TraceExport {}

impl TraceExport {
    pub(super) fn from_env(_cluster: &str) -> Result<Option<Self>, CliError> {
        Ok(None)
    }

    pub(super) fn layer(&self) -> BoxedLayer {
        match *self {}
    }

    pub(super) async fn finish(self) {}
}
