//! The receiving side: handles a peer's frames, and delivers its messages to local actors.

mod asks;
mod batch;
mod batch_builder;
mod expiry;
mod export;
mod export_growth;
mod exports;
mod frame_handler;
mod reassembly;
mod receive_state;

pub(crate) use exports::Exports;
pub(crate) use frame_handler::{FrameHandler, PeerEvent};
pub(crate) use receive_state::{CreditGuard, ReceiveState};
