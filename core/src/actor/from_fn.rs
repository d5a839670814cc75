//! An actor that is made from a state value and a handler function.

use std::fmt;
use std::sync::Arc;

use super::{Actor, Context, Props};
use crate::error::Failure;

type Handler<S, M> = dyn Fn(&mut S, M) + Send + Sync;

/// The actor that [`Props::from_fn`] makes, with the state `S`.
pub struct FnActor<S, M> {
    state: S,
    handler: Arc<Handler<S, M>>,
}

impl<S: Clone + Send + Sync + 'static, M: Send + 'static> Props<FnActor<S, M>> {
    /// Returns props for an actor that calls `handler` with its state and each message. Each
    /// instance begins with a clone of `state`. A panic in `handler` is supervised as usual.
    ///
    /// For a handler that waits, returns errors or needs its [`Context`], implement [`Actor`].
    pub fn from_fn(state: S, handler: impl Fn(&mut S, M) + Send + Sync + 'static) -> Self {
        let handler = Arc::new(handler);
        Self::new(move || FnActor { state: state.clone(), handler: handler.clone() })
    }
}

impl<S: Send + 'static, M: Send + 'static> Actor for FnActor<S, M> {
    type Message = M;

    async fn handle(&mut self, message: M, _: &mut Context<Self>) -> Result<(), Failure> {
        (self.handler)(&mut self.state, message);
        Ok(())
    }
}

impl<S: fmt::Debug, M> fmt::Debug for FnActor<S, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnActor").field("state", &self.state).finish_non_exhaustive()
    }
}
