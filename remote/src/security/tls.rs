//! Builds the configuration of mutual TLS from a node's credentials.
//!
//! Every node derives the same Ed25519 certificate authority from the cluster secret. Each process
//! generates a new key, and signs a certificate for it with that authority. The standard verifiers
//! of rustls check the certificates of both the client and the server.

use std::sync::Arc;

use airside_core::Failure;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, PKCS_ED25519};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::certificates::Certificates;
use super::secret::KeyMaterial;
use super::{Credentials, Secret};
use crate::address::Address;

const ALPN: &[u8] = b"airside";
/// The name in every certificate that comes from a secret.
const NODE_NAME: &str = "node.airside.invalid";
/// An Ed25519 key in PKCS #8 format is this prefix, followed by the 32-byte seed (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The TLS configuration and the keys of a node's QUIC endpoint.
pub(crate) struct TlsConfig {
    pub(crate) client: ClientConfig,
    pub(crate) server: ServerConfig,
    /// The name that a peer's certificate must have. If it is `None`, the peer's host is expected.
    pub(crate) server_name: Option<String>,
    /// The key for stateless resets. This key and `connection_id_key` stay the same after a
    /// restart, so that the new process can tell peers at once that their connections are gone.
    /// Both keys differ between nodes, so that a reset cannot be replayed.
    pub(crate) reset_key: [u8; 32],
    pub(crate) connection_id_key: [u8; 32],
}

impl TlsConfig {
    pub(crate) fn new(credentials: &Credentials, address: &Address) -> Result<Self, Failure> {
        let from_secrets =
            |secrets: &[Secret]| Self::from_certificates(&issue(secrets)?, &secrets[0], address);
        match credentials {
            Credentials::Development => from_secrets(&[Secret::DEVELOPMENT]),
            Credentials::Secrets(secrets) => from_secrets(secrets),
            Credentials::Certificates { read, .. } => Self::from_own_certificates(read, address),
        }
    }

    pub(super) fn from_own_certificates(
        own: &Certificates,
        address: &Address,
    ) -> Result<Self, Failure> {
        Self::from_certificates(own, own.key.secret_der(), address)
    }

    /// `key_material` must stay the same when the node restarts.
    fn from_certificates(
        own: &Certificates,
        key_material: &(impl KeyMaterial + ?Sized),
        address: &Address,
    ) -> Result<Self, Failure> {
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(client_verifier(own)?)
            .with_single_cert(own.chain.clone(), own.key.clone_key())?;
        server.alpn_protocols = vec![ALPN.to_vec()];
        server.send_tls13_tickets = 0;

        let mut client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots(own)?)
            .with_client_auth_cert(own.chain.clone(), own.key.clone_key())?;
        client.alpn_protocols = vec![ALPN.to_vec()];
        client.resumption = rustls::client::Resumption::disabled();

        Ok(Self {
            client,
            server,
            server_name: own.server_name.clone(),
            reset_key: key_material.derive(&format!("reset {address}")),
            connection_id_key: key_material.derive(&format!("connection id {address}")),
        })
    }
}

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but needs no C build tools")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots(own: &Certificates) -> Result<Arc<RootCertStore>, rustls::Error> {
    let mut roots = RootCertStore::empty();
    for authority in &own.authorities {
        roots.add(authority.clone())?;
    }
    Ok(Arc::new(roots))
}

pub(super) fn client_verifier(own: &Certificates) -> Result<Arc<dyn ClientCertVerifier>, Failure> {
    Ok(WebPkiClientVerifier::builder_with_provider(roots(own)?, provider()).build()?)
}

/// Derives the cluster's certificate authority from `secret`.
fn authority(secret: &Secret) -> Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error> {
    let key = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, &secret.derive("authority")].concat());
    let mut params = certificate_params("Airside cluster", Vec::new())?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    CertifiedIssuer::self_signed(
        params,
        KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)?,
    )
}

/// Generates a key for this node, and signs its certificate with the first secret's authority.
fn issue(secrets: &[Secret]) -> Result<Certificates, rcgen::Error> {
    let authorities: Vec<_> = secrets.iter().map(authority).collect::<Result<_, _>>()?;
    let key = KeyPair::generate_for(&PKCS_ED25519)?;
    let leaf = certificate_params("Airside node", vec![NODE_NAME.into()])?
        .signed_by(&key, &authorities[0])?;
    Ok(Certificates {
        chain: vec![leaf.der().clone()],
        key: PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        authorities: authorities.iter().map(|authority| authority.der().clone()).collect(),
        server_name: Some(NODE_NAME.into()),
    })
}

fn certificate_params(
    subject: &str,
    dns_names: Vec<String>,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(dns_names)?;
    params.distinguished_name.push(rcgen::DnType::CommonName, subject);
    // With a fixed serial number, handshakes have the same length in every run of a simulation.
    params.serial_number = Some(1.into());
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_gives_the_same_authority_in_every_release() {
        let authority = authority(&Secret::parse(&"01".repeat(32)).unwrap()).unwrap();
        assert_eq!(
            hex::encode(authority.key().public_key_raw()),
            "3df833ce7c70f3e6780d3d4b6aa672b771aa3838a12e413e52b1a9da7331d384"
        );
    }
}
