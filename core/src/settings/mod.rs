//! The checked settings of a system: its dispatchers, mailboxes and deployment entries.

mod deployment;
mod extensions;
mod pattern;
mod registry;
mod report;

pub use deployment::Deployment;
pub(crate) use deployment::resolve_router_config;
pub use extensions::Extensions;
pub(crate) use pattern::entity_alias;
pub(crate) use registry::{DispatcherSpec, SystemSettings};
pub use report::{ConfigReport, DispatcherReport, MailboxReport};
