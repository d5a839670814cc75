//! A node's certificates: reading their files, and checking their dates.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use airside_core::ConfigError;
use airside_core::internal::config::{ConfigBlock, read_text};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::{CertificateError, Error};

use super::tls::client_verifier;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A warning names a certificate that expires within this many days.
const WARNING_DAYS: u32 = 14;

/// A node's certificate chain and private key, and the certificate authorities that it trusts.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Certificates {
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) key: PrivateKeyDer<'static>,
    pub(super) authorities: Vec<CertificateDer<'static>>,
    pub(super) server_name: Option<String>,
}

/// The `tls` block of the config, which names the files.
#[derive(Clone)]
pub(crate) struct CertificateFiles(Arc<ConfigBlock>);

impl CertificateFiles {
    /// Returns `None` if the block names no file.
    pub(super) fn named_in(tls: ConfigBlock) -> Result<Option<Self>, ConfigError> {
        tls.check_keys(&[])?;
        let paths = [tls.text("certificate")?, tls.text("key")?, tls.text("ca")?];
        Ok(paths.iter().any(|path| !path.is_empty()).then(|| Self(Arc::new(tls))))
    }

    /// Reads the files. It fails if the node's certificate has expired.
    pub(super) fn read(&self) -> Result<Certificates, ConfigError> {
        let certificates = Certificates {
            chain: self.read_pem("certificate")?,
            key: self.read_pem("key")?.remove(0),
            authorities: self.read_pem("ca")?,
            server_name: self.0.optional_text("server-name")?,
        };
        let now = UnixTime::now().as_secs();
        match certificates.end_of_validity().filter(|end| *end < now) {
            Some(end) => {
                let (path, ago) = (self.0.text("certificate")?, days_or_hours(now - end));
                Err(self.0.error("certificate", format_args!("{path:?} expired {ago} ago")))
            }
            None => Ok(certificates),
        }
    }

    /// Reads one or more items of type `T` from the PEM file that the setting `key` names.
    fn read_pem<T: PemObject>(&self, key: &str) -> Result<Vec<T>, ConfigError> {
        let tls = &self.0;
        let missing = || tls.error(key, "is missing; tls needs a certificate, a key and a ca");
        let path = tls.optional_text(key)?.ok_or_else(missing)?;
        let text = read_text(path.as_ref()).map_err(|error| tls.error(key, error))?;
        let items: Result<Vec<T>, pem::Error> =
            T::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()).collect();
        let unusable = || tls.error(key, format_args!("{path:?} holds no {key} in PEM format"));
        items.ok().filter(|items| !items.is_empty()).ok_or_else(unusable)
    }
}

impl fmt::Debug for CertificateFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CertificateFiles").finish_non_exhaustive()
    }
}

impl Certificates {
    /// Returns what a peer that trusts the same authorities would find wrong with the chain, after
    /// `wait` has passed.
    pub(super) fn problem_after(&self, wait: Duration) -> Option<CertificateError> {
        let time =
            UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs()) + wait);
        let (own, intermediates) = self.chain.split_first()?;
        match client_verifier(self).ok()?.verify_client_cert(own, intermediates, time) {
            Err(Error::InvalidCertificate(problem)) => Some(problem),
            _ => None,
        }
    }

    /// Returns when the chain expires, in seconds since 1970, if that is before `WARNING_DAYS` pass.
    fn end_of_validity(&self) -> Option<u64> {
        match self.problem_after(WARNING_DAYS * DAY)? {
            CertificateError::ExpiredContext { not_after, .. } => Some(not_after.as_secs()),
            _ => None,
        }
    }

    /// Returns a warning if the chain is not valid yet, or expires soon.
    pub(crate) fn date_warning(&self) -> Option<String> {
        let now = UnixTime::now().as_secs();
        let problem = match self.problem_after(Duration::ZERO) {
            Some(CertificateError::NotValidYetContext { .. }) => {
                "is not valid yet; check this machine's clock".to_owned()
            }
            _ => match self.end_of_validity()?.checked_sub(now) {
                Some(left) => format!("expires in {}", days_or_hours(left)),
                None => "has expired, so this node can make no new connection".to_owned(),
            },
        };
        Some(format!("airside.remote.tls.certificate: this node's certificate {problem}"))
    }
}

fn days_or_hours(seconds: u64) -> String {
    match seconds / 3600 {
        0..2 => "less than 2 hours".to_owned(),
        hours @ 2..48 => format!("{hours} hours"),
        hours => format!("{} days", hours / 24),
    }
}
