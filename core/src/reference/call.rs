//! An ask as a value, which the methods of a typed client return.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{ActorRef, ReplyTo};
use crate::error::AskError;

/// This is long enough for an entity to answer after its node has crashed.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

type BeginAsk<T> = Box<dyn FnOnce(Duration) -> BoxFuture<'static, T> + Send>;

/// An [ask](ActorRef::ask) that is sent when it is awaited. The methods that
/// [`messages`](crate::messages) generates return it.
///
/// It times out after 30 seconds, unless it is given another [`timeout`](Self::timeout). It borrows
/// nothing, so it can be spawned or piped.
#[must_use = "a call is sent only when it is awaited"]
pub struct Call<T, E = AskError> {
    timeout: Duration,
    begin: Option<BeginAsk<Result<T, E>>>,
    asking: Option<BoxFuture<'static, Result<T, E>>>,
}

/// Why a [`Call`] of a method that returns a `Result<T, E>` gave no `T`.
#[derive(Clone, Debug)]
pub enum CallError<E> {
    /// The method returned this error.
    Refused(E),
    /// There was no answer.
    Ask(AskError),
}

impl<T: Send + 'static> Call<T> {
    /// Prepares an ask of `actor`, with the message that `request` builds.
    pub fn new<M: Send + 'static>(
        actor: &ActorRef<M>,
        request: impl FnOnce(ReplyTo<T>) -> M + Send + 'static,
    ) -> Self {
        Self::converting(actor, request, |answer| answer)
    }
}

impl<T: Send + 'static, E: Send + 'static> Call<T, CallError<E>> {
    /// Does the same as [`new`](Call::new), for a reply that is itself a `Result`.
    pub fn for_result<M: Send + 'static>(
        actor: &ActorRef<M>,
        request: impl FnOnce(ReplyTo<Result<T, E>>) -> M + Send + 'static,
    ) -> Self {
        Self::converting(actor, request, |answer| {
            answer.map_err(CallError::Ask)?.map_err(CallError::Refused)
        })
    }
}

impl<T: 'static, E: 'static> Call<T, E> {
    fn converting<M: Send + 'static, R: Send + 'static>(
        actor: &ActorRef<M>,
        request: impl FnOnce(ReplyTo<R>) -> M + Send + 'static,
        convert: fn(Result<R, AskError>) -> Result<T, E>,
    ) -> Self {
        let actor = actor.clone();
        let begin =
            move |timeout| async move { convert(actor.ask(request, timeout).await) }.boxed();
        Self { timeout: DEFAULT_TIMEOUT, begin: Some(Box::new(begin)), asking: None }
    }

    /// Sets the timeout. This has no effect once the call has been polled.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl<T, E> Future for Call<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(begin) = self.begin.take() {
            self.asking = Some(begin(self.timeout));
        }
        self.asking.as_mut().expect("the first poll has begun the ask").poll_unpin(cx)
    }
}

impl<T, E> fmt::Debug for Call<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => error.fmt(f),
            Self::Ask(error) => error.fmt(f),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for CallError<E> {}
