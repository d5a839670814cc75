//! The cluster secret.

use std::{fmt, io};

use ring::hkdf;
use ring::rand::{SecureRandom, SystemRandom};

/// 32 random bytes that every node of a cluster holds.
///
/// Never a passphrase: whoever can reach a node gets a signature against which to test guesses.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret([u8; 32]);

impl Secret {
    /// What nodes without a secret use. It is public, so they stay on loopback.
    pub(super) const DEVELOPMENT: Self = Self(*b"airside development key, public.");

    /// A new secret from the operating system's randomness.
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("no randomness"))?;
        Ok(Self(bytes))
    }

    /// The secret as it is written in a config: 64 hexadecimal digits.
    pub fn reveal(&self) -> String {
        hex::encode(self.0)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text.trim()).ok().map(Self)
    }
}

/// Bytes from which keys are derived.
pub(super) trait KeyMaterial: AsRef<[u8]> {
    /// A key that is good for `purpose` alone. The labels are wire format.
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
