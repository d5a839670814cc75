//! Reading config: files, the environment and overrides, layered into one tree of values.
//!
//! This module does not define the settings. Each part of the system reads its own keys through a
//! [`ConfigBlock`]. Each value carries its *origin*, such as `file:line`, for error messages.

mod assignment;
mod block;
mod deserialize;
mod error;
mod expansion;
mod hocon_source;
mod layers;
mod lists;
mod near_misses;
mod outside_values;
mod syntax_check;
mod table;
mod unknown_keys;

pub use block::ConfigBlock;
pub(crate) use block::MAX_DURATION;
pub use error::ConfigError;
pub(crate) use hocon_source::REFERENCE;
pub use layers::{Config, with_all_errors};
pub use lists::split_list;
pub use near_misses::near_miss_warnings;
pub use syntax_check::read as read_text;
