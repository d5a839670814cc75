//! Actors whose messages are methods.

use std::time::Duration;

use airside_core::{
    Actor, ActorRef, CallError, Context, ErrorKind, Failure, Props, ReplyTo, Router, bail, messages,
};
use tokio::time::Instant;

use crate::systems::*;

#[derive(Default)]
struct Till {
    cents: u64,
    waiting: Vec<ReplyTo<u64>>,
}

#[derive(Debug, PartialEq)]
struct TooLittle;

#[messages(timeout = Duration::from_secs(7))]
impl Actor for Till {
    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        self.cents = 100;
        Ok(())
    }

    #[tell]
    fn put(&mut self, cents: u64) {
        self.cents += cents;
        for reply in self.waiting.drain(..) {
            reply.send(self.cents);
        }
    }

    fn take(&mut self, cents: u64) -> Result<u64, TooLittle> {
        self.cents = self.cents.checked_sub(cents).ok_or(TooLittle)?;
        Ok(self.cents)
    }

    async fn audit(&self, expected: u64) -> Result<Result<(), TooLittle>, Failure> {
        if self.cents > expected {
            bail!("{} cents too many", self.cents - expected);
        }
        Ok(if self.cents < expected { Err(TooLittle) } else { Ok(()) })
    }

    fn next_balance(&mut self, reply: ReplyTo<u64>) {
        self.waiting.push(reply);
    }

    /// The parameters have the names of the generated code's own variables.
    fn label(&self, message: String, state: u8, context: &mut Context<Self>, ctx: u8) -> String {
        format!("{} {message} {state} {ctx}", context.path())
    }
}

fn till() -> ActorRef<TillMessage> {
    single_runtime_system("").spawn("till", Props::new(Till::default)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_domain_error_reaches_the_caller_and_a_failure_restarts_the_actor() {
    let till = till();
    till.put(50).unwrap();
    assert_eq!(till.take(20).await.unwrap(), 130);
    assert!(matches!(till.take(500).await, Err(CallError::Refused(TooLittle))));
    assert!(matches!(till.audit(500).await, Err(CallError::Refused(TooLittle))));
    let Err(CallError::Ask(error)) = till.audit(100).await else { panic!("the audit passed") };
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert_mentions(error, &["30 cents too many"]);
    till.audit(100).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_method_can_take_the_context_and_keep_its_reply() {
    let till = till();
    assert_eq!(till.label("a".into(), 1, 2).await.unwrap(), "/till a 1 2");
    let next = tokio::spawn(till.next_balance());
    settle().await;
    till.tell(TillMessage::Put { cents: 1 }).unwrap();
    assert_eq!(next.await.unwrap().unwrap(), 101);
}

#[tokio::test(start_paused = true)]
async fn a_call_has_the_timeout_of_its_block_unless_it_sets_its_own() {
    let till = till();
    for (call, limit) in [(till.next_balance(), 7000), (till.next_balance().timeout(ms(20)), 20)] {
        let start = Instant::now();
        assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!(start.elapsed(), ms(limit));
    }
}

struct Latest<T>(Option<T>);

#[messages(derive(Clone))]
impl<T: Clone + Send + 'static> Actor for Latest<T> {
    #[tell]
    fn set(&mut self, value: T) {
        self.0 = Some(value);
    }

    fn get(&self) -> Option<T> {
        self.0.clone()
    }
}

#[tokio::test(start_paused = true)]
async fn a_generic_actor_has_its_methods_on_a_router() {
    let props = Props::new(|| Latest(None)).cloneable().with_router(Router::broadcast(3));
    let all = single_runtime_system("").spawn("all", props).unwrap();
    all.set("tea").unwrap();
    for routee in all.routees() {
        assert_eq!(routee.get().await.unwrap(), Some("tea"));
    }
}
