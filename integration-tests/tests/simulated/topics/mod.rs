//! Topics, presence and discovery.

mod actors;
mod chaos;
mod delivery;
mod discovery;
pub(crate) mod feed;
mod limits;
mod presence;
