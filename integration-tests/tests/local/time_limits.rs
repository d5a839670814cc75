//! The limits on an actor's start, handler and stop, and `stopped` hooks that hang.

use std::future::pending;
use std::time::Duration;

use airside_core::{
    Actor, Context, ErrorKind, Failure, Props, ReplyTo, Router, StopReason, Supervision,
};
use tokio::time::{Instant, sleep};

use crate::logs;
use crate::systems::*;

/// An actor that spends the given time in each hook, and in each handler the time in its message.
#[derive(Clone, Copy, Default)]
struct Sleeper {
    in_started: Duration,
    in_stopped: Duration,
}

impl Actor for Sleeper {
    type Message = (Duration, Option<ReplyTo<()>>);

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        sleep(self.in_started).await;
        Ok(())
    }

    async fn handle(
        &mut self,
        (time, reply): Self::Message,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        let Some(reply) = reply else {
            // Without a reply, the time is spent on a timer's message.
            if time == Duration::MAX {
                pending::<()>().await;
            }
            ctx.after((), time, (Duration::MAX, None));
            return Ok(());
        };
        sleep(time).await;
        reply.send(());
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        sleep(self.in_stopped).await;
    }
}

fn stopping_in(in_stopped: Duration) -> Props<Sleeper> {
    Props::new(move || Sleeper { in_stopped, ..Sleeper::default() })
}

#[tokio::test(start_paused = true)]
async fn the_start_timeout_covers_the_factory_and_the_hook_together() {
    let system = single_runtime_system("");
    for (in_factory, in_started) in [(2_000, 0), (0, 2_000), (600, 600)] {
        let props = Props::new_async(move || async move {
            sleep(ms(in_factory)).await;
            Ok::<_, Failure>(Sleeper { in_started: ms(in_started), ..Sleeper::default() })
        });
        let props = props.with_start_timeout(ms(1_000)).with_supervision(Supervision::stop());
        let began = Instant::now();
        let ended = with_timeout(system.spawn("slow", props).unwrap().terminated()).await;
        assert_mentions(ended.reason(), &["failed", "start-timeout of 1s"]);
        assert_eq!(began.elapsed(), ms(1_000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_past_its_timeout_fails_and_an_entry_overrides_the_props() {
    let system = single_runtime_system("airside.actor.deployment./deployed.handler-timeout = 1s");
    let limited = |millis| stopping_in(ms(0)).with_handler_timeout(ms(millis));
    let pool = limited(9_000).with_router(Router::round_robin(1));
    for (name, props) in [("in-code", limited(1_000)), ("deployed", pool)] {
        let actor = system.spawn(name, props).unwrap();
        let error = actor.ask(|reply| (ms(1_001), Some(reply)), TIMEOUT).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Failed, true));
        assert_mentions(error, &["handler-timeout of 1s"]);
        actor.ask(|reply| (ms(999), Some(reply)), TIMEOUT).await.unwrap();
    }
    let actor =
        system.spawn("timer", limited(1_000).with_supervision(Supervision::stop())).unwrap();
    actor.tell((ms(1), None)).unwrap();
    assert_mentions(with_timeout(actor.terminated()).await.reason(), &["handler-timeout"]);
    let error = start_error("airside.actor.deployment./a.stop-timeout = on");
    assert_mentions(error, &["stop-timeout", "duration"]);
}

#[tokio::test(start_paused = true)]
async fn the_stop_timeout_cancels_the_hook() {
    let system = single_runtime_system("");
    let actor = system.spawn("cut-short", stopping_in(TIMEOUT).with_stop_timeout(ms(700))).unwrap();
    let began = Instant::now();
    assert_eq!(actor.stop().await.reason(), &StopReason::Killed);
    assert_eq!(began.elapsed(), ms(700));
    assert_eq!(logs::count(&["/cut-short", "stop-timeout of 700ms"]), 1);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_hangs_is_named_and_a_kill_ends_it() {
    let system = single_runtime_system("");
    let actor = system.spawn("hangs-in-stopped", stopping_in(Duration::MAX)).unwrap();
    actor.stop();
    sleep(ms(60_000)).await;
    assert_eq!(logs::count(&["WARN", "/hangs-in-stopped", "stopped hook"]), 1);
    let began = Instant::now();
    assert_eq!(with_timeout(actor.kill()).await.reason(), &StopReason::Killed);
    assert_eq!(began.elapsed(), ms(5_000));
}

#[tokio::test(start_paused = true)]
async fn a_kill_runs_the_hook_for_up_to_the_kill_timeout() {
    let system = single_runtime_system("airside.actor.kill-timeout = 2s");
    for (in_stopped, expected) in [(ms(1_500), ms(1_500)), (Duration::MAX, ms(2_000))] {
        let actor = system.spawn("killed", stopping_in(in_stopped)).unwrap();
        settle().await;
        let began = Instant::now();
        with_timeout(actor.kill()).await;
        assert_eq!(began.elapsed(), expected);
    }
}
