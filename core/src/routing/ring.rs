//! The consistent hash ring. Its placements must be the same on every node and in every release.

use std::hash::{BuildHasher, Hash, Hasher};

use hashring::DefaultHashBuilder;

/// Hashes `bytes` as the ring does. The result is the same on every node and in every release.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    DefaultHashBuilder.hash_one(RawKey(bytes))
}

/// A consistent hash ring, on which each routee has many points (virtual nodes).
///
/// The points are boxed, so that the array which a lookup searches fits in the processor's cache.
pub struct HashRing(hashring::HashRing<Box<VirtualNode>>);

/// One of a routee's points on the ring.
struct VirtualNode {
    name: Vec<u8>,
    routee: usize,
}

/// A key of which only the bytes are hashed. The `Hash` of a slice would add the length, in a form
/// that depends on the platform.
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
    /// Creates a ring with `points` points for each name. The name of a routee is its node's
    /// address followed by its path.
    pub fn new(names: impl Iterator<Item = String>, points: usize) -> Self {
        let mut nodes = Vec::new();
        for (routee, name) in names.enumerate() {
            for point in 0..points {
                nodes
                    .push(Box::new(VirtualNode { name: format!("{name}#{point}").into(), routee }));
            }
        }
        let mut ring = hashring::HashRing::new();
        ring.batch_add(nodes);
        Self(ring)
    }

    /// Returns the index of the name that owns `key`, or `None` if the ring is empty.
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
