//! The consistent hash ring. Its placements must be the same on every node and in every release.

use std::hash::{BuildHasher, Hash, Hasher};

use hashring::DefaultHashBuilder;

/// The hash that the ring uses.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    DefaultHashBuilder.hash_one(RawKey(bytes))
}

/// Names, each with many points on a circle.
pub struct HashRing(hashring::HashRing<VirtualNode>);

struct VirtualNode {
    name: Vec<u8>,
    routee: usize,
}

/// Hashes as its bytes alone. The `Hash` of a slice adds a length that depends on the platform.
struct RawKey<'a>(&'a [u8]);

impl Hash for RawKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0);
    }
}

impl Hash for VirtualNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        RawKey(&self.name).hash(state);
    }
}

impl HashRing {
    /// A ring with `points` points for each of the routees, which go by node address and path.
    pub fn new(names: impl Iterator<Item = String>, points: usize) -> Self {
        let points_of = |(routee, name): (usize, String)| {
            (0..points)
                .map(move |point| VirtualNode { name: format!("{name}#{point}").into(), routee })
        };
        let mut ring = hashring::HashRing::new();
        ring.batch_add(names.enumerate().flat_map(points_of).collect());
        Self(ring)
    }

    /// The index of the name that has `key`.
    pub fn owner(&self, key: &[u8]) -> Option<usize> {
        self.0.get(&RawKey(key)).map(|point| point.routee)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placements_never_change() {
        let ring = HashRing::new((1..=4).map(|node| format!("10.0.0.{node}:2551/worker")), 256);
        let owner = |key| ring.owner(format!("key-{key}").as_bytes()).unwrap();
        assert_eq!(
            (0..16).map(owner).collect::<Vec<_>>(),
            [0, 0, 2, 2, 0, 3, 3, 0, 1, 1, 2, 0, 0, 2, 2, 3]
        );
    }
}
