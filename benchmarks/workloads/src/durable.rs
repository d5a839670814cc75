//! The load that every system with a database gets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

pub const ASKERS: u64 = 1000;
pub const ENTITIES: u64 = 50_000;
/// With this many bytes of text, a state has about 100 bytes.
pub const TEXT: usize = 80;
pub const LOAD_TIME: Duration = Duration::from_secs(4);

/// Returns the entity of the nth request. Any `entities` requests in a row have different entities,
/// in an order that follows no index.
pub fn entity_of(request: u64, entities: u64) -> String {
    format!("customer-{}", request * 1_000_003 % entities)
}

/// Has `ASKERS` tasks call `ask` with the numbers from 0, while `goes_on` holds for the number.
/// Returns how many calls there were, and how many in a second.
async fn run_askers<F: Future<Output = ()> + Send>(
    goes_on: impl Fn(u64) -> bool + Clone + Send + 'static,
    ask: impl Fn(u64) -> F + Clone + Send + 'static,
) -> (u64, f64) {
    let next = Arc::new(AtomicU64::new(0));
    let start = Instant::now();
    let mut askers = JoinSet::new();
    for _ in 0..ASKERS {
        let (next, goes_on, ask) = (next.clone(), goes_on.clone(), ask.clone());
        askers.spawn(async move {
            let mut count = 0;
            loop {
                let number = next.fetch_add(1, Relaxed);
                if !goes_on(number) {
                    return count;
                }
                ask(number).await;
                count += 1;
            }
        });
    }
    let count: u64 = askers.join_all().await.into_iter().sum();
    (count, count as f64 / start.elapsed().as_secs_f64())
}

/// Makes `count` requests, and returns their rate.
pub async fn ask_each<F: Future<Output = ()> + Send>(
    count: u64,
    ask: impl Fn(u64) -> F + Clone + Send + 'static,
) -> f64 {
    run_askers(move |number| number < count, ask).await.1
}

/// Makes requests for `LOAD_TIME`, and returns their number and their rate.
pub async fn ask_for_a_time<F: Future<Output = ()> + Send>(
    ask: impl Fn(u64) -> F + Clone + Send + 'static,
) -> (u64, f64) {
    let end = Instant::now() + LOAD_TIME;
    run_askers(move |_| Instant::now() < end, ask).await
}
