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

struct FixedResolver;

impl RefResolver for FixedResolver {
    fn export(self: Arc<Self>, _: usize, endpoint: Arc<dyn LocalTarget>) -> WireRef {
        let (address, path, message) = ("a:1".into(), "/p".into(), endpoint.message_name().into());
        WireRef { address, incarnation: 7, export: 3, path, message }
    }

    fn resolve(self: Arc<Self>, _: WireRef, _: &'static str) -> Result<ResolvedRef, String> {
        Err("nothing is decoded here".into())
    }
}

/// It needs a tokio runtime, as `reply` does.
pub(crate) fn actor() -> ActorRef<()> {
    Probe::new(&system(Config::default()).unwrap()).actor_ref()
}

pub(crate) fn reply<T: Send + 'static>() -> ReplyTo<T> {
    let mut kept = None;
    actor().ask(|reply| kept = Some(reply), Duration::MAX).now_or_never();
    kept.expect("an ask builds its request at once")
}

#[track_caller]
pub(crate) fn check(name: &str, value: &impl Serialize) {
    let resolver: Arc<dyn RefResolver> = Arc::new(FixedResolver);
    let line =
        format!("{name} {}", hex::encode(encode(value, Codec::Cbor, &[], &resolver).unwrap().body));
    assert!(GOLDEN.lines().any(|known| known == line), "not in golden.txt:\n{line}");
}
