//! What stands behind the ref of an entity.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use airside_core::internal::{
    ActorId, Control, End, Fault, Observed, Parcel, Proxy, Runner, Stamp, WireRef, proxied,
    stable_hash,
};
use airside_core::{ActorRef, ErrorKind, RemoteMessage, StopReason};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::courier::Courier;
use super::gate::Dismissal;
use super::preamble::{self, Errand, MAX_ID};
use super::region::Region;
use super::route::Route;

/// The entities of one type, wherever in the cluster they run. Clones are cheap.
pub struct Entities<M> {
    region: Arc<Region>,
    message: PhantomData<fn(M)>,
}

impl<M: RemoteMessage> Entities<M> {
    pub(super) fn new(region: Arc<Region>) -> Self {
        Self { region, message: PhantomData }
    }

    /// The entity `id`, which is any text of up to 1,024 bytes. The ref of a longer id refuses
    /// every message as [`TooLarge`](ErrorKind::TooLarge).
    ///
    /// The ref follows the entity through passivation and moves, and can be sent to any node that
    /// has a list of voters. Stopping it ends the present instance; the next message starts another.
    pub fn get(&self, id: &str) -> ActorRef<M> {
        EntityRef::new(&self.region, Errand::Deliver, id).typed()
    }

    /// The name of the type.
    pub fn name(&self) -> &str {
        &self.region.shape.name
    }
}

impl<M> Clone for Entities<M> {
    fn clone(&self) -> Self {
        Self { region: self.region.clone(), message: PhantomData }
    }
}

impl<M> fmt::Debug for Entities<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entities").field(&self.region.shape.name).finish()
    }
}

pub(super) struct EntityRef {
    region: Arc<Region>,
    route: Arc<Route>,
    path: Arc<str>,
    /// `None` if the id is too long.
    preamble: Option<Vec<u8>>,
    wire: OnceLock<WireRef>,
    /// How the instance ended that was last stopped through this ref.
    outcome: OnceLock<Arc<Observed<Option<StopReason>>>>,
}

impl EntityRef {
    pub(super) fn new(region: &Arc<Region>, errand: Errand, id: &str) -> Self {
        Self {
            route: Courier::route(region, preamble::shard_of(id, region.shape.shards)),
            path: ["/", &region.shape.name, "/", id].concat().into(),
            preamble: preamble::write(errand, id),
            region: region.clone(),
            wire: OnceLock::new(),
            outcome: OnceLock::new(),
        }
    }

    fn typed<M: RemoteMessage>(self) -> ActorRef<M> {
        let directory = self.region.surroundings.site.directory();
        proxied(Arc::new(self), directory)
    }

    fn check_id(&self) -> Result<(), Fault> {
        let fault = || Fault::before_delivery(ErrorKind::TooLarge);
        let too_long = || fault().because(format_args!("an id has at most {MAX_ID} bytes"));
        self.preamble.as_ref().map(drop).ok_or_else(too_long)
    }
}

impl Proxy for EntityRef {
    fn preamble(&self) -> &[u8] {
        self.preamble.as_deref().unwrap_or_default()
    }

    fn offer(&self, parcel: &Parcel, stamp: &Stamp) -> Result<(), Fault> {
        self.check_id()?;
        self.route.offer(parcel, stamp)
    }

    fn offer_when_room<'a>(
        &'a self,
        parcel: &'a Parcel,
        stamp: &'a Stamp,
    ) -> BoxFuture<'a, Result<(), Fault>> {
        // An entity may wait for room that only it can make.
        let patience = self.region.surroundings.settings.owner_timeout;
        Box::pin(async move {
            let offered = timeout(patience, self.route.offer_when_room(parcel, stamp)).await;
            offered.unwrap_or(Err(Fault::before_delivery(ErrorKind::Full)))
        })
    }

    fn load(&self) -> usize {
        0
    }

    /// It names no node. The export is the number of shards.
    fn wire_ref(&self) -> &WireRef {
        self.wire.get_or_init(|| WireRef {
            address: String::new(),
            incarnation: 0,
            export: self.region.shape.shards.into(),
            path: self.path.to_string(),
            message: self.region.message.to_owned(),
        })
    }
}

impl Control for EntityRef {
    fn id(&self) -> ActorId {
        ActorId { issuer: stable_hash(self.path.as_bytes()), serial: stable_hash(self.preamble()) }
    }

    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn node(&self) -> Option<&str> {
        None
    }

    fn is_open(&self) -> bool {
        true
    }

    fn end(&self, how: End) {
        let outcome = self.outcome.get_or_init(Arc::default).clone();
        outcome.update(Option::take);
        let id = &self.path[self.region.shape.name.len() + 2..];
        let errand: ActorRef<Dismissal> = Self::new(&self.region, Errand::Dismiss, id).typed();
        let patience = 2 * self.region.surroundings.settings.owner_timeout;
        let mut dismissing = Box::pin(async move {
            let kill = how != End::Stop;
            let reason = match errand.ask(|reply| Dismissal { kill, reply }, patience).await {
                Ok(()) if kill => StopReason::Killed,
                Ok(()) => StopReason::Stopped,
                Err(_) => StopReason::NodeLost,
            };
            outcome.update(|outcome| *outcome = Some(reason));
        });
        // The first poll sends it, so that it is in line with the caller's messages.
        let runner = &self.region.surroundings.runner;
        let _timers =
            if let Runner::Tokio(runtime) = runner { Some(runtime.enter()) } else { None };
        if dismissing.as_mut().now_or_never().is_none() {
            runner.spawn(dismissing);
        }
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.outcome.get_or_init(Arc::default).until(Clone::clone))
    }
}
