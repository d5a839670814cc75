//! The cluster secret.

use std::{fmt, io};

use ring::hkdf;
use ring::rand::{SecureRandom, SystemRandom};

/// 32 random bytes that every node of a cluster holds.
///
/// A secret is never a passphrase, because anyone who can reach a node receives a signature, and
/// can test guesses against that signature.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret([u8; 32]);

impl Secret {
    /// The secret of nodes that have none configured. It is public, so such nodes may listen only
    /// on a loopback address.
    pub(super) const DEVELOPMENT: Self = Self(*b"airside development key, public.");

    /// Generates a new secret from the operating system's randomness.
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("no randomness"))?;
        Ok(Self(bytes))
    }

    /// Returns the secret as it is written in a config: 64 hexadecimal digits.
    pub fn reveal(&self) -> String {
        hex::encode(self.0)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text.trim()).ok().map(Self)
    }
}

/// Bytes from which keys are derived.
pub(super) trait KeyMaterial: AsRef<[u8]> {
    /// Derives a key that is used only for `purpose`. The `purpose` labels are wire format.
    fn derive(&self, purpose: &str) -> [u8; 32] {
        let mut key = [0; 32];
        hkdf::Salt::new(hkdf::HKDF_SHA256, b"airside")
            .extract(self.as_ref())
            .expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256)
            .and_then(|derived| derived.fill(&mut key))
            .expect("a key has the length of the hash");
        key
    }
}

impl<T: AsRef<[u8]> + ?Sized> KeyMaterial for T {}

impl AsRef<[u8]> for Secret {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
