//! The receiving side: what this node does for its peers.

mod asks;
mod batch;
mod export;
mod exports;
mod frame_handler;
mod receive_state;

pub(crate) use exports::Exports;
pub(crate) use frame_handler::{FrameHandler, PeerEvent};
pub(crate) use receive_state::ReceiveState;
