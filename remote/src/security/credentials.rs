//! Reads the cluster secrets or the certificates from the config.

use std::sync::Arc;

use airside_core::ConfigError;
use airside_core::internal::config::{ConfigBlock, read_text};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Secret;

const SECRET_FORM: &str = "a secret is 64 hexadecimal digits, as `airside keygen` prints them";

/// What a node uses to prove that it belongs to the cluster.
#[derive(Clone, Debug)]
pub(crate) enum Credentials {
    /// The config has neither a secret nor certificates.
    Development,
    /// One or more secrets. The first signs this node's certificate, and all of them are trusted.
    Secrets(Vec<Secret>),
    Certificates(Arc<Certificates>),
}

/// A node's certificate chain and private key, and the certificate authorities that it trusts.
#[derive(Debug)]
pub(crate) struct Certificates {
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) key: PrivateKeyDer<'static>,
    pub(super) authorities: Vec<CertificateDer<'static>>,
    pub(super) server_name: Option<String>,
}

impl Credentials {
    /// Reads the credentials. Errors never quote a secret, because even a malformed value may
    /// contain most of a real secret.
    pub(crate) fn read(remote: &ConfigBlock) -> Result<Self, ConfigError> {
        let mut secrets = parse_secrets(remote, "secret", remote.list("secret")?.join(" "))?;
        if let Some(path) = remote.optional_text("secret-file")? {
            if !secrets.is_empty() {
                return Err(remote.error("secret-file", "cannot be used together with secret"));
            }
            let text =
                read_text(path.as_ref()).map_err(|error| remote.error("secret-file", error))?;
            secrets = parse_secrets(remote, "secret-file", text)?;
            if secrets.is_empty() {
                return Err(remote.error("secret-file", format_args!("{path:?} is empty")));
            }
        }
        match (Certificates::read(&remote.block("tls")?)?, secrets.is_empty()) {
            (None, true) => Ok(Self::Development),
            (None, false) => Ok(Self::Secrets(secrets)),
            (Some(certificates), true) => Ok(Self::Certificates(Arc::new(certificates))),
            (Some(_), false) => Err(remote.error("tls", "cannot be used together with a secret")),
        }
    }
}

fn parse_secrets(
    remote: &ConfigBlock,
    key: &str,
    text: String,
) -> Result<Vec<Secret>, ConfigError> {
    let is_separator = |c: char| c.is_whitespace() || c == ',' || c == '\u{feff}';
    let secrets = text.split(is_separator).filter(|word| !word.is_empty()).map(Secret::parse);
    secrets.collect::<Option<_>>().ok_or_else(|| remote.error(key, SECRET_FORM))
}

impl Certificates {
    fn read(tls: &ConfigBlock) -> Result<Option<Self>, ConfigError> {
        tls.check_keys(&[])?;
        let paths = [tls.text("certificate")?, tls.text("key")?, tls.text("ca")?];
        if paths.iter().all(String::is_empty) {
            return Ok(None);
        }
        Ok(Some(Self {
            chain: read_pem(tls, "certificate")?,
            key: read_pem(tls, "key")?.remove(0),
            authorities: read_pem(tls, "ca")?,
            server_name: tls.optional_text("server-name")?,
        }))
    }
}

/// Reads one or more items of type `T` from the PEM file that the setting `key` names.
fn read_pem<T: PemObject>(tls: &ConfigBlock, key: &str) -> Result<Vec<T>, ConfigError> {
    let missing = || tls.error(key, "is missing; tls needs a certificate, a key and a ca");
    let path = tls.optional_text(key)?.ok_or_else(missing)?;
    let text = read_text(path.as_ref()).map_err(|error| tls.error(key, error))?;
    let items: Result<Vec<T>, pem::Error> =
        T::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()).collect();
    let unusable = || tls.error(key, format_args!("{path:?} holds no {key} in PEM format"));
    items.ok().filter(|items| !items.is_empty()).ok_or_else(unusable)
}

#[cfg(test)]
mod tests {
    use airside_core::Config;

    use crate::{RemoteSettings, Secret};

    #[test]
    fn no_secret_shows_in_debug_output_or_errors() {
        let secret = Secret::generate().unwrap().reveal();
        let read = |text: &str| {
            format!(
                "{:?}",
                RemoteSettings::read(&Config::default().with("airside.remote.secret", text))
            )
        };
        let good = read(&secret);
        let bad = read(&secret[1..]);
        assert!(good.starts_with("Ok") && bad.contains("64 hexadecimal digits"), "{good} {bad}");
        assert!(!good.contains(&secret[1..]) && !bad.contains(&secret[1..]));
    }
}
