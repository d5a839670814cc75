//! Replies inside messages.
//!
//! A reply that is forwarded comes back the way its request went, and the nodes in between pass
//! the bytes on without decoding them. So each hop can cancel or fail the ask at once.

use std::any::Any;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tokio::time::Instant;

use super::shape::OPAQUE;
use super::{Asker, Codec, Directory, Parcel, decode, encode, session};
use crate::error::Fault;
use crate::reference::{FarReply, Port, ReplyTo, Slot, scope};

/// An asker on this node, whose reply is going to another.
struct Near<T> {
    slot: Arc<Slot<T>>,
    directory: Arc<dyn Directory>,
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Asker for Near<T> {
    fn answer(&self, reply: Parcel) {
        let directory = self.directory.clone();
        self.slot.answer_encoded(Box::new(move || decode(reply, 0, &directory)));
    }

    fn record(&self, fault: Fault) {
        self.slot.record(fault);
    }

    fn is_closed(&self) -> bool {
        self.slot.is_closed()
    }

    fn deadline(&self) -> Instant {
        self.slot.deadline
    }

    fn token(&self) -> usize {
        self.slot.token()
    }

    fn on_close(&self, hook: Box<dyn FnOnce() + Send>) {
        self.slot.on_close(hook);
    }
}

impl<T> Drop for Near<T> {
    fn drop(&mut self) {
        self.slot.drop_copy(None);
    }
}

/// An asker on another node, whose reply has come to this one.
struct Far {
    asker: Arc<dyn Asker>,
    codec: Codec,
    directory: Arc<dyn Directory>,
}

impl<T: Serialize> FarReply<T> for Far {
    fn answer(&self, value: T) {
        if self.asker.is_closed() {
            return;
        }
        match encode(&value, self.codec, &[], &self.directory) {
            Ok(parcel) => {
                if !parcel.askers.is_empty() {
                    let _ = scope::moving(|| drop(value));
                }
                self.asker.answer(parcel);
            }
            Err(fault) => self.asker.record(fault.or_delivered(true)),
        }
    }

    fn record(&self, fault: Fault) {
        self.asker.record(fault);
    }

    fn is_closed(&self) -> bool {
        self.asker.is_closed()
    }

    fn token(&self) -> usize {
        self.asker.token()
    }
}

/// Adds the reply to the parcel's askers when it is serialized, which the shape checksum does not do.
struct Enclosing<'a, T: Send + 'static>(&'a ReplyTo<T>);

impl<T: Serialize + DeserializeOwned + Send + 'static> Serialize for Enclosing<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let index = session::with(|session| {
            session.askers.push(match self.0.port() {
                Port::Near(slot) => {
                    slot.add_stand_in();
                    Arc::new(Near { slot: slot.clone(), directory: session.directory })
                }
                Port::Far(far) => (&**far as &dyn Any).downcast_ref::<Far>()?.asker.clone(),
            });
            u32::try_from(session.askers.len() - 1).ok()
        });
        let index = index.and_then(|index| index.ok_or("this reply cannot be sent on"));
        serializer.serialize_u32(index.map_err(ser::Error::custom)?)
    }
}

/// Works only inside a message or reply between nodes.
impl<T: Serialize + DeserializeOwned + Send + 'static> Serialize for ReplyTo<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(OPAQUE, &Enclosing(self))
    }
}

/// Works only inside a message or reply between nodes.
impl<'de, T: Serialize + Send + 'static> Deserialize<'de> for ReplyTo<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = u32::deserialize(deserializer)? as usize;
        let far = session::with(|session| {
            let asker = session.askers.get(index)?.clone();
            Some(Far { asker, codec: session.codec, directory: session.directory })
        });
        let far = far.and_then(|far| far.ok_or("the envelope has no ask for this reply"));
        Ok(Self::new(Port::Far(Arc::new(far.map_err(de::Error::custom)?))))
    }
}
