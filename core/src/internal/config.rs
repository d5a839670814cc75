//! Reading and checking config.

pub use crate::config::{ConfigBlock, read_text};
pub use crate::settings::{ConfigReport, Deployment, DispatcherReport};
