//! An actor's task: it creates an instance, handles messages, and then restarts or terminates.

use std::future::poll_fn;
use std::mem::discriminant;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::cell::{ActorCell, Phase};
use super::props::ActorFactory;
use super::start_failure::failing_late_asks;
use super::stopped_hook::run_stopped_hook;
use super::supervised::{SupervisedFuture, ask_error_for};
use super::supervision::{ConsecutiveFailures, Directive, RESET_FAILURES_AFTER};
use super::time_limits::within;
use super::{Actor, Context, Props, Supervision};
use crate::actor_registry::AnyActor;
use crate::error::Failure;
use crate::mailbox::{NextStep, Signal};
use crate::reference::{ActorControl, LocalActor, StopReason, current_actor};
use crate::time::deadline_after;

/// Everything that an actor's task owns.
///
/// `ctx` must be the last field. If the task is dropped, dropping `ctx` tells the watchers that the
/// actor has terminated, and by then the actor must have released everything else.
struct RunningActor<A: Actor> {
    instance: Option<A>,
    props: Props<A>,
    ctx: Context<A>,
}

/// Returns the future that runs an actor until it terminates.
///
/// Whatever this future holds across an `await` adds to the size of every idle actor. So each step
/// other than handling a message is boxed. This function and `receive_loop` are not `async fn`s,
/// because an `async fn` stores its arguments twice.
pub(super) fn run<A: Actor>(ctx: Context<A>, props: Props<A>) -> impl Future<Output = ()> + Send {
    let mut running = RunningActor { instance: None, props, ctx };
    async move {
        running.ctx.inbox.cell.signals.attach_current_task().await;
        loop {
            let reason = SupervisedFuture::new(
                running.ctx.inbox.cell.clone(),
                || Signal::Kill,
                receive_loop(&mut running),
            )
            .await;
            if let Some(reason) = Box::pin(handle_exit(&mut running, reason)).await {
                let RunningActor { instance, props, mut ctx } = running;
                drop((instance, props));
                return ctx.inbox.terminate(reason);
            }
        }
    }
}

/// Creates an instance with the factory, and runs its `started` hook.
async fn start_instance<A: Actor>(running: &mut RunningActor<A>) -> Result<(), Failure> {
    let RunningActor { instance, props, ctx } = running;
    let cell = ctx.inbox.cell.clone();
    cell.set_phase(Phase::Starting);
    let limit = ctx.inbox.time_limits().start;
    let mut last_failure = ctx.inbox.take_start_failure();
    let outcome = {
        let start = pin!(async {
            let actor = instance.insert(match props.factory() {
                ActorFactory::Plain(make) => make(),
                ActorFactory::Async(make) => make(ctx.path(), ctx.fence()).await?,
            });
            actor.started(ctx).await
        });
        let start = pin!(within(limit, "start", start));
        failing_late_asks(&cell, last_failure.as_deref_mut(), start).await
    };
    match outcome {
        Ok(()) => cell.set_phase(Phase::Ready),
        Err(_) => ctx.inbox.restore_start_failure(last_failure),
    }
    outcome
}

/// Starts an instance, and handles messages until that instance stops or fails.
#[allow(clippy::manual_async_fn, reason = "an async fn would store its argument twice")]
fn receive_loop<A: Actor>(
    running: &mut RunningActor<A>,
) -> impl Future<Output = Result<(), Failure>> + Send {
    async move {
        Box::pin(start_instance(running)).await?;
        loop {
            if running.ctx.inbox.next_step().await == NextStep::End {
                return running.ctx.inbox.outcome();
            }
            if running.ctx.inbox.begin_message() {
                Box::pin(running.ctx.inbox.instrumentation().instrument(handle(running))).await?;
            } else {
                handle(running).await?;
            }
            current_actor::fail_replies_as_dropped();
            current_actor::hold_taken_ask();
            if running.ctx.inbox.end_message() {
                running.ctx.inbox.cell.dispatch.end_turn().await;
            }
        }
    }
}

/// Calls the actor's handler with the message that is ready.
#[inline(always)]
fn handle<A: Actor>(
    running: &mut RunningActor<A>,
) -> impl Future<Output = Result<(), Failure>> + Send {
    let actor = running.instance.as_mut().expect("the instance has been created");
    actor.handle(running.ctx.inbox.take_message(), &mut running.ctx)
}

