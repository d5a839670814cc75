//! Passing the messages and gaps of a subscription into an actor's mailbox.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use airside_core::ActorRef;
use airside_core::internal::delivery::{RequestGuard, send_holding};
use airside_core::internal::trace::continuing;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use super::gap::Gap;
use super::topic::Subscription;

/// The most messages of one subscription that wait in a mailbox.
const WINDOW: usize = 256;
/// The pause before a gap is sent again to a recipient that refuses messages, as a router without
/// routees does.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// A message's place in the window. It is freed when the actor takes the message.
struct WindowPermit {
    _permit: OwnedSemaphorePermit,
}

impl RequestGuard for WindowPermit {
    fn on_serialized(&self) {}
}

/// Sends `actor` everything in `subscription`, and a gap in place of what it could not be sent.
pub(super) async fn forward<M: Clone, A: Send + 'static>(
    mut subscription: Subscription<M>,
    actor: ActorRef<A>,
    to_message: impl Fn(Result<M, Gap>) -> A,
) {
    let window = Arc::new(Semaphore::new(WINDOW));
    let mut pending_gap = None;
    while let Ok(permit) = window.clone().acquire_owned().await {
        let (item, trace) = match pending_gap.take() {
            Some(gap) => (Err(gap), None),
            None => match subscription.next_traced().await {
                Some(next) => next,
                None => return,
            },
        };
        let gap = item.as_ref().err().copied();
        let Ok(message) = catch_unwind(AssertUnwindSafe(|| to_message(item))) else {
            // The lost message is replaced by a gap. A lost gap is not, because `to_message` would
            // panic on that too.
            pending_gap = gap.is_none().then_some(Gap::Undecodable);
            continue;
        };
        let sending = send_holding(&actor, message, WindowPermit { _permit: permit });
        let sent = match trace {
            Some(trace) => Box::pin(continuing(trace, sending)).await,
            None => sending.await,
        };
        if sent.is_err() {
            pending_gap = gap.or(Some(Gap::Lagged));
            sleep(RETRY_PAUSE).await;
        }
    }
}
