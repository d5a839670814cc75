//! How many of a pool's routees each member should have.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// One member's part in a pool.
#[derive(Clone, Copy, Debug)]
pub(super) struct NodeAllocation {
    /// The routees that it has.
    pub(super) has: usize,
    /// The most that it may have, or `None` if nothing can be changed there for now.
    pub(super) capacity: Option<usize>,
}

/// Spreads `size` routees evenly, with as few moves as that allows. If `is_sticky`, a routee moves
/// only when it must.
pub(super) fn allocate(size: usize, shares: &[NodeAllocation], is_sticky: bool) -> Vec<usize> {
    let mut quotas: Vec<_> =
        shares.iter().map(|it| if it.capacity.is_none() { it.has } else { 0 }).collect();
    let mut left = size.saturating_sub(quotas.iter().sum());
    // The next routee goes to the member with the fewest, and among equals to one that has it.
    let claim = |index: usize, quota: usize| {
        let NodeAllocation { has, capacity } = shares[index];
        let is_new = quota >= has;
        (quota < capacity?).then_some(Reverse((is_sticky && is_new, quota, is_new, index)))
    };
    let mut claims: BinaryHeap<_> = (0..shares.len()).filter_map(|index| claim(index, 0)).collect();
    while left > 0
        && let Some(Reverse((.., index))) = claims.pop()
    {
        (quotas[index], left) = (quotas[index] + 1, left - 1);
        claims.extend(claim(index, quotas[index]));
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
                "within each member's room",
                9,
                [(0, Some(2)), (0, Some(0)), (0, Some(3))],
                false,
                [2, 0, 3],
            ),
            ("not replacing the unreachable", 6, [(2, ANY), (4, None), (0, ANY)], false, [1, 4, 1]),
            ("sticky ones stay", 6, [(6, ANY), (0, ANY), (0, ANY)], true, [6, 0, 0]),
            (
                "sticky ones are refilled evenly",
                6,
                [(3, ANY), (1, ANY), (2, Some(0))],
                true,
                [3, 3, 0],
            ),
            ("the fullest shrinks", 3, [(4, ANY), (1, ANY), (1, ANY)], true, [1, 1, 1]),
        ];
        for (claim, size, shares, is_sticky, expected) in table {
            let shares = shares.map(|(has, capacity)| NodeAllocation { has, capacity });
            assert_eq!(allocate(size, &shares, is_sticky), expected, "{claim}");
        }
    }
}
