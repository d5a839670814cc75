//! Comparing the cluster's own messages with the bytes that a release has sent.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::wire::{LocalTarget, RefResolver, ResolvedRef, WireRef, encode};
use airside_core::testkit::{Probe, system};
use airside_core::{ActorRef, Codec, Config, ReplyTo};
use futures_util::FutureExt;
use serde::Serialize;

/// A line for each value: its name, and its bytes in hexadecimal. Lines are only ever added.
const GOLDEN: &str = include_str!("golden.txt");

/// Exports every actor under the same address and id, so that the bytes of a ref are fixed.
struct FixedResolver;

impl RefResolver for FixedResolver {
    fn export(self: Arc<Self>, _: usize, target: Arc<dyn LocalTarget>) -> WireRef {
        WireRef {
            address: "a:1".into(),
            incarnation: 7,
            export: 3,
            path: "/p".into(),
            message: target.message_name().into(),
        }
    }

    fn resolve(self: Arc<Self>, _: WireRef, _: &'static str) -> Result<ResolvedRef, String> {
        Err("nothing is decoded here".into())
    }
}

/// Returns a ref to put into a message. It needs a tokio runtime.
pub(crate) fn actor() -> ActorRef<()> {
    Probe::new(&system(Config::default()).unwrap()).actor_ref()
}

/// Returns a `ReplyTo` to put into a message. It needs a tokio runtime.
pub(crate) fn reply<T: Send + 'static>() -> ReplyTo<T> {
    let mut kept = None;
    actor().ask(|reply| kept = Some(reply), Duration::MAX).now_or_never();
    kept.expect("an ask builds its request at once")
}

/// Asserts that `golden.txt` lists the CBOR encoding of `value` under `name`.
#[track_caller]
pub(crate) fn check(name: &str, value: &impl Serialize) {
    let resolver: Arc<dyn RefResolver> = Arc::new(FixedResolver);
    let serialized = encode(value, Codec::Cbor, &[], &resolver).unwrap();
    let line = format!("{name} {}", hex::encode(serialized.body));
    assert!(GOLDEN.lines().any(|known| known == line), "not in golden.txt:\n{line}");
}
