//! How long an ask takes just after a burst of messages, for the burst's target and for another
//! actor. A faster mailbox must not get its speed by keeping a thread from other actors.

use std::time::Instant;

use airside::{ActorRef, Failure, Router};
use workloads::*;

use crate::local::{Count, get, system};
use crate::variants::counter;

/// Tells `target` so many messages, and then asks `asked`, again and again.
async fn ask_after_bursts(
    name: &str,
    target: &ActorRef<Count>,
    burst: u64,
    asked: &ActorRef<Count>,
) -> Result<(), Failure> {
    let mut times = Vec::new();
    for _ in 0..WARM_UP + ROUND_TRIPS {
        (0..burst).try_for_each(|number| target.tell(Count::Add(number)))?;
        let start = Instant::now();
        get(asked).await;
        times.push(start.elapsed());
        while target.depth() > 0 {
            tokio::task::yield_now().await;
        }
    }
    report_percentiles(name, times);
    Ok(())
}

pub async fn latency() -> Result<(), Failure> {
    let system = system()?;
    let pool = system.spawn("pool", counter().with_router(Router::round_robin(4)))?;
    let neighbour = system.spawn("neighbour", counter())?;
    pool.routees_ready(4, crate::TIMEOUT).await?;
    ask_after_bursts("burst:no-burst:neighbour", &pool, 0, &neighbour).await?;
    ask_after_bursts("burst:200-messages:neighbour", &pool, 200, &neighbour).await?;
    ask_after_bursts("burst:no-burst:routee", &pool, 0, &pool).await?;
    ask_after_bursts("burst:200-messages:routee", &pool, 200, &pool).await
}
