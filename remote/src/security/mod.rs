//! How nodes prove to each other that they belong to the cluster.

mod certificates;
mod credentials;
mod renewal;
mod secret;
mod tls;

pub(crate) use credentials::Credentials;
pub(crate) use renewal::follow_renewals;
pub use secret::Secret;
pub(crate) use tls::TlsConfig;
