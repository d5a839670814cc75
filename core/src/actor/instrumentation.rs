//! Running a handler that is traced or timed. Most are neither, and do not come here.

use std::sync::Arc;

use tokio::time::Instant;

use super::cell::ActorCell;
use crate::observe::Trace;

pub(super) struct HandlerInstrumentation<M> {
    pub(super) cell: Arc<ActorCell<M>>,
    pub(super) trace: Option<Trace>,
    pub(super) is_timed: bool,
}

impl<M> HandlerInstrumentation<M> {
    pub(super) async fn instrument<F: Future>(self, handler: F) -> F::Output {
        let Self { cell, trace, is_timed } = self;
        let began = Instant::now();
        let outcome = match trace {
            Some(trace) => trace.follow(&cell.path, handler).await,
            None => handler.await,
        };
        cell.dispatch
            .metrics
            .iter()
            .filter(|_| is_timed)
            .for_each(|it| (it.record_handler_time)(began.elapsed()));
        outcome
    }
}
