//! What the callers of queued asks learn when an actor cannot start.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use airside_core::{Actor, AskError, Context, ErrorKind, Failure, Props, ReplyTo, Supervision};
use tokio::time::sleep;

use crate::systems::*;

/// Replies with the numbers that it has handled, and fails on 0.
struct Row {
    is_corrupt: bool,
    handled: Vec<i64>,
}

impl Actor for Row {
    type Message = (i64, ReplyTo<Vec<i64>>);

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        if self.is_corrupt { Err("row is corrupt".into()) } else { Ok(()) }
    }

    async fn handle(
        &mut self,
        (number, reply): Self::Message,
        _: &mut Context<Self>,
    ) -> Result<(), Failure> {
        if number == 0 {
            return Err("zero".into());
        }
        self.handled.push(number);
        reply.send(self.handled.clone());
        Ok(())
    }
}

/// Returns props whose factory takes `load_time`, and whose start fails while `is_corrupt` is set.
fn row(is_corrupt: &Arc<AtomicBool>, load_time: Duration) -> Props<Row> {
    let is_corrupt = is_corrupt.clone();
    Props::new_async(move || {
        let is_corrupt = is_corrupt.load(Ordering::Relaxed);
        async move {
            sleep(load_time).await;
            Ok::<_, Failure>(Row { is_corrupt, handled: Vec::new() })
        }
    })
}

#[track_caller]
fn assert_cause(answer: Result<Vec<i64>, AskError>, kind: ErrorKind) {
    let error = answer.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (kind, false), "{error}");
    assert_mentions(error, &["could not start", "row is corrupt"]);
}

#[tokio::test(start_paused = true)]
async fn an_ask_that_would_time_out_gets_the_cause_and_is_never_handled() {
    let mailboxes: [fn(Props<Row>) -> Props<Row>; 3] = [
        |props| props,
        |props| props.with_capacity(2),
        |props| props.with_priority(|(number, _)| *number),
    ];
    for mailbox in mailboxes {
        for load_time in [ms(0), ms(700)] {
            let system = single_runtime_system("");
            let is_corrupt = Arc::new(AtomicBool::new(true));
            let actor = system.spawn("row", mailbox(row(&is_corrupt, load_time))).unwrap();
            let impatient = async {
                for timeout in [1_000, 20, 300] {
                    assert_cause(
                        actor.ask(|reply| (1, reply), ms(timeout)).await,
                        ErrorKind::Failed,
                    );
                }
                is_corrupt.store(false, Ordering::Relaxed);
                actor.ask(|reply| (3, reply), TIMEOUT).await
            };
            let patient = actor.ask(|reply| (2, reply), TIMEOUT);
            let (patient, last) = tokio::join!(biased; patient, impatient);
            assert_eq!((patient.unwrap(), last.unwrap()), (vec![2], vec![2, 3]));
            assert_eq!(system.dead_letter_count(), 3);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_ask_gets_the_cause_when_the_actor_gives_up() {
    let system = single_runtime_system("");
    let props = Props::new_async(|| async { Err::<Row, _>("row is corrupt") });
    let actor = system.spawn("row", props.with_supervision(Supervision::restart().with_limit(2)));
    assert_cause(actor.unwrap().ask(|reply| (1, reply), TIMEOUT).await, ErrorKind::Stopped);
}

#[tokio::test(start_paused = true)]
async fn an_ask_behind_a_failed_handler_gets_the_cause_of_the_failed_restart() {
    let system = single_runtime_system("");
    let is_corrupt = Arc::new(AtomicBool::new(false));
    let actor = system.spawn("row", row(&is_corrupt, ms(0))).unwrap();
    actor.ask(|reply| (1, reply), TIMEOUT).await.unwrap();
    is_corrupt.store(true, Ordering::Relaxed);
    let ask = |number| actor.ask(move |reply| (number, reply), ms(1_000));
    let (failed, queued) = tokio::join!(biased; ask(0), ask(2));
    assert!(failed.unwrap_err().maybe_delivered());
    assert_cause(queued, ErrorKind::Failed);
}
