//! Reading config: files, the environment and overrides, layered into one tree of text.
//!
//! This module knows no key. Each part of the system reads its own through a [`ConfigBlock`].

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
