//! The future that is an actor: create, serve, retire, and perhaps again.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll};

use tokio::time::{Instant, sleep_until};

use super::cell::Cell;
use super::guard::{Guarded, fault_of};
use super::inbox::Next;
use super::props::Factory;
use super::supervision::{Decision, FORGIVEN_AFTER};
use super::{Actor, Context, Props, Supervision};
use crate::error::Failure;
use crate::mailbox::Signal;
use crate::reference::{Control, End, Named, StopReason, scope};
use crate::time::deadline_after;

/// The context is dropped last, for that tells everyone that the actor has let go of everything.
struct Life<A: Actor> {
    instance: Option<A>,
    props: Props<A>,
    ctx: Context<A>,
}

/// What this holds across an `await` is what every idle actor weighs. So each step that is not the
/// handling of a message is boxed, and there are no `async fn`s, which store their arguments twice.
pub(super) fn live<A: Actor>(ctx: Context<A>, props: Props<A>) -> impl Future<Output = ()> + Send {
    let mut life = Life { instance: None, props, ctx };
    async move {
        poll_fn(|cx| {
            life.ctx.inbox.cell.signals.attach(cx.waker());
            Poll::Ready(())
        })
        .await;
        loop {
            let reason =
                Guarded::new(life.ctx.inbox.cell.clone(), || Signal::Kill, serve(&mut life)).await;
            if !Box::pin(conclude(&mut life, reason)).await {
                break;
            }
        }
    }
}

async fn create<A: Actor>(Life { instance, props, ctx }: &mut Life<A>) -> Result<(), Failure> {
    let actor = instance.insert(match props.factory() {
        Factory::Plain(make) => make(),
        Factory::Async(make) => make(ctx.path(), ctx.fence()).await?,
    });
    actor.started(ctx).await?;
    ctx.inbox.cell.set_ready(true);
    Ok(())
}

#[allow(clippy::manual_async_fn, reason = "an async fn would store its argument twice")]
fn serve<A: Actor>(life: &mut Life<A>) -> impl Future<Output = Result<(), Failure>> + Send {
    async move {
        Box::pin(create(life)).await?;
        loop {
            if poll_fn(|cx| life.ctx.inbox.poll_next(cx)).await == Next::End {
                return life.ctx.inbox.outcome();
            }
            if life.ctx.inbox.begin_message() {
                Box::pin(life.ctx.inbox.scrutiny().watch(handle(life))).await?;
            } else {
                handle(life).await?;
            }
            scope::settle_as_dropped();
            if life.ctx.inbox.end_message() {
                life.ctx.inbox.cell.station.end_turn().await;
            }
        }
    }
}

#[inline]
fn handle<A: Actor>(life: &mut Life<A>) -> impl Future<Output = Result<(), Failure>> + Send {
    let actor = life.instance.as_mut().expect("it has been created");
    actor.handle(life.ctx.inbox.take(), &mut life.ctx)
}

/// Retires the instance that ended for `reason`, and returns whether another is to follow.
async fn conclude<A: Actor>(
    Life { instance, props, ctx }: &mut Life<A>,
    reason: StopReason,
) -> bool {
    let cell = ctx.inbox.cell.clone();
    cell.set_ready(false);
    let decision = match &reason {
        StopReason::Failed(cause) => {
            judge(&cell.path, cause, props.supervision(), &mut ctx.inbox.rare().failures)
        }
        _ => Decision::Stop,
    };
    if let (Decision::Restart(_), StopReason::Failed(cause), Some(meter)) =
        (&decision, &reason, &cell.station.meter)
    {
        cell.services.meters.note_restart(meter, &cell.path, cause);
    }
    match decision {
        Decision::Restart(_) => ctx.inbox.forget_instance(&fault_of(&reason)),
        Decision::Stop | Decision::Escalate => ctx.inbox.close(),
    }
    end_children(&cell).await;
    retire(instance.take(), &cell, &reason).await;
    if let Decision::Restart(backoff) = decision {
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
    if let (Decision::Escalate, Some(parent)) = (decision, &ctx.inbox.parent) {
        parent.escalate(format!("its child {} {reason}", cell.path));
    }
    let is_cut_short = reason == StopReason::Stopped && cell.signals.has(Signal::Abort);
    ctx.inbox.rare().ending = Some(if is_cut_short { StopReason::Killed } else { reason });
    false
}

fn judge(
    path: &str,
    cause: &str,
    supervision: Supervision,
    row: &mut Option<(u32, Instant)>,
) -> Decision {
    let recent = row.filter(|(_, last)| last.elapsed() < FORGIVEN_AFTER);
    let earlier = recent.map_or(0, |(failures, _)| failures);
    let failures = earlier.saturating_add(1);
    *row = Some((failures, Instant::now()));
    let decision = supervision.decide(earlier);
    match decision {
        Decision::Restart(backoff) => {
            tracing::warn!(actor = path, cause, failures, ?backoff, "actor failed and restarts");
        }
        _ => tracing::error!(actor = path, cause, failures, ?decision, "actor failed and stops"),
    }
    decision
}

/// Stops the children and waits for them. A kill or an abort that comes meanwhile is passed on.
async fn end_children<M: Send + 'static>(cell: &Cell<M>) {
    let Some(family) = cell.family() else { return };
    let mut emptied = pin!(family.emptied());
    let mut told = None;
    poll_fn(|cx| {
        let how = match (cell.signals.has(Signal::Abort), cell.signals.has(Signal::Kill)) {
            (true, _) => return Poll::Ready(()),
            (false, true) => End::Kill,
            (false, false) => End::Stop,
        };
        if told.replace(how) != Some(how) {
            family.end_all(how);
        }
        emptied.as_mut().poll(cx)
    })
    .await;
    family.take_escalated();
}

/// Runs the `stopped` hook and drops the state. A failure in either changes nothing any more.
async fn retire<A: Actor>(instance: Option<A>, cell: &Arc<Cell<A::Message>>, reason: &StopReason) {
    let Some(mut actor) = instance else { return };
    let hook = async {
        actor.stopped(reason).await;
        Ok(())
    };
    if let StopReason::Failed(cause) = Guarded::new(cell.clone(), || Signal::Abort, hook).await {
        tracing::error!(actor = &*cell.path, cause, "the stopped hook failed");
    }
    scope::discard(actor, 0, &fault_of(reason));
}
