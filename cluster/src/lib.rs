//! Membership and cluster routers of Airside. **Not for users:** it may change in any release.
//! Depend on the `airside` crate.

mod cluster;
mod lookup;
mod membership;
mod routing;
mod settings;
mod site;

pub use cluster::{Cluster, JoinError};
pub use membership::{Member, Status};
pub use routing::{Kinds, RemoteKind};
pub use settings::Settings;
