//! Everything that the config says about a system, checked.

mod deployment;
mod extensions;
mod pattern;
mod registry;
mod report;

pub use deployment::Deployment;
pub use extensions::Extensions;
pub(crate) use registry::{DispatcherSpec, SystemSettings};
pub use report::{ConfigReport, DispatcherReport};
