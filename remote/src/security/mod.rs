//! How nodes prove to each other that they belong to the cluster.

mod credentials;
mod secret;
mod tls;

pub(crate) use credentials::Credentials;
pub use secret::Secret;
pub(crate) use tls::TlsConfig;
