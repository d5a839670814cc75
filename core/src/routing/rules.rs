//! The built-in strategies, each written once for every kind of router.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::router_state::HashKeyFn;
use super::{MessageOps, Pick, Routees, Rule, Strategy};
use crate::config::{Config, ConfigBlock};
use crate::error::Failure;

type RuleFactory = Arc<dyn Fn(&Config) -> Result<Box<dyn Rule>, Failure> + Send + Sync>;
pub(crate) type RuleTypes = BTreeMap<String, RuleFactory>;

/// The rule of `strategy`, or what is missing for it. `entry` is the router's deployment entry.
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
        // An ask takes the first reply and fails with the last copy, so scattering is all that
        // scatter-gather needs of a rule.
        Strategy::Broadcast | Strategy::ScatterGather(_) => {
            Box::new(message_ops.clone.map(|_| Broadcast).ok_or_else(|| needs("cloneable()"))?)
        }
        Strategy::ConsistentHashing => Box::new(ConsistentHashing(
            message_ops.hash_key.clone().ok_or_else(|| needs("with_hash_key()"))?,
        )),
        Strategy::Custom(name) => {
            let make =
                registered.get(name).ok_or_else(|| format!("no rule is registered as {name:?}"))?;
            let config = entry.block(name).map_err(|error| error.to_string())?.to_config();
            make(&config).map_err(|error| format!("the rule {name:?} failed: {error}"))?
        }
    })
}

#[derive(Default)]
struct RoundRobin(AtomicUsize);

impl Rule for RoundRobin {
    fn pick(&self, routees: &Routees<'_>, _: &dyn Any) -> Pick {
        Pick::One(self.0.fetch_add(1, Relaxed) % routees.len())
    }
}

/// Seeded by the system, so that a simulation replays.
struct Random(AtomicU64);

impl Rule for Random {
    fn pick(&self, routees: &Routees<'_>, _: &dyn Any) -> Pick {
        const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        let seed = self.0.fetch_add(GOLDEN_STEP, Relaxed);
        Pick::One(fastrand::Rng::with_seed(seed).usize(..routees.len()))
    }
}

/// Starts looking after the routee that it last picked, so that ties rotate.
#[derive(Default)]
struct SmallestMailbox(AtomicUsize);

impl Rule for SmallestMailbox {
    fn pick(&self, routees: &Routees<'_>, _: &dyn Any) -> Pick {
        const IDLE: (bool, usize) = (false, 0);
        let first = self.0.load(Relaxed) % routees.len();
        let (mut best, mut lowest) = (first, (true, usize::MAX));
        for index in (first..routees.len()).chain(0..first) {
            let rank = (!routees.is_ready(index), routees.0.load(index));
            if rank < lowest {
                (best, lowest) = (index, rank);
            }
            if rank == IDLE {
                break;
            }
        }
        self.0.store(best + 1, Relaxed);
        Pick::One(best)
    }
}

struct Broadcast;

impl Rule for Broadcast {
    fn pick(&self, _: &Routees<'_>, _: &dyn Any) -> Pick {
        Pick::All
    }
}

struct ConsistentHashing<M>(HashKeyFn<M>);

impl<M: 'static> Rule for ConsistentHashing<M> {
    fn pick(&self, routees: &Routees<'_>, message: &dyn Any) -> Pick {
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
