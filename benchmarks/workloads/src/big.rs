//! Big, from the Savina suite (Imam and Sarkar, 2014). Each actor pings a random actor, waits for
//! the pong, and does that again. Meanwhile it answers the pings of all the others.

use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;

pub const ACTORS: usize = 120;
/// The number of pings that each actor sends.
pub const PINGS: u64 = 20_000;

/// The pings that one actor has still to send.
pub struct Pings {
    random: u32,
    left: u64,
}

impl Pings {
    pub fn new(actor: usize) -> Self {
        Self { random: actor as u32, left: PINGS }
    }

    /// Returns the index of the actor that gets the next ping, or `None` after the last ping.
    pub fn next_target(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        // The benchmarks in other languages use the same generator.
        self.random = (self.random * 1309 + 13849) % 65536;
        Some(self.random as usize % ACTORS)
    }
}

/// Calls `start`, and reports the rate of pings and pongs once every actor has finished.
pub async fn measure(start: impl FnOnce(), mut finished: UnboundedReceiver<()>) {
    let began = Instant::now();
    start();
    for _ in 0..ACTORS {
        finished.recv().await.unwrap();
    }
    crate::report_rate("big", 2 * PINGS * ACTORS as u64, began);
}