/// Cleans up after an instance that ended for `reason`. Returns the reason why the actor
/// terminates, or `None` if it restarts.
///
/// Every actor that stops allocates this future, so the waits that most never need are boxed.
async fn handle_exit<A: Actor>(
    running: &mut RunningActor<A>,
    reason: StopReason,
) -> Option<StopReason> {
    let RunningActor { instance, props, ctx } = running;
    let cell = ctx.inbox.cell.clone();
    let has_started = cell.phase() == Phase::Ready;
    cell.set_phase(Phase::WithoutInstance);

    let mut directive = Directive::Stop;
    if let StopReason::Failed(cause) = &reason {
        if !has_started {
            ctx.inbox.record_start_failure(cause);
        }
        let failures = &mut ctx.inbox.cold().consecutive_failures;
        directive = supervise(&cell.path, cause, props.supervision(), failures);
        if let Directive::Restart(_) = directive
            && let Some(metrics) = &cell.dispatch.metrics
        {
            cell.system.metrics.record_restart(metrics, &cell.path, cause);
        }
    }

    match directive {
        Directive::Restart(_) => {
            ctx.inbox.reset_for_restart(&ask_error_for(&reason));
            // This ends the last activity, and the mailbox may grow until the next instance runs.
            cell.monitor();
        }
        Directive::Stop | Directive::Escalate => ctx.inbox.close(),
    }
    let mut start_failure = ctx.inbox.take_start_failure();
    let stop_limit = ctx.inbox.time_limits().stop;
    let is_inbox_empty = ctx.inbox.is_empty();
    let mut is_hook_cancelled = false;
    let restarts = {
        let end_instance = pin!(async {
            stop_children(&cell).await;
            is_hook_cancelled = run_stopped_hook(instance, &cell, &reason, stop_limit).await;
            match directive {
                Directive::Restart(backoff) => {
                    wait_for_restart(&cell, backoff, is_inbox_empty).await
                }
                Directive::Stop | Directive::Escalate => false,
            }
        });
        failing_late_asks(&cell, start_failure.as_deref_mut(), end_instance).await
    };
    ctx.inbox.restore_start_failure(start_failure);
    if restarts {
        return None;
    }
    if let Directive::Restart(_) = directive {
        ctx.inbox.close();
    }
    if directive == Directive::Escalate
        && let Some(parent) = &ctx.inbox.parent
    {
        parent.escalate(format!("its child {} {reason}", cell.path));
    }
    // An abort may also have cut short the wait for the children.
    let is_cut_short = is_hook_cancelled || cell.signals.has(Signal::Abort);
    let is_killed = reason == StopReason::Stopped && is_cut_short;
    Some(if is_killed { StopReason::Killed } else { reason })
}

/// Counts and logs a failure, and returns what `supervision` decides about it.
fn supervise(
    path: &str,
    cause: &str,
    supervision: Supervision,
    consecutive_failures: &mut Option<ConsecutiveFailures>,
) -> Directive {
    let earlier = match consecutive_failures {
        Some(failures) if failures.last_at.elapsed() < RESET_FAILURES_AFTER => failures.count,
        _ => 0,
    };
    let failures = earlier.saturating_add(1);
    *consecutive_failures = Some(ConsecutiveFailures { count: failures, last_at: Instant::now() });
    let decision = supervision.decide(earlier);
    match decision {
        Directive::Restart(backoff) => {
            tracing::warn!(actor = path, cause, failures, ?backoff, "actor failed and restarts");
        }
        _ => tracing::error!(actor = path, cause, failures, ?decision, "actor failed and stops"),
    }
    decision
}

/// Waits for `backoff`, and returns true. Returns false as soon as no new instance is needed: when
/// the actor is killed, or when it is told to stop and has no message left.
async fn wait_for_restart<M: Send + 'static>(
    cell: &ActorCell<M>,
    backoff: Duration,
    is_inbox_empty: bool,
) -> bool {
    let mut backoff_over = Box::pin(sleep_until(deadline_after(backoff)));
    poll_fn(|cx| {
        let has_no_messages = || is_inbox_empty && cell.queue().len() == 0;
        if !cell.is_open() && (cell.signals.has(Signal::Kill) || has_no_messages()) {
            return Poll::Ready(false);
        }
        backoff_over.as_mut().poll(cx).map(|()| true)
    })
    .await
}

/// Stops the children, and waits until they have terminated.
///
/// The children stop in the same mode as the actor, even if that mode changes meanwhile. An abort
/// ends the wait at once, and terminating the inbox then aborts the children.
async fn stop_children<M: Send + 'static>(cell: &ActorCell<M>) {
    let Some(children) = cell.children() else { return };
    let mut emptied = pin!(children.emptied());
    let mut sent_mode = None;
    poll_fn(|cx| {
        if cell.signals.has(Signal::Abort) {
            return Poll::Ready(());
        }
        let mode = cell.stop_mode();
        if sent_mode != Some(discriminant(&mode)) {
            sent_mode = Some(discriminant(&mode));
            children.stop_all(mode);
        }
        emptied.as_mut().poll(cx)
    })
    .await;
    // A failure that one of these children has escalated must not end the next instance.
    children.take_escalated();
}
