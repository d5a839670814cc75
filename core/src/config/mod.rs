//! Reading config: files, the environment and overrides, layered into one tree of text.
//!
//! This module does not define the settings. Each part of the system reads its own keys through a
//! [`ConfigBlock`]. Each value carries its *origin*, such as `file:line`, for error messages.

mod block;
mod error;
mod expansion;
mod hocon_source;
mod layers;
mod syntax_check;

pub use block::ConfigBlock;
pub use error::ConfigError;
pub use layers::Config;
pub use syntax_check::read as read_text;
