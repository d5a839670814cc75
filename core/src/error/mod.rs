//! One error type for each operation.

mod delivery;
mod failure;
mod spawn;

pub use delivery::{AskError, DeliveryError, ErrorKind};
pub use failure::Failure;
pub use spawn::{SpawnError, SpawnErrorKind};
