//! Running a handler that is traced or timed. Most are neither, and do not come here.

use std::sync::Arc;

use tokio::time::Instant;

use super::cell::Cell;
use crate::observe::Trace;

pub(super) struct Scrutiny<M> {
    pub(super) cell: Arc<Cell<M>>,
    pub(super) trace: Option<Trace>,
    pub(super) is_timed: bool,
}

impl<M> Scrutiny<M> {
    pub(super) async fn watch<F: Future>(self, handler: F) -> F::Output {
        let Self { cell, trace, is_timed } = self;
        let began = Instant::now();
        let outcome = match trace {
            Some(trace) => trace.follow(&cell.path, handler).await,
            None => handler.await,
        };
        cell.station
            .meter
            .iter()
            .filter(|_| is_timed)
            .for_each(|it| (it.stopwatch)(began.elapsed()));
        outcome
    }
}
