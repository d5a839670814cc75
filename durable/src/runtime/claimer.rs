//! The task that claims shards in the store.

use std::sync::Arc;

use tokio::time::sleep;

use super::DurableRuntime;
use super::client::RETRY_PAUSE;
use crate::shard::OwnedShard;
use crate::store::{ShardClaim, ShardHead};

const MAX_CLAIMS: usize = 1024;
const HIGHER_FENCE: &str = "another node has claimed the shard with a higher fence";

pub(super) async fn run(runtime: &DurableRuntime) {
    loop {
        let mut shards = runtime.unclaimed.take(MAX_CLAIMS).await;
        shards.retain(|shard| shard.is_claiming());
        if shards.is_empty() {
            continue;
        }
        let results: Vec<Result<ShardHead, String>> = match claim(runtime, &shards).await {
            Ok(heads) => {
                heads.into_iter().map(|head| head.ok_or_else(|| HIGHER_FENCE.to_owned())).collect()
            }
            Err(why) => vec![Err(why); shards.len()],
        };
        let mut has_failed = false;
        for (shard, result) in shards.into_iter().zip(results) {
            match result {
                Ok(head) => shard.handle_claim(head),
                Err(why) => {
                    shard.handle_failed_claim(&why);
                    runtime.unclaimed.push(shard);
                    has_failed = true;
                }
            }
        }
        if has_failed {
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// Returns the counters of each shard, or `None` for a shard whose row has a higher fence.
async fn claim(
    runtime: &DurableRuntime,
    shards: &[Arc<OwnedShard>],
) -> Result<Vec<Option<ShardHead>>, String> {
    let group = runtime.agreement.group().map_err(|error| error.to_string())?;
    // No handler runs before a claim, so reading the store's clock here makes it known to them all.
    runtime.client.read_clock().await.map_err(|error| error.to_string())?;
    let claims =
        shards.iter().map(|shard| ShardClaim { shard: shard.id.clone(), fence: shard.fence });
    let claims = claims.collect();
    runtime.client.call(|store| store.claim(group, claims)).await.map_err(|error| error.to_string())
}
