//! The future that is an actor: create, serve, retire, and perhaps again.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll};

use tokio::time::{Instant, sleep_until};

use super::cell::Cell;
use super::props::Factory;
use super::supervision::{Decision, FORGIVEN_AFTER};
use super::{Actor, Context, Props, Supervision};
use crate::error::{ErrorKind, Failure, Fault};
use crate::mailbox::Signal;
use crate::reference::{Control, End, StopReason, scope};
use crate::time::deadline_after;

/// The failures of an actor since it last handled a message.
struct Row {
    failures: u32,
    last: Instant,
}

#[allow(clippy::manual_async_fn, reason = "an async fn would store its arguments twice")]
pub(super) fn live<A: Actor>(
    mut ctx: Context<A>,
    props: Props<A>,
) -> impl Future<Output = ()> + Send {
    async move {
        let mut guard = Guard::new(&ctx.inbox.cell);
        poll_fn(|cx| {
            guard.cell.signals.attach(Some(cx.waker().clone()));
            Poll::Ready(())
        })
        .await;
        let (mut instance, mut row) = (None, None);
        loop {
            let reason = {
                let mut serving = pin!(Some(serve(&mut instance, &mut ctx, &props, &mut row)));
                poll_fn(|cx| guard.poll(serving.as_mut(), cx, Signal::Kill)).await
            };
            // Boxed, so that an idle actor does not carry the state of its end around.
            let ending = conclude(
                &mut instance,
                &mut ctx,
                &mut guard,
                props.supervision(),
                &mut row,
                reason,
            );
            if !Box::pin(ending).await {
                break;
            }
        }
        // Before the context, whose end tells everyone that the actor has let go of everything.
        drop(props);
    }
}

#[allow(clippy::manual_async_fn, reason = "an async fn would store its arguments twice")]
fn serve<A: Actor>(
    instance: &mut Option<A>,
    ctx: &mut Context<A>,
    props: &Props<A>,
    row: &mut Option<Box<Row>>,
) -> impl Future<Output = Result<(), Failure>> + Send {
    async move {
        let actor = instance.insert(match &props.factory {
            Factory::Plain(make) => make(),
            Factory::Async(make) => make().await?,
        });
        actor.started(ctx).await?;
        ctx.inbox.cell.set_ready(true);
        while let Some(message) = poll_fn(|cx| ctx.inbox.poll_next(cx)).await? {
            ctx.inbox.begin_message();
            match ctx.inbox.scrutiny.take() {
                None => actor.handle(message, ctx).await?,
                Some(scrutiny) => Box::pin(scrutiny.watch(actor.handle(message, ctx))).await?,
            }
            scope::settle_as_dropped();
            *row = None;
            if ctx.inbox.end_message() {
                ctx.inbox.cell.station.end_turn().await;
            }
        }
        Ok(())
    }
}

/// Retires the instance that ended for `reason`, and returns whether another is to follow.
async fn conclude<A: Actor>(
    instance: &mut Option<A>,
    ctx: &mut Context<A>,
    guard: &mut Guard<A::Message>,
    supervision: Supervision,
    row: &mut Option<Box<Row>>,
    reason: StopReason,
) -> bool {
    let cell = ctx.inbox.cell.clone();
    cell.set_ready(false);
    let decision = match &reason {
        StopReason::Failed(cause) => judge(&cell.path, cause, supervision, row),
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
    retire(instance.take(), guard, &reason).await;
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
    row: &mut Option<Box<Row>>,
) -> Decision {
    let recent = row.take().filter(|row| row.last.elapsed() < FORGIVEN_AFTER);
    let earlier = recent.map_or(0, |row| row.failures);
    let failures = earlier.saturating_add(1);
    *row = Some(Box::new(Row { failures, last: Instant::now() }));
    let decision = supervision.decide(earlier);
    match decision {
        Decision::Restart(backoff) => {
            tracing::warn!(actor = ?path, ?cause, failures, ?backoff, "actor failed and restarts");
        }
        _ => tracing::error!(actor = ?path, ?cause, failures, ?decision, "actor failed and stops"),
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
async fn retire<A: Actor>(instance: Option<A>, guard: &mut Guard<A::Message>, reason: &StopReason) {
    let Some(mut actor) = instance else { return };
    let outcome = {
        let mut hook = pin!(Some(async {
            actor.stopped(reason).await;
            Ok(())
        }));
        poll_fn(|cx| guard.poll(hook.as_mut(), cx, Signal::Abort)).await
    };
    if let StopReason::Failed(cause) = outcome {
        tracing::error!(actor = ?guard.cell.path, ?cause, "the stopped hook failed");
    }
    scope::discard(actor, 0, &fault_of(reason));
}

/// What an asker learns when the actor that had its request ends for `reason`.
fn fault_of(reason: &StopReason) -> Fault {
    match reason {
        StopReason::Failed(cause) => Fault::after_delivery(ErrorKind::Failed).because(cause),
        _ => Fault::after_delivery(ErrorKind::Stopped),
    }
}

/// Polls an actor's code: catches its panics, cancels it, and accounts for replies that it drops.
struct Guard<M> {
    cell: Arc<Cell<M>>,
    identity: Option<Arc<dyn Control>>,
}

impl<M: Send + 'static> Guard<M> {
    fn new(cell: &Arc<Cell<M>>) -> Self {
        Self { cell: cell.clone(), identity: Some(cell.clone()) }
    }

    #[inline]
    fn poll<F: Future<Output = Result<(), Failure>>>(
        &mut self,
        mut work: Pin<&mut Option<F>>,
        cx: &mut task::Context<'_>,
        cancel_on: Signal,
    ) -> Poll<StopReason> {
        let cell = &*self.cell;
        let watchdog = cell.station.watched.then_some(&cell.services.watchdog);
        watchdog.inspect(|watchdog| watchdog.show(cell.serial));
        let polled = scope::as_actor(&mut self.identity, || {
            let polled = catch_unwind(AssertUnwindSafe(|| match work.as_mut().as_pin_mut() {
                Some(work) if !cell.signals.has(cancel_on) => work.poll(cx),
                _ => Poll::Ready(Ok(())),
            }));
            let reason = match polled {
                Ok(Poll::Pending) => return Poll::Pending,
                Ok(Poll::Ready(Ok(()))) if cell.signals.has(Signal::Kill) => StopReason::Killed,
                Ok(Poll::Ready(Ok(()))) => StopReason::Stopped,
                Ok(Poll::Ready(Err(failure))) => StopReason::Failed(failure.to_string()),
                Err(panic) => StopReason::Failed(Failure::from_panic(panic).to_string()),
            };
            let _ = catch_unwind(AssertUnwindSafe(|| work.set(None)));
            scope::settle(&fault_of(&reason));
            Poll::Ready(reason)
        });
        watchdog.inspect(|watchdog| watchdog.show(0));
        polled
    }
}
