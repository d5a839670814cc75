//! Exporting traces over OTLP, as the standard `OTEL_*` variables say.

use std::time::Duration;

use airside_core::internal::trace::TRACE_TARGET;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;

use super::exit::CliError;
use super::logging::BoxedLayer;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a node that has left waits for the collector to take its last spans.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the variable `name`, unless it is missing or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Returns the name and the value of the exporter's variable for traces, or else for all signals.
fn exporter_variable(suffix: &str) -> Option<(String, String)> {
    let names =
        [format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"), format!("OTEL_EXPORTER_OTLP_{suffix}")];
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

/// Returns whether the variables ask for an export, or why this program cannot do what they ask.
fn is_requested() -> Result<bool, String> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    let endpoint = exporter_variable("ENDPOINT");
    match variable("OTEL_TRACES_EXPORTER").map(|name| name.to_lowercase()).as_deref() {
        Some("none") => return Ok(false),
        None if endpoint.is_none() => return Ok(false),
        None | Some("otlp") => {}
        Some(other) => {
            return Err(format!("OTEL_TRACES_EXPORTER is {other:?}, but must be otlp or none"));
        }
    }
    if let Some((name, protocol)) =
        exporter_variable("PROTOCOL").filter(|(_, it)| it != "http/protobuf")
    {
        return Err(format!(
            "{name} is {protocol:?}, but only http/protobuf is built in; its port is 4318"
        ));
    }
    if let Some((name, _)) = endpoint.filter(|(_, url)| !url.starts_with("http://")) {
        return Err(format!(
            "{name} must begin with http://; for TLS, send to a collector beside the node"
        ));
    }
    Ok(true)
}

/// Sends the exporter's requests. It blocks, because the SDK calls it on a thread of its own.
#[derive(Debug)]
struct BlockingClient(ureq::Agent);

impl BlockingClient {
    fn new() -> Self {
        let millis = exporter_variable("TIMEOUT").and_then(|(_, millis)| millis.parse().ok());
        let timeout = millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self(config.timeout_global(Some(timeout)).build().into())
    }
}

#[async_trait::async_trait]
impl HttpClient for BlockingClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

/// Exports the spans of handlers and requests, and a program's own spans and events from `INFO` up.
fn is_exported(metadata: &Metadata<'_>) -> bool {
    let target = metadata.target();
    if target == TRACE_TARGET {
        return metadata.is_span();
    }
    *metadata.level() <= Level::INFO
        && !target.starts_with("openraft")
        && !target.starts_with("opentelemetry")
}

/// A running export of traces.
pub(super) struct TraceExport(SdkTracerProvider);

impl TraceExport {
    /// Starts the export if the variables ask for one. Without `OTEL_SERVICE_NAME`, the service is
    /// called `cluster`.
    pub(super) fn from_env(cluster: &str) -> Result<Option<Self>, CliError> {
        if !is_requested().map_err(CliError::Usage)? {
            return Ok(None);
        }
        let exporter = SpanExporter::builder().with_http().with_http_client(BlockingClient::new());
        let exporter = exporter.build().map_err(|error| {
            CliError::Usage(format!("the OTEL_EXPORTER_OTLP variables are not valid: {error}"))
        })?;
        let mut resource = Resource::builder();
        let has_name = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name"));
        if !has_name {
            resource = resource.with_service_name(cluster.to_owned());
        }
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        Ok(Some(Self(provider.with_batch_exporter(exporter).build())))
    }

    pub(super) fn layer(&self) -> BoxedLayer {
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("airside"))
            .with_location(false)
            .with_filter(filter_fn(is_exported).with_max_level_hint(LevelFilter::DEBUG))
            .boxed()
    }

    /// Sends the remaining spans. The SDK logs a failure.
    pub(super) async fn finish(self) {
        let _ =
            tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(FLUSH_TIMEOUT)).await;
    }
}
