//! Reading and checking config.

pub use crate::config::{ConfigBlock, near_miss_warnings, read_text, split_list, with_all_errors};
pub use crate::settings::{ConfigReport, Deployment, DispatcherReport, MailboxReport};
