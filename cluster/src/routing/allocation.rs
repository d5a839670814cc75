//! How many of a pool's routees each member should have.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How many routees of a pool one member has, and how many it may have.
#[derive(Clone, Copy, Debug)]
pub(super) struct NodeAllocation {
    /// The number of routees that are live or starting on the member.
    pub(super) current: usize,
    /// The most routees that the member may have, or `None` if its routees cannot be changed at the
    /// moment.
    pub(super) capacity: Option<usize>,
}

/// A member's bid for one more routee. The lowest bid wins, and the fields compare in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bid {
    /// In a sticky pool, every routee that exists is kept before a new one is started.
    is_new_in_sticky_pool: bool,
    /// The member with the fewest routees so far wins.
    quota: usize,
    /// Among equals, a member that already has the routee wins.
    is_new: bool,
    index: usize,
}

/// Spreads `size` routees evenly, with as few moves as that allows, and returns each member's
/// quota. If `is_sticky` is true, a routee moves only when it must.
pub(super) fn allocate(size: usize, nodes: &[NodeAllocation], is_sticky: bool) -> Vec<usize> {
    let mut quotas: Vec<_> =
        nodes.iter().map(|node| if node.capacity.is_none() { node.current } else { 0 }).collect();
    let mut unallocated = size.saturating_sub(quotas.iter().sum());
    let next_bid = |index: usize, quota: usize| {
        let NodeAllocation { current, capacity } = nodes[index];
        let is_new = quota >= current;
        let bid = Bid { is_new_in_sticky_pool: is_sticky && is_new, quota, is_new, index };
        (quota < capacity?).then_some(Reverse(bid))
    };
    let mut bids: BinaryHeap<_> = (0..nodes.len()).filter_map(|index| next_bid(index, 0)).collect();
    while unallocated > 0
        && let Some(Reverse(Bid { index, quota, .. })) = bids.pop()
    {
        debug_assert_eq!(quota, quotas[index], "a member has one bid at a time");
        quotas[index] += 1;
        unallocated -= 1;
        bids.extend(next_bid(index, quotas[index]));
    }
    quotas
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routees_are_spread_as_in_this_table() {
        const ANY: Option<usize> = Some(usize::MAX);
        let table = [
            ("evenly", 6, [(6, ANY), (0, ANY), (0, ANY)], false, [2, 2, 2]),
            ("without needless moves", 4, [(0, ANY), (1, ANY), (3, ANY)], false, [1, 1, 2]),
            (
                "within each member's capacity",
                9,
                [(0, Some(2)), (0, Some(0)), (0, Some(3))],
                false,
                [2, 0, 3],
            ),
            ("unreachable routees stay", 6, [(2, ANY), (4, None), (0, ANY)], false, [1, 4, 1]),
            ("sticky routees stay", 6, [(6, ANY), (0, ANY), (0, ANY)], true, [6, 0, 0]),
            (
                "sticky routees are refilled evenly",
                6,
                [(3, ANY), (1, ANY), (2, Some(0))],
                true,
                [3, 3, 0],
            ),
            ("the fullest member shrinks", 3, [(4, ANY), (1, ANY), (1, ANY)], true, [1, 1, 1]),
        ];
        for (claim, size, nodes, is_sticky, expected) in table {
            let nodes = nodes.map(|(current, capacity)| NodeAllocation { current, capacity });
            assert_eq!(allocate(size, &nodes, is_sticky), expected, "{claim}");
        }
    }
}
