//! The rules of the built-in strategies. Pools and groups, local and cluster-wide, all share them.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::message_ops::HashKeyFn;
use super::{MessageOps, Pick, Routees, Rule, Strategy};
use crate::config::{Config, ConfigBlock};
use crate::error::Failure;

type RuleFactory = Arc<dyn Fn(&Config) -> Result<Box<dyn Rule>, Failure> + Send + Sync>;
/// The factories of the custom rules, by registered name.
pub(crate) type RuleTypes = BTreeMap<String, RuleFactory>;

/// Creates the rule for `strategy`, or says what is missing for it. `entry` is the router's
/// deployment entry.
pub(crate) fn rule_for<M: 'static>(
    strategy: &Strategy,
    message_ops: &MessageOps<M>,
    registered: &RuleTypes,
    entry: &ConfigBlock,
    seed: u64,
) -> Result<Box<dyn Rule>, String> {
    let needs = |method| format!("a {strategy} router needs {method} on its Props or Group");
    Ok(match strategy {
        Strategy::RoundRobin | Strategy::Balancing => Box::new(RoundRobin::default()),
        Strategy::Random => Box::new(Random(AtomicU64::new(seed))),
        Strategy::SmallestMailbox => Box::new(SmallestMailbox::default()),
        // An ask takes the first reply, and fails only when the last copy of its request has
        // failed. So scatter-gather needs nothing more than a broadcast.
        Strategy::Broadcast | Strategy::ScatterGather(_) => {
            if message_ops.clone.is_none() {
                return Err(needs("cloneable()"));
            }
            Box::new(Broadcast)
        }
        Strategy::ConsistentHashing => {
            let hash_key = message_ops.hash_key.clone().ok_or_else(|| needs("with_hash_key()"))?;
            Box::new(ConsistentHashing(hash_key))
        }
        Strategy::Custom(name) => {
            let factory =
                registered.get(name).ok_or_else(|| format!("no rule is registered as {name:?}"))?;
            let config = entry.block(name).map_err(|error| error.to_string())?.to_config();
            factory(&config).map_err(|error| format!("the rule {name:?} failed: {error}"))?
        }
    })
}

/// Picks each routee in turn. The field counts the picks.
#[derive(Default)]
struct RoundRobin(AtomicUsize);

impl Rule for RoundRobin {
    fn pick(&self, routees: &Routees<'_>, _: &dyn Any) -> Pick {
        Pick::One(self.0.fetch_add(1, Relaxed) % routees.len())
    }
}

/// Picks a routee at random. The seed comes from the system, so that a simulation can be replayed.
struct Random(AtomicU64);

impl Rule for Random {
    fn pick(&self, routees: &Routees<'_>, _: &dyn Any) -> Pick {
        const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        let seed = self.0.fetch_add(GOLDEN_STEP, Relaxed);
        Pick::One(fastrand::Rng::with_seed(seed).usize(..routees.len()))
    }
}

/// Picks the routee with the lowest load. The field is the index at which the next search starts:
/// one past the last pick, so that routees that tie are picked in turn.
#[derive(Default)]
struct SmallestMailbox(AtomicUsize);

impl Rule for SmallestMailbox {
    fn pick(&self, routees: &Routees<'_>, _: &dyn Any) -> Pick {
        // A rank is (is not ready, load), and the lowest rank wins. So a routee that is ready comes
        // before every routee that is not.
        const IDLE: (bool, usize) = (false, 0);
        let first = self.0.load(Relaxed) % routees.len();
        let mut best = first;
        let mut best_rank = (true, usize::MAX);
        for index in (first..routees.len()).chain(0..first) {
            let rank = (!routees.is_ready(index), routees.0.load(index));
            if rank < best_rank {
                best = index;
                best_rank = rank;
            }
            if rank == IDLE {
                break;
            }
        }
        self.0.store(best + 1, Relaxed);
        Pick::One(best)
    }
}

/// Picks every routee.
struct Broadcast;

impl Rule for Broadcast {
    fn pick(&self, _: &Routees<'_>, _: &dyn Any) -> Pick {
        Pick::All
    }
}

/// Picks the routee that owns the message's key on the hash ring.
struct ConsistentHashing<M>(HashKeyFn<M>);

impl<M: 'static> Rule for ConsistentHashing<M> {
    fn pick(&self, routees: &Routees<'_>, message: &dyn Any) -> Pick {
        // The buffer is reused, so that a pick does not allocate.
        thread_local!(static KEY: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let Some(message) = message.downcast_ref() else { return Pick::None };
        let mut key = KEY.take();
        key.clear();
        (self.0)(message, &mut key);
        let pick = routees.by_key(&key);
        KEY.set(key);
        pick
    }
}
