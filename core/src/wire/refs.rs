//! Refs inside messages.
//!
//! Serializing a ref is the moment at which its message type is known, so no registry of message
//! types is needed: the export carries its own decoder.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::local_target::{TypedTarget, export};
use super::remote_ref::proxied;
use super::schema_hash::OPAQUE;
use super::{RefResolver, RemoteMessage, ResolvedRef, serde_context};
use crate::reference::{ActorRef, WireRef};

/// The ref that `wire` stands for on this node, or why there is none.
pub fn resolve<M: RemoteMessage>(
    wire: WireRef,
    resolver: Arc<dyn RefResolver>,
) -> Result<ActorRef<M>, String> {
    if wire.message != M::NAME {
        return Err(format!("{:?} takes {:?}, not {:?}", wire.path, wire.message, M::NAME));
    }
    match resolver.clone().resolve(wire, M::NAME)? {
        ResolvedRef::Remote(proxy) => Ok(proxied(proxy, resolver)),
        ResolvedRef::Local(endpoint) => {
            match (&*endpoint as &dyn Any).downcast_ref::<TypedTarget<M>>() {
                Some(TypedTarget(actor)) => Ok(actor.clone()),
                None => Err(format!("two message types have the name {:?}", M::NAME)),
            }
        }
    }
}

/// Exports the ref when it is serialized, which the shape checksum does not do.
struct ExportOnSerialize<'a, M>(&'a ActorRef<M>);

impl<M: RemoteMessage> Serialize for ExportOnSerialize<'_, M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let resolver = serde_context::with(|it| it.resolver).map_err(ser::Error::custom)?;
        export(self.0, resolver).serialize(serializer)
    }
}

/// Works only inside a message or reply between nodes.
impl<M: RemoteMessage> Serialize for ActorRef<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(OPAQUE, &ExportOnSerialize(self))
    }
}

/// Works only inside a message or reply between nodes.
impl<'de, M: RemoteMessage> Deserialize<'de> for ActorRef<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let resolver = serde_context::with(|it| it.resolver).map_err(de::Error::custom)?;
        resolve(WireRef::deserialize(deserializer)?, resolver).map_err(de::Error::custom)
    }
}
