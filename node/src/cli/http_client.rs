//! A client of a node's HTTP API.

use std::io::Read;
use std::time::Duration;

use airside_remote::Address;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Response;
use ureq::{Body, RequestBuilder};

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

    /// Sends a GET that needs the token.
    pub(super) async fn get_private<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T, CliError> {
        let request =
            self.authorized(self.agent.get(self.url(path))).query_pairs(query.iter().copied());
        self.read_json(self.send(move || request.call()).await?).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: String,
    ) -> Result<T, CliError> {
        self.call(path, Some(body)).await
    }

    /// Sends a GET, and returns the body of a response that may never end.
    pub(super) async fn open_stream(
        &self,
        path: &[&str],
        query: Option<(&str, &str)>,
    ) -> Result<impl Read + Send + use<>, CliError> {
        let request = self.authorized(self.agent.get(self.url(path))).query_pairs(query);
        let request = request.config().timeout_global(None).build();
        Ok(self.send(move || request.call()).await?.into_reader())
    }

    /// Sends a POST if there is a `body`, and otherwise a GET. `path` holds the URL's segments.
    async fn call<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: Option<String>,
    ) -> Result<T, CliError> {
        let url = self.url(path);
        let response = match body {
            Some(body) => {
                let mut request =
                    self.authorized(self.agent.post(url)).content_type("application/json");
                if let Some(key) = &self.idempotency_key {
                    request = request.header("idempotency-key", key);
                }
                self.send(move || request.send(body)).await?
            }
            None => {
                let request = self.agent.get(url);
                self.send(move || request.call()).await?
            }
        };
        self.read_json(response).await
    }

    fn url(&self, path: &[&str]) -> String {
        let segments = path
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, NON_ALPHANUMERIC)));
        format!("http://{}{}", self.address, segments.collect::<String>())
    }

    fn authorized<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    /// Runs `request`, and returns the unread body of a successful response.
    async fn send(
        &self,
        request: impl FnOnce() -> Result<Response<Body>, ureq::Error> + Send + 'static,
    ) -> Result<Body, CliError> {
        let response = self.run_blocking(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let body: Value = self.read_json(response.into_body()).await?;
        let message = body["error"].as_str().or(body["status"].as_str()).unwrap_or_default();
        Err(CliError::failed(format_args!("{status}: {}", message.replace(char::is_control, " "))))
    }

    async fn read_json<T: DeserializeOwned>(&self, body: Body) -> Result<T, CliError> {
        let read = move || body.into_with_config().limit(MAX_RESPONSE_BYTES).read_to_string();
        serde_json::from_str(&self.run_blocking(read).await?).map_err(|_| {
            CliError::failed(format_args!("what answers at {} is no Airside node", self.address))
        })
    }

    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, ureq::Error> + Send + 'static,
    ) -> Result<T, CliError> {
        tokio::task::spawn_blocking(work).await.map_err(CliError::failed)?.map_err(|error| {
            let address = &self.address;
            CliError::failed(format_args!(
                "no node answers at {address} ({error}); --http names another"
            ))
        })
    }
}
