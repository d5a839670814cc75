//! Finding cycles of actors, each of which waits for its ask to the next.

/// Returns the cycles in a graph in which node `i` points to `next[i]`, or to no node. Each cycle
/// begins with its lowest node.
pub(super) fn find_cycles(next: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut is_visited = vec![false; next.len()];
    let mut cycles = Vec::new();
    for start in 0..next.len() {
        let mut walk = Vec::new();
        let mut node = Some(start);
        while let Some(unvisited) = node.filter(|node| !is_visited[*node]) {
            is_visited[unvisited] = true;
            walk.push(unvisited);
            node = next[unvisited];
        }
        if let Some(entry) = walk.iter().position(|walked| Some(*walked) == node) {
            let mut cycle = walk.split_off(entry);
            let lowest = (0..cycle.len()).min_by_key(|index| cycle[*index]).unwrap_or_default();
            cycle.rotate_left(lowest);
            cycles.push(cycle);
        }
    }
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_found_once_and_without_the_nodes_that_lead_into_it() {
        assert!(find_cycles(&[Some(1), Some(2), None]).is_empty());
        assert_eq!(find_cycles(&[Some(2), Some(2), Some(1), Some(0)]), [[1, 2]]);
        assert_eq!(find_cycles(&[Some(1), Some(0), Some(3), Some(2)]), [[0, 1], [2, 3]]);
    }
}
