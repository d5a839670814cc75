//! Which entity a sender's latest tells to a shard were for.
//!
//! Credit returns for a whole shard, so a sender cannot see which entity holds it. But only tells
//! hold credit for long, and a shard becomes full through the latest of them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::entity_header;

/// One tell is sampled for each such amount of credit, which keeps the cost of a tell low.
const SAMPLE_EVERY: usize = 32 << 10;
/// The samples cover this much credit, which is a shard's window.
const COVERED: usize = 1 << 20;

/// A sample of the latest tells to one shard.
#[derive(Default)]
pub(super) struct RecentTells {
    /// The cost of the tells since the last sample.
    unsampled: usize,
    /// The id of each sampled tell, and the cost that it stands for. The oldest comes first.
    samples: VecDeque<(Box<str>, usize)>,
    /// The last result of `describe`, because a full shard may refuse very many messages.
    description: Option<Arc<str>>,
}

impl RecentTells {
    /// Counts a tell. Its `body` begins with the entity header.
    #[inline]
    pub(super) fn record(&mut self, body: &[u8], cost: usize) {
        self.unsampled += cost;
        if self.unsampled >= SAMPLE_EVERY {
            self.sample(body);
        }
    }

    #[cold]
    fn sample(&mut self, body: &[u8]) {
        let id = entity_header::read(body).map_or("", |(_, id, _)| id);
        self.samples.push_back((id.into(), std::mem::take(&mut self.unsampled)));
        self.description = None;
        while self.samples.iter().skip(1).map(|(_, cost)| cost).sum::<usize>() >= COVERED {
            self.samples.pop_front();
        }
    }

    /// Names the entity that got the largest part of the sampled tells.
    pub(super) fn describe(&mut self, entity_type: &str) -> Option<Arc<str>> {
        if self.description.is_none() {
            let total_of = |id: &str| -> usize {
                self.samples.iter().filter(|(other, _)| **other == *id).map(|(_, cost)| cost).sum()
            };
            let (id, _) = self.samples.iter().max_by_key(|(id, _)| total_of(id))?;
            let text = format!(
                "the shard is full, and its latest tells were mostly for /{entity_type}/{id}"
            );
            self.description = Some(text.into());
        }
        self.description.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sharding::entity_header::EntityOp;

    #[test]
    fn the_entity_with_most_of_the_last_window_is_named() {
        // Each row lists the id, count and cost of some tells, and then the id to be named.
        let table = [
            (vec![("a", 10, 100)], None),
            (vec![("a", 9_000, 100), ("b", 1_000, 100)], Some("a")),
            (vec![("a", 90_000, 100), ("b", 7_000, 100)], Some("b")),
            (vec![("a", 1, 900_000), ("b", 2_000, 100)], Some("a")),
        ];
        for (tells, expected) in table {
            let mut recent = RecentTells::default();
            for (id, count, cost) in tells {
                let body = entity_header::write(EntityOp::Deliver, id).unwrap();
                for _ in 0..count {
                    recent.record(&body, cost);
                }
                recent.describe("t");
            }
            let description = recent.describe("t");
            assert_eq!(description.as_deref().and_then(|text| text.rsplit('/').next()), expected);
        }
    }
}
