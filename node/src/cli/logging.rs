//! The logger of the `run` command.

use std::io::{self, IsTerminal};

use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, Registry, fmt};

use super::args::LogFormat;

pub(super) type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// Installs the logger, and the layer that exports `traces`. Returns false if the program has
/// already installed its own subscriber.
pub(super) fn install_logger(format: LogFormat, traces: Option<BoxedLayer>) -> bool {
    // openraft logs every failed call, so its log is off. The node logs the cause once instead.
    // OpenTelemetry's SDK is heard only when it has a problem.
    let directives =
        std::env::var("RUST_LOG").ok().filter(|directives| !directives.trim().is_empty());
    let directives = directives.as_deref().unwrap_or("info,opentelemetry=warn");
    let filter = EnvFilter::new(format!("openraft=off,{directives}"));
    let logger = fmt::layer().with_writer(io::stderr);
    let logger = match format {
        LogFormat::Text => logger.with_ansi(io::stderr().is_terminal()).with_target(false).boxed(),
        LogFormat::Json => logger.json().boxed(),
    };
    let layers: Vec<_> = [logger.with_filter(filter).boxed()].into_iter().chain(traces).collect();
    tracing_subscriber::registry().with(layers).try_init().is_ok()
}
