//! How nodes are named.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use airside_core::internal::config::split_list;
use serde::{Deserialize, Serialize};

/// The longest host name, as in DNS.
const MAX_HOST: usize = 253;

/// A host and a port in a canonical spelling, so that every node writes an address the same way.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address(Arc<str>);

/// The error for text that is not a valid [`Address`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not HOST:PORT, such as 10.0.0.1:2551, [::1]:2551 or seed.local:2551")]
pub struct InvalidAddress(String);

impl Address {
    /// Parses a list in any of its spellings. Spaces and semicolons separate addresses too.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, InvalidAddress> {
        let text = text.replace([' ', '\t', ';'], ",");
        split_list(text.trim_matches(',')).into_iter().map(str::parse).collect()
    }

    /// Returns the address as `HOST:PORT`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the host name or IP address, without brackets.
    pub fn host(&self) -> &str {
        self.0.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']))
    }

    /// Returns the port.
    pub fn port(&self) -> u16 {
        self.0.rsplit_once(':').and_then(|(_, port)| port.parse().ok()).unwrap_or_default()
    }

    /// Returns the socket address, or `None` if the host is a name.
    pub fn socket(&self) -> Option<SocketAddr> {
        self.0.parse().ok()
    }

    /// Returns the same host with another port.
    pub(crate) fn with_port(&self, port: u16) -> Self {
        let host = self.0.rsplit_once(':').map_or("", |(host, _)| host);
        Self(format!("{host}:{port}").into())
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self(socket.to_string().into())
    }
}

impl FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        if let Ok(socket) = text.parse::<SocketAddr>() {
            return Ok(socket.into());
        }
        let is_name = |host: &str| {
            (1..=MAX_HOST).contains(&host.len())
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        };
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
            Some((host, Ok(port))) if is_name(host) => {
                Ok(Self(format!("{}:{port}", host.to_ascii_lowercase()).into()))
            }
            _ => Err(InvalidAddress(text.chars().take(MAX_HOST).collect())),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = InvalidAddress;

    fn try_from(text: String) -> Result<Self, InvalidAddress> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.0.to_string()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Identifies one incarnation of a node, which lasts from a start of the node to its stop.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId {
    /// The address at which other nodes reach the node.
    pub address: Address,
    /// A random number that the node picks each time it starts.
    pub incarnation: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_address_are_equal() {
        for (text, spelled, host) in [
            ("Seed.Local:02551", "seed.local:2551", "seed.local"),
            ("[0:0::1]:2551", "[::1]:2551", "::1"),
            ("10.0.0.1:2551", "10.0.0.1:2551", "10.0.0.1"),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.as_str(), address.host(), address.port()), (spelled, host, 2551));
        }
    }

    #[test]
    fn invalid_addresses_are_rejected() {
        for text in ["", "host", ":1", "host:", "host:65536", "::1:2551", "a b:1", "udp://a:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
