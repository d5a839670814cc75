//! Skynet. An actor spawns ten children, each of which does the same, down to a million leaves. A
//! leaf sends its number to its parent, and a parent sends on the sum. Each actor then stops.

use std::time::Instant;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub const CHILDREN: u64 = 10;
const LEAVES: u64 = 1_000_000;
const ACTORS: u64 = 1_111_111;

/// The leaves below one actor, and the sums that its children have sent so far.
#[derive(Clone, Copy)]
pub struct Subtree {
    first_leaf: u64,
    leaves: u64,
    sum: u64,
    answers: u64,
}

impl Subtree {
    fn new(first_leaf: u64, leaves: u64) -> Self {
        Self { first_leaf, leaves, sum: 0, answers: 0 }
    }

    /// Returns the number of the leaf, if this is one.
    pub fn leaf(&self) -> Option<u64> {
        (self.leaves == 1).then_some(self.first_leaf)
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let leaves = self.leaves / CHILDREN;
        (0..CHILDREN).map(move |index| Self::new(self.first_leaf + index * leaves, leaves))
    }

    /// Adds the sum of one child. Returns the total once every child has answered.
    pub fn add(&mut self, sum: u64) -> Option<u64> {
        self.sum += sum;
        self.answers += 1;
        (self.answers == CHILDREN).then_some(self.sum)
    }
}

/// Where an actor sends its sum. `A` is the address of an actor.
#[derive(Clone)]
pub enum Parent<A> {
    Actor(A),
    Benchmark(UnboundedSender<u64>),
}

/// Calls `spawn_root`, and reports the rate of actors once the root has sent its sum.
pub async fn measure<A>(spawn_root: impl AsyncFnOnce(Subtree, Parent<A>)) {
    let (finish, mut finished) = unbounded_channel();
    let start = Instant::now();
    spawn_root(Subtree::new(0, LEAVES), Parent::Benchmark(finish)).await;
    assert_eq!(finished.recv().await, Some(crate::sum_below(LEAVES)));
    crate::report_rate("skynet", ACTORS, start);
}
