//! Reads the `airside.http` block of the config.

use std::time::Duration;

use airside_core::internal::config::{ConfigBlock, read_text};
use airside_core::{Config, ConfigError};
use airside_remote::Address;

use super::connections::MIN_CONNECTIONS;

/// The settings of the HTTP API, which `reference.conf` describes. It does not implement `Debug`,
/// so that the token cannot be logged.
pub(crate) struct HttpSettings {
    pub(crate) bind: Option<Address>,
    pub(crate) token: Option<String>,
    pub(super) allow_posts_without_token: bool,
    pub(super) max_body: usize,
    pub(super) ask_timeout: Duration,
    pub(super) timeouts: Timeouts,
    pub(super) max_connections: usize,
    pub(super) request_limits: RequestLimits,
}

/// How long the server waits for a client.
#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    /// For the head of a request, for its body, and for room to write more of a response.
    pub(super) client: Duration,
    /// For the next request.
    pub(super) idle: Duration,
}

/// The limits on the requests that actors have not taken yet.
#[derive(Clone, Copy)]
pub(super) struct RequestLimits {
    pub(super) requests: usize,
    pub(super) bytes: usize,
    /// This limit is for each target.
    pub(super) abandoned: usize,
}

impl HttpSettings {
    pub(crate) const REFERENCE: &str = include_str!("reference.conf");

    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let block = ConfigBlock::root(config, Self::REFERENCE)?.block("http")?;
        block.check_keys(&[])?;
        let address =
            |text: String| text.trim().parse().map_err(|error| block.error("bind", error));
        let max_body = block.bytes("max-body-size", 1..=256 << 20)?;
        Ok(Self {
            bind: block.optional_text("bind")?.map(address).transpose()?,
            token: read_token(&block)?,
            allow_posts_without_token: block.switch("allow-posts-without-token")?,
            max_body,
            ask_timeout: block.period("ask-timeout")?,
            timeouts: Timeouts {
                client: block.period("client-timeout")?,
                idle: block.period("idle-timeout")?,
            },
            max_connections: block.number("max-connections", MIN_CONNECTIONS..=1_000_000)?,
            request_limits: RequestLimits {
                requests: block.number("max-pending-requests", 2..=1_000_000)?,
                // One target gets half of this, which must hold the largest body.
                bytes: block.bytes("max-pending-size", 1..=2 << 30)?.max(2 * max_body),
                abandoned: block.number("max-abandoned-requests", 1..=1_000_000)?,
            },
        })
    }
}

fn read_token(http: &ConfigBlock) -> Result<Option<String>, ConfigError> {
    let (key, text) = match (http.optional_text("token")?, http.optional_text("token-file")?) {
        (None, None) => return Ok(None),
        (Some(token), None) => ("token", token),
        (None, Some(path)) => (
            "token-file",
            read_text(path.as_ref()).map_err(|error| http.error("token-file", error))?,
        ),
        (Some(_), Some(_)) => {
            return Err(http.error("token-file", "cannot be used together with token"));
        }
    };
    // Some editors start a file with a byte order mark.
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(http.error(key, "a token is one word of printable ASCII"));
    }
    Ok(Some(token.to_owned()))
}
