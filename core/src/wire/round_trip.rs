//! Checking a message type without a network.

use std::sync::Arc;

use super::{LocalTarget, RefResolver, RemoteMessage, ResolvedRef, decode, encode};
use crate::error::Failure;
use crate::reference::WireRef;
use crate::sync::Lock;

/// Encodes `message` as it is for another node, and returns what that node would decode. Refs and
/// replies in the copy lead to the same actors and callers.
///
/// Use it on a sample of each variant, to find a type that its codec cannot carry.
///
/// ```
/// # use airside_core::testkit::round_trip;
/// assert_eq!(round_trip(&vec![1_u8, 2]).unwrap(), [1, 2]);
/// ```
///
/// # Errors
/// Fails if the message cannot be encoded or decoded.
pub fn round_trip<M: RemoteMessage>(message: &M) -> Result<M, Failure> {
    let resolver: Arc<dyn RefResolver> = Arc::new(OwnExports::default());
    let copy = encode(message, M::CODEC, &[], &resolver).and_then(|it| decode(it, 0, &resolver));
    copy.map_err(|error| error.to_string().into())
}

/// Resolves the refs that it has exported itself.
#[derive(Default)]
struct OwnExports(Lock<Vec<Arc<dyn LocalTarget>>>);

impl RefResolver for OwnExports {
    fn export(self: Arc<Self>, _: usize, target: Arc<dyn LocalTarget>) -> WireRef {
        let mut targets = self.0.lock();
        let wire = WireRef {
            address: String::new(),
            incarnation: 0,
            export: targets.len() as u64,
            path: String::new(),
            message: target.message_name().to_owned(),
        };
        targets.push(target);
        wire
    }

    fn resolve(self: Arc<Self>, wire: WireRef, _: &'static str) -> Result<ResolvedRef, String> {
        let target =
            self.0.lock().get(wire.export as usize).filter(|_| wire.path.is_empty()).cloned();
        let why = "a round trip can carry only the refs of local actors";
        target.map(ResolvedRef::Local).ok_or_else(|| why.to_owned())
    }
}
