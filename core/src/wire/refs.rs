//! Refs inside messages.
//!
//! A ref's message type is known at the moment when the ref is serialized, so its export carries
//! the decoder for that type. Therefore no registry of message types is needed.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::local_target::{TypedTarget, export};
use super::remote_ref::proxied;
use super::schema_hash::OPAQUE;
use super::{RefResolver, RemoteMessage, ResolvedRef, serde_context};
use crate::reference::{ActorRef, WireRef};

/// Returns the ref that `wire` stands for on this node, or the reason why there is none.
pub fn resolve<M: RemoteMessage>(
    wire: WireRef,
    resolver: Arc<dyn RefResolver>,
) -> Result<ActorRef<M>, String> {
    if wire.message != M::NAME {
        return Err(format!("{:?} takes {:?}, not {:?}", wire.path, wire.message, M::NAME));
    }
    match resolver.clone().resolve(wire, M::NAME)? {
        ResolvedRef::Remote(proxy) => Ok(proxied(proxy, resolver)),
        ResolvedRef::Local(target) => {
            match (&*target as &dyn Any).downcast_ref::<TypedTarget<M>>() {
                Some(target) => Ok(target.actor().clone()),
                None => Err(format!("two message types have the name {:?}", M::NAME)),
            }
        }
    }
}

/// Exports a ref when it is serialized. The schema hash skips this wrapper, so computing the hash
/// exports nothing.
struct ExportOnSerialize<'a, M>(&'a ActorRef<M>);

impl<M: RemoteMessage> Serialize for ExportOnSerialize<'_, M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let resolver = serde_context::with(|it| it.resolver).map_err(ser::Error::custom)?;
        resolver.check_ref(self.0.0.wire_ref()).map_err(ser::Error::custom)?;
        export(self.0, resolver).serialize(serializer)
    }
}

/// An `ActorRef` can be serialized only inside a message or reply between nodes.
impl<M: RemoteMessage> Serialize for ActorRef<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(OPAQUE, &ExportOnSerialize(self))
    }
}

/// An `ActorRef` can be deserialized only inside a message or reply between nodes.
impl<'de, M: RemoteMessage> Deserialize<'de> for ActorRef<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let resolver = serde_context::with(|it| it.resolver).map_err(de::Error::custom)?;
        resolve(WireRef::deserialize(deserializer)?, resolver).map_err(de::Error::custom)
    }
}
