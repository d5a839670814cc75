//! Everything that the config says about a system, checked.

mod catalog;
mod deployment;
mod extensions;
mod pattern;
mod report;

pub(crate) use catalog::{DispatcherSpec, Settings};
pub use deployment::Deployment;
pub use extensions::Extensions;
pub use report::{DispatcherReport, Report};
