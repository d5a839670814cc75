//! Releasing the spare memory of a collection after a burst.

/// Returns the capacity that a collection should shrink to, if it has far more than it needs.
///
/// The collection must lose most of its entries before it shrinks again, so the amortized cost for
/// each entry stays constant.
pub fn shrink_target(len: usize, capacity: usize) -> Option<usize> {
    (capacity > 256.max(8 * len)).then_some(2 * len)
}
