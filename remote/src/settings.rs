//! The `airside.remote` block.

use std::time::Duration;

use airside_core::internal::config::ConfigBlock;
use airside_core::{Config, ConfigError};

use crate::address::Address;
use crate::security::Credentials;

/// The transport's settings. `reference.conf` describes each.
#[derive(Clone, Debug)]
pub struct RemoteSettings {
    /// The address to listen on.
    pub bind: Address,
    pub(crate) advertise: Option<Address>,
    pub(crate) credentials: Credentials,
    /// The largest size of an encoded message, in bytes.
    pub max_message: usize,
    pub(crate) connect_timeout: Duration,
    pub(crate) give_up_after: Duration,
    pub(crate) busy_poll: Duration,
}

impl RemoteSettings {
    /// The keys and their defaults.
    pub const REFERENCE: &str = include_str!("reference.conf");

    /// Reads and validates the settings, and the files that they name.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let block = ConfigBlock::root(config, Self::REFERENCE)?.block("remote")?;
        block.check_keys(&[])?;
        let address = |key, text: String| {
            text.trim().parse::<Address>().map_err(|error| block.error(key, error))
        };
        let advertise = block.optional_text("advertise")?;
        let advertise = advertise.map(|text| address("advertise", text)).transpose()?;
        let advertised_socket = advertise.as_ref().and_then(Address::socket);
        if advertised_socket.is_some_and(|socket| socket.ip().is_unspecified()) {
            return Err(block.error("advertise", "must be an address that other nodes can dial"));
        }
        Ok(Self {
            bind: address("bind", block.text("bind")?)?,
            advertise,
            credentials: Credentials::read(&block)?,
            max_message: block.bytes("max-message-size", 1 << 10..=256 << 20)?,
            connect_timeout: block.period("connect-timeout")?,
            give_up_after: block.period("give-up-after")?,
            busy_poll: block.duration("busy-poll")?,
        })
    }

    /// Returns a warning if the node's certificate is not valid yet, or expires soon.
    pub fn certificate_warning(&self) -> Option<String> {
        let Credentials::Certificates { read, .. } = &self.credentials else { return None };
        read.date_warning()
    }

    /// Returns whether a cluster secret or a certificate is set. A node that has neither may listen
    /// only on a loopback address.
    pub fn has_credentials(&self) -> bool {
        !matches!(self.credentials, Credentials::Development)
    }
}
