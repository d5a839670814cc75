//! The future that is an actor: create, serve, retire, and perhaps again.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll};

use tokio::time::{Instant, sleep_until};

use super::cell::ActorCell;
use super::inbox::NextStep;
use super::props::ActorFactory;
use super::supervised::{SupervisedFuture, ask_error_for};
use super::supervision::{Directive, RESET_FAILURES_AFTER};
use super::{Actor, Context, Props, Supervision};
use crate::actor_registry::AnyActor;
use crate::error::Failure;
use crate::mailbox::Signal;
use crate::reference::{Lifecycle, StopMode, StopReason, current_actor};
use crate::time::deadline_after;

/// The context is dropped last, for that tells everyone that the actor has let go of everything.
struct RunningActor<A: Actor> {
    instance: Option<A>,
    props: Props<A>,
    ctx: Context<A>,
}

/// What this holds across an `await` is what every idle actor weighs. So each step that is not the
/// handling of a message is boxed, and there are no `async fn`s, which store their arguments twice.
pub(super) fn run<A: Actor>(ctx: Context<A>, props: Props<A>) -> impl Future<Output = ()> + Send {
    let mut running = RunningActor { instance: None, props, ctx };
    async move {
        poll_fn(|cx| {
            running.ctx.inbox.cell.signals.attach(cx.waker());
            Poll::Ready(())
        })
        .await;
        loop {
            let reason = SupervisedFuture::new(
                running.ctx.inbox.cell.clone(),
                || Signal::Kill,
                receive_loop(&mut running),
            )
            .await;
            if !Box::pin(handle_exit(&mut running, reason)).await {
                break;
            }
        }
    }
}

async fn create<A: Actor>(
    RunningActor { instance, props, ctx }: &mut RunningActor<A>,
) -> Result<(), Failure> {
    let actor = instance.insert(match props.factory() {
        ActorFactory::Plain(make) => make(),
        ActorFactory::Async(make) => make(ctx.path(), ctx.fence()).await?,
    });
    actor.started(ctx).await?;
    ctx.inbox.cell.set_ready(true);
    Ok(())
}

#[allow(clippy::manual_async_fn, reason = "an async fn would store its argument twice")]
fn receive_loop<A: Actor>(
    running: &mut RunningActor<A>,
) -> impl Future<Output = Result<(), Failure>> + Send {
    async move {
        Box::pin(create(running)).await?;
        loop {
            if poll_fn(|cx| running.ctx.inbox.poll_next(cx)).await == NextStep::End {
                return running.ctx.inbox.outcome();
            }
            if running.ctx.inbox.begin_message() {
                Box::pin(running.ctx.inbox.instrumentation().instrument(handle(running))).await?;
            } else {
                handle(running).await?;
            }
            current_actor::fail_replies_as_dropped();
            if running.ctx.inbox.end_message() {
                running.ctx.inbox.cell.dispatch.end_turn().await;
            }
        }
    }
}

#[inline]
fn handle<A: Actor>(
    running: &mut RunningActor<A>,
) -> impl Future<Output = Result<(), Failure>> + Send {
    let actor = running.instance.as_mut().expect("it has been created");
    actor.handle(running.ctx.inbox.take(), &mut running.ctx)
}

/// Retires the instance that ended for `reason`, and returns whether another is to follow.
async fn handle_exit<A: Actor>(
    RunningActor { instance, props, ctx }: &mut RunningActor<A>,
    reason: StopReason,
) -> bool {
    let cell = ctx.inbox.cell.clone();
    cell.set_ready(false);
    let decision = match &reason {
        StopReason::Failed(cause) => {
            supervise(&cell.path, cause, props.supervision(), &mut ctx.inbox.cold().failures)
        }
        _ => Directive::Stop,
    };
    if let (Directive::Restart(_), StopReason::Failed(cause), Some(metrics)) =
        (&decision, &reason, &cell.dispatch.metrics)
    {
        cell.system.metrics.note_restart(metrics, &cell.path, cause);
    }
    match decision {
        Directive::Restart(_) => ctx.inbox.reset_for_restart(&ask_error_for(&reason)),
        Directive::Stop | Directive::Escalate => ctx.inbox.close(),
    }
    stop_children(&cell).await;
    run_stopped_hook(instance.take(), &cell, &reason).await;
    if let Directive::Restart(backoff) = decision {
        let mut over = pin!(sleep_until(deadline_after(backoff)));
        // Being killed, or told to stop with nothing left to do, needs no new instance.
        let was_empty = ctx.inbox.is_empty();
        let is_idle = || was_empty && cell.queue().len() == 0;
        let is_done = || !cell.is_open() && (cell.signals.has(Signal::Kill) || is_idle());
        let wait = |cx: &mut task::Context<'_>| match is_done() {
            true => Poll::Ready(false),
            false => over.as_mut().poll(cx).map(|()| true),
        };
        if poll_fn(wait).await {
            return true;
        }
    }
    if let (Directive::Escalate, Some(parent)) = (decision, &ctx.inbox.parent) {
        parent.escalate(format!("its child {} {reason}", cell.path));
    }
    let is_cut_short = reason == StopReason::Stopped && cell.signals.has(Signal::Abort);
    ctx.inbox.cold().stop_reason = Some(if is_cut_short { StopReason::Killed } else { reason });
    false
}

fn supervise(
    path: &str,
    cause: &str,
    supervision: Supervision,
    consecutive_failures: &mut Option<(u32, Instant)>,
) -> Directive {
    let recent = consecutive_failures.filter(|(_, last)| last.elapsed() < RESET_FAILURES_AFTER);
    let earlier = recent.map_or(0, |(failures, _)| failures);
    let failures = earlier.saturating_add(1);
    *consecutive_failures = Some((failures, Instant::now()));
    let decision = supervision.decide(earlier);
    match decision {
        Directive::Restart(backoff) => {
            tracing::warn!(actor = path, cause, failures, ?backoff, "actor failed and restarts");
        }
        _ => tracing::error!(actor = path, cause, failures, ?decision, "actor failed and stops"),
    }
    decision
}

/// Stops the children and waits for them. A kill or an abort that comes meanwhile is passed on.
async fn stop_children<M: Send + 'static>(cell: &ActorCell<M>) {
    let Some(children) = cell.children() else { return };
    let mut emptied = pin!(children.emptied());
    let mut told = None;
    poll_fn(|cx| {
        let how = match (cell.signals.has(Signal::Abort), cell.signals.has(Signal::Kill)) {
            (true, _) => return Poll::Ready(()),
            (false, true) => StopMode::Kill,
            (false, false) => StopMode::Stop,
        };
        if told.replace(how) != Some(how) {
            children.stop_all(how);
        }
        emptied.as_mut().poll(cx)
    })
    .await;
    children.take_escalated();
}

/// Runs the `stopped` hook and drops the state. A failure in either changes nothing any more.
async fn run_stopped_hook<A: Actor>(
    instance: Option<A>,
    cell: &Arc<ActorCell<A::Message>>,
    reason: &StopReason,
) {
    let Some(mut actor) = instance else { return };
    let hook = async {
        actor.stopped(reason).await;
        Ok(())
    };
    if let StopReason::Failed(cause) =
        SupervisedFuture::new(cell.clone(), || Signal::Abort, hook).await
    {
        tracing::error!(actor = &*cell.path, cause, "the stopped hook failed");
    }
    current_actor::discard(actor, 0, &ask_error_for(reason));
}
