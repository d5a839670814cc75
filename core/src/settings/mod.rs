//! The checked settings of a system: its dispatchers, mailboxes and deployment entries.

mod deployment;
mod extensions;
mod pattern;
mod registry;
mod report;

pub use deployment::Deployment;
pub use extensions::Extensions;
pub(crate) use registry::{DispatcherSpec, SystemSettings};
pub use report::{ConfigReport, DispatcherReport};
