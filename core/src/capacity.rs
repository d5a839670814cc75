//! Giving a table's memory back after a burst.

/// The capacity that a table should shrink to, if it has far more than it needs. It must lose most
/// of its entries before it shrinks again, so the cost for each stays constant.
pub fn shrink_target(len: usize, capacity: usize) -> Option<usize> {
    (capacity > 256.max(8 * len)).then_some(2 * len)
}
