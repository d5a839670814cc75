//! Durable entities: the trait that users implement, and the actor that runs it.

mod actor;
mod context;
mod definition;
mod handle;
mod host;
mod input;
mod instance;
mod once;
mod props;
mod state;
mod writer;

pub use context::DurableContext;
pub use definition::Durable;
pub(crate) use definition::versions;
pub use handle::{DurableEntities, DurableSingleton};
pub use once::keyed_ref;
#[cfg(feature = "fuzzing")]
pub(crate) use once::read_reply;
pub use props::DurableProps;
pub use state::State;
