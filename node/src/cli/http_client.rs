//! A client of a node's HTTP API.

use std::time::Duration;

use airside_remote::Address;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::exit::CliError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// This is far longer than the node's default `ask-timeout`, so that the node's own error arrives
/// first.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_RESPONSE_BYTES: u64 = 256 << 20;

/// Sends requests to one node's HTTP API, and decodes the JSON responses.
#[derive(Clone)]
pub(super) struct HttpClient {
    address: Address,
    token: Option<String>,
    idempotency_key: Option<String>,
    agent: ureq::Agent,
}

impl HttpClient {
    pub(super) fn new(address: Address, token: Option<String>) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(RESPONSE_TIMEOUT));
        Self { address, token, idempotency_key: None, agent: config.build().into() }
    }

    pub(super) fn with_idempotency_key(self, idempotency_key: Option<String>) -> Self {
        Self { idempotency_key, ..self }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, CliError> {
        self.call(path, None).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: String,
    ) -> Result<T, CliError> {
        self.call(path, Some(body)).await
    }

    /// Sends a POST if there is a `body`, and otherwise a GET. `path` holds the URL's segments.
    async fn call<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: Option<String>,
    ) -> Result<T, CliError> {
        let segments = path
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, NON_ALPHANUMERIC)));
        let url = format!("http://{}{}", self.address, segments.collect::<String>());
        let client = self.clone();
        let address = &self.address;
        let calling = tokio::task::spawn_blocking(move || client.send_blocking(&url, body));
        let (status, text) = calling.await.map_err(CliError::failed)?.map_err(|error| {
            CliError::failed(format_args!(
                "no node answers at {address} ({error}); --http names another"
            ))
        })?;
        let not_airside =
            |_| CliError::failed(format_args!("what answers at {address} is no Airside node"));
        if status.is_success() {
            return serde_json::from_str(&text).map_err(not_airside);
        }
        let body: Value = serde_json::from_str(&text).map_err(not_airside)?;
        let message = body["error"].as_str().or(body["status"].as_str()).unwrap_or_default();
        Err(CliError::failed(format_args!("{status}: {}", message.replace(char::is_control, " "))))
    }

    fn send_blocking(
        &self,
        url: &str,
        body: Option<String>,
    ) -> Result<(ureq::http::StatusCode, String), ureq::Error> {
        let mut response = match body {
            Some(body) => {
                let mut request = self.agent.post(url).content_type("application/json");
                if let Some(token) = &self.token {
                    request = request.header("authorization", format!("Bearer {token}"));
                }
                if let Some(key) = &self.idempotency_key {
                    request = request.header("idempotency-key", key);
                }
                request.send(body)
            }
            None => self.agent.get(url).call(),
        }?;
        Ok((
            response.status(),
            response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_string()?,
        ))
    }
}
