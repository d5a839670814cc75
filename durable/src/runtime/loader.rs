//! Reads the rows that many entities wait for in one call.

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::client::{RETRY_PAUSE, StoreClient};
use super::work_queue::WorkQueue;
use crate::store::{Store, StoreError, StoreFuture};

const MAX_KEYS: usize = 1024;

type Answer<V> = oneshot::Sender<Result<Option<V>, StoreError>>;
type ReadFn<K, V> = fn(&dyn Store, Vec<K>) -> StoreFuture<'_, Vec<Option<V>>>;

/// Collects the reads of single rows of one table, and makes them in batches.
pub(crate) struct Loader<K, V> {
    waiting: WorkQueue<(K, Answer<V>)>,
    read: ReadFn<K, V>,
}

impl<K: Clone, V> Loader<K, V> {
    pub(super) fn new(read: ReadFn<K, V>) -> Self {
        Self { waiting: WorkQueue::default(), read }
    }

    /// Returns the row `key`, from a read that begins after this call. While the store is
    /// unreachable it keeps trying, so the caller needs a timeout.
    pub(crate) async fn load(&self, key: K) -> Result<Option<V>, StoreError> {
        let (answer, answered) = oneshot::channel();
        self.waiting.push((key, answer));
        answered
            .await
            .unwrap_or_else(|_| Err(StoreError::Unreachable("the node has stopped".into())))
    }

    pub(super) async fn run(&self, client: &StoreClient) {
        let mut limit = MAX_KEYS;
        loop {
            let requests = self.waiting.take(limit).await;
            let keys = requests.iter().map(|(key, _)| key.clone()).collect();
            match client.call(|store| (self.read)(store, keys)).await {
                Ok(rows) => {
                    limit = MAX_KEYS.min(limit * 2);
                    for ((_, answer), row) in requests.into_iter().zip(rows) {
                        let _ = answer.send(Ok(row));
                    }
                }
                Err(error) => {
                    // The next call is smaller. That isolates a damaged row, and avoids a timeout
                    // that many large rows have caused.
                    limit = requests.len().div_ceil(4);
                    let is_row_damaged =
                        requests.len() == 1 && matches!(error, StoreError::Damaged(_));
                    for (key, answer) in requests {
                        if is_row_damaged {
                            let _ = answer.send(Err(error.clone()));
                        } else {
                            self.waiting.push((key, answer));
                        }
                    }
                    self.waiting.retain(|(_, answer)| !answer.is_closed());
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }
}
