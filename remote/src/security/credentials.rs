//! Reads the cluster secrets or the certificates from the config.

use std::sync::Arc;

use airside_core::ConfigError;
use airside_core::internal::config::{ConfigBlock, read_text};

use super::Secret;
use super::certificates::{CertificateFiles, Certificates};

const SECRET_FORM: &str = "a secret is 64 hexadecimal digits, as `airside keygen` prints them";

/// What a node uses to prove that it belongs to the cluster.
#[derive(Clone, Debug)]
pub(crate) enum Credentials {
    /// The config has neither a secret nor certificates.
    Development,
    /// One or more secrets. The first signs this node's certificate, and all of them are trusted.
    Secrets(Vec<Secret>),
    /// The files, and what they held when the config was read.
    Certificates { files: CertificateFiles, read: Arc<Certificates> },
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
        match (CertificateFiles::named_in(remote.block("tls")?)?, secrets.is_empty()) {
            (None, true) => Ok(Self::Development),
            (None, false) => Ok(Self::Secrets(secrets)),
            (Some(files), true) => Ok(Self::Certificates { read: Arc::new(files.read()?), files }),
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
