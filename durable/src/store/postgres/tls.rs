//! TLS toward PostgreSQL, with libpq's three levels of checking the server.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::CertificateError::{ExpiredContext, NotValidYetContext};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verification {
    #[default]
    None,
    Chain,
    ChainAndName,
}

#[derive(Clone, Default)]
pub(super) struct TlsSettings {
    pub(super) verification: Verification,
    /// If this is `None`, the operating system's authorities are trusted.
    pub(super) authorities: Option<PathBuf>,
    /// The client's own certificate and key.
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

impl TlsSettings {
    pub(super) fn client_config(&self) -> Result<ClientConfig, String> {
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, but needs no C build tools"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let trusted = match (&self.authorities, self.verification) {
            (_, Verification::None) => Vec::new(),
            (Some(path), _) => read_certificates("sslrootcert", path)?,
            (None, _) => rustls_native_certs::load_native_certs().certs,
        };
        if trusted.is_empty() && self.verification != Verification::None {
            return Err(
                "this system has no certificate authorities; name a file with sslrootcert".into()
            );
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { verification: self.verification, trusted, roots, algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let chain = read_certificates("sslcert", certificate)?;
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|error| format!("cannot read sslkey {key:?}: {error}"))?;
                builder.with_client_auth_cert(chain, key).map_err(|error| error.to_string())?
            }
            _ => return Err("sslcert and sslkey must be given together".into()),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }
}

fn read_certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read {parameter} {path:?}: {error}"))?;
    if certificates.is_empty() {
        return Err(format!("{parameter} {path:?} has no certificate in PEM form"));
    }
    Ok(certificates)
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.verification == Verification::None {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        let chain = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        // libpq accepts a self-signed certificate as its own authority, and webpki does not. But webpki
        // checks the dates first.
        let is_out_of_date = matches!(
            chain,
            Err(Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }))
        );
        if is_out_of_date || !self.trusted.contains(certificate) {
            chain?;
        }
        if self.verification == Verification::ChainAndName {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
