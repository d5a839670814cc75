//! Checks the wake-up protocol under loom, which tries the interleavings of its threads. A lost
//! wake-up shows as a deadlock.
//!
//! The test actor implements only the required methods of `MailboxCell` and `MailboxReceiver`, so
//! the protocol that runs here is the code that real actors run.
//!
//! Run with `RUSTFLAGS="--cfg airside_loom" cargo test -p airside-core --lib loom`.

use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Waker};

use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, Ordering};
use loom::thread::{self, JoinHandle};

use super::{
    LastTake, MailboxCell, MailboxReceiver, MessageBatch, MessageQueue, NextStep, OwnOrSharedQueue,
    ReceiverParts, Signals, TakeOptions,
};
use crate::reference::{Envelope, LoadWatcher, StopMode};

/// The state that a test actor shares with its senders.
struct TestCell {
    mailbox: OwnOrSharedQueue<u8>,
    signals: Signals,
    id: u64,
    may_wake_early: bool,
}

impl MailboxCell<u8> for TestCell {
    fn mailbox(&self) -> &OwnOrSharedQueue<u8> {
        &self.mailbox
    }

    fn signals(&self) -> &Signals {
        &self.signals
    }

    fn consumer_id(&self) -> u64 {
        self.id
    }

    fn take_options<'a>(&self, waker: &'a Waker) -> TakeOptions<'a> {
        let may_wake_early = self.may_wake_early;
        TakeOptions {
            consumer: self.id,
            waker,
            keeps_buffers: true,
            may_wake_early,
            lingers: false,
        }
    }

    fn record_batch(&self, _len: usize) {}

    fn dispatch_wake(&self, wake: impl FnOnce()) {
        wake();
    }
}

impl TestCell {
    /// Returns whether `message` was accepted.
    fn tell(&self, message: u8) -> bool {
        self.push_and_wake(Envelope::new(message)).is_ok()
    }

    /// Returns whether `message` was accepted on the fast path.
    fn tell_on_fast_path(&self, message: u8) -> bool {
        self.send_on_fast_path(message, 0)
    }

    fn send_on_fast_path(&self, message: u8, ask: usize) -> bool {
        let Some(permit) = self.push_permit() else { return false };
        self.fill_and_wake(permit, message, ask);
        true
    }

    /// Returns the messages that would become dead letters.
    fn drain(&self) -> Vec<u8> {
        let envelopes = self.mailbox.queue().drain(self.id);
        envelopes.into_iter().map(|envelope| envelope.message).collect()
    }
}

/// An actor without self events, which collects its messages.
struct TestActor {
    cell: Arc<TestCell>,
    batch: MessageBatch<u8>,
    last_take: LastTake,
    lingering: Lingering,
}

/// Whether a test actor lingers when it may, and what wakes it then.
#[derive(Clone, Copy, PartialEq)]
enum Lingering {
    Never,
    WakesItself,
    /// The actor's thread is busy for good, so only a sender can wake the actor.
    Forever,
}

impl MailboxReceiver<u8> for TestActor {
    type Cell = TestCell;

    fn parts(&mut self) -> ReceiverParts<'_, u8, TestCell> {
        ReceiverParts { cell: &self.cell, batch: &mut self.batch, last_take: &mut self.last_take }
    }

    fn poll_self_events(&mut self) -> Option<NextStep> {
        unreachable!("no test sets the signal for self events")
    }

    fn record_mailbox_step(&mut self) {}

    fn before_idle(&mut self) {}

    fn should_linger(&mut self) -> bool {
        self.lingering != Lingering::Never
    }

    fn begin_lingering(&mut self, waker: &Waker) {
        if self.lingering == Lingering::WakesItself {
            waker.wake_by_ref();
        }
    }

    fn end_lingering(&mut self) {}
}

impl TestActor {
    fn new(mailbox: OwnOrSharedQueue<u8>, id: u64, may_wake_early: bool) -> Self {
        let cell = TestCell { mailbox, signals: Signals::default(), id, may_wake_early };
        Self {
            cell: Arc::new(cell),
            batch: MessageBatch::new(),
            last_take: LastTake::Nothing,
            lingering: Lingering::Never,
        }
    }

    fn with_own_queue(may_wake_early: bool) -> Self {
        Self::new(OwnOrSharedQueue::Own(MessageQueue::new(None)), 0, may_wake_early)
    }

    fn pair_with_shared_queue(attempts_teamwork: bool) -> [Self; 2] {
        let queue = Arc::new(MessageQueue::new(None).shared(1, attempts_teamwork));
        assert!(queue.join(2));
        [1, 2].map(|id| Self::new(OwnOrSharedQueue::Shared(queue.clone()), id, true))
    }

    /// Runs `work` with this actor's cell on another thread.
    fn spawn<R: 'static>(&self, work: impl FnOnce(&TestCell) -> R + 'static) -> JoinHandle<R> {
        let cell = self.cell.clone();
        thread::spawn(move || work(&cell))
    }

    /// Starts the actor, and returns the messages that it receives before `count` or its end.
    fn run(&mut self, count: usize) -> Vec<u8> {
        block_on(async {
            self.cell.signals.attach_current_task().await;
            self.receive(count).await
        })
    }

    async fn receive(&mut self, count: usize) -> Vec<u8> {
        let mut received = Vec::new();
        while received.len() < count
            && poll_fn(|cx| self.poll_receive(cx)).await == NextStep::Message
        {
            received.push(self.batch.pop().expect("a message is ready").message);
        }
        received
    }

    /// Starts the actor, and allocates both of its buffers, which the fast path needs.
    async fn warm_up(&mut self) {
        self.cell.signals.attach_current_task().await;
        for _ in 0..2 {
            assert!(self.cell.tell(0));
            assert_eq!(self.receive(1).await, [0]);
        }
        assert!(self.cell.push_permit().is_some());
    }

    /// Starts the actor, and has it catch up with a sender, so that it lingers at its next poll.
    async fn prepare_to_linger(&mut self, lingering: Lingering) {
        self.warm_up().await;
        self.lingering = lingering;
        assert!(self.last_take == LastTake::MessagesWhileRunning);
    }
}

/// Checks `test` twice: with `true` and with `false` as its argument.
fn model_both(test: fn(bool)) {
    for flag in [true, false] {
        model(move || test(flag));
    }
}

fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(test);
}

#[test]
fn two_senders_always_wake_the_actor() {
    model_both(|may_wake_early| {
        let mut actor = TestActor::with_own_queue(may_wake_early);
        let senders = [1, 2].map(|message| actor.spawn(move |cell| cell.tell(message)));
        let mut received = actor.run(2);
        received.sort_unstable();
        assert_eq!(received, [1, 2]);
        for sender in senders {
            assert!(sender.join().unwrap());
        }
    });
}

#[test]
fn two_senders_on_the_fast_path_always_wake_the_actor() {
    model_both(|may_wake_early| {
        let mut actor = TestActor::with_own_queue(may_wake_early);
        block_on(async {
            actor.warm_up().await;
            let senders =
                [1, 2].map(|message| actor.spawn(move |cell| cell.tell_on_fast_path(message)));
            let mut received = actor.receive(2).await;
            received.sort_unstable();
            assert_eq!(received, [1, 2]);
            for sender in senders {
                assert!(sender.join().unwrap());
            }
        });
    });
}

#[test]
fn a_message_that_races_a_stop_is_handled_or_refused() {
    model_both(|may_wake_early| {
        let mut actor = TestActor::with_own_queue(may_wake_early);
        let sender = actor.spawn(|cell| cell.tell(1));
        let stopper = actor.spawn(|cell| cell.leave_and_signal(StopMode::Stop));
        let received = actor.run(usize::MAX);
        assert_eq!(received.len(), usize::from(sender.join().unwrap()));
        stopper.join().unwrap();
    });
}

#[test]
fn a_message_on_the_fast_path_that_races_a_stop_is_handled_or_refused() {
    model_both(|may_wake_early| {
        let mut actor = TestActor::with_own_queue(may_wake_early);
        block_on(async {
            actor.warm_up().await;
            let sender = actor.spawn(|cell| cell.tell_on_fast_path(1));
            let stopper = actor.spawn(|cell| cell.leave_and_signal(StopMode::Stop));
            let received = actor.receive(usize::MAX).await;
            assert_eq!(received.len(), usize::from(sender.join().unwrap()));
            stopper.join().unwrap();
        });
    });
}

#[test]
fn a_signal_is_seen_even_if_it_comes_before_the_first_poll() {
    model(|| {
        // The other consumer keeps the queue open, so only a signal can end the actor.
        let [mut actor, _other] = TestActor::pair_with_shared_queue(true);
        let killer = actor.spawn(|cell| cell.leave_and_signal(StopMode::Kill));
        assert!(actor.run(1).is_empty());
        killer.join().unwrap();
    });
}

#[test]
fn a_killed_actor_does_not_handle_its_mailbox() {
    model(|| {
        let mut actor = TestActor::with_own_queue(true);
        assert!(actor.cell.tell(7));
        actor.cell.leave_and_signal(StopMode::Kill);
        assert!(actor.run(1).is_empty());
        assert_eq!(actor.cell.drain(), [7]);
    });
}

#[test]
fn a_consumer_that_leaves_passes_its_wake_up_on() {
    model_both(|attempts_teamwork| {
        let [mut leaving, mut staying] = TestActor::pair_with_shared_queue(attempts_teamwork);
        assert!(leaving.poll_receive(&Context::from_waker(Waker::noop())).is_pending());
        let staying_cell = staying.cell.clone();
        // A consumer that has already stopped refuses the message, which then goes to the other.
        let sender = leaving.spawn(move |cell| cell.tell(7) || staying_cell.tell(7));
        let stopper = leaving.spawn(|cell| {
            cell.leave_and_signal(StopMode::Stop);
            cell.mailbox.queue().unregister_idle(cell.id);
        });
        assert_eq!(staying.run(1), [7]);
        assert!(sender.join().unwrap());
        stopper.join().unwrap();
    });
}

#[test]
fn a_consumer_that_ends_takes_no_message_from_a_consumer_that_still_runs() {
    model(|| {
        let [ending, mut running] = TestActor::pair_with_shared_queue(true);
        assert!(ending.cell.tell(7));
        let stopper = ending.spawn(|cell| {
            cell.leave_and_signal(StopMode::Stop);
            cell.drain()
        });
        running.cell.leave_and_signal(StopMode::Stop);
        let was_closed = running.cell.mailbox.queue().is_closed();
        let mut received = running.run(usize::MAX);
        assert!(stopper.join().unwrap().is_empty());
        // An actor that stopped while the queue was open may have left the message in the queue.
        if !was_closed {
            received.extend(running.cell.drain());
        }
        assert_eq!(received, [7]);
    });
}

#[test]
fn a_lingering_actor_gets_every_tell_in_order_and_then_its_stop() {
    model_both(|may_wake_early| {
        let mut actor = TestActor::with_own_queue(may_wake_early);
        block_on(async {
            actor.prepare_to_linger(Lingering::WakesItself).await;
            let sender = actor.spawn(|cell| (1..=3).all(|message| cell.tell_on_fast_path(message)));
            assert_eq!(actor.receive(3).await, [1, 2, 3]);
            assert!(sender.join().unwrap());
            let stopper = actor.spawn(|cell| cell.leave_and_signal(StopMode::Stop));
            assert!(actor.receive(1).await.is_empty());
            stopper.join().unwrap();
        });
    });
}

#[test]
fn an_ask_or_a_message_on_the_slow_path_or_a_stop_wakes_a_lingering_actor() {
    let senders: [fn(&TestCell); 3] = [
        |cell| assert!(cell.tell_on_fast_path(1) && cell.send_on_fast_path(2, 7)),
        |cell| assert!(cell.tell_on_fast_path(1) && cell.tell(2)),
        |cell| {
            assert!(cell.tell_on_fast_path(1) && cell.tell_on_fast_path(2));
            cell.leave_and_signal(StopMode::Stop);
        },
    ];
    for send in senders {
        model(move || {
            let mut actor = TestActor::with_own_queue(true);
            block_on(async {
                actor.prepare_to_linger(Lingering::Forever).await;
                let sender = actor.spawn(send);
                assert_eq!(actor.receive(2).await, [1, 2]);
                sender.join().unwrap();
            });
        });
    }
}

/// A watcher that remembers whether it was woken.
struct TestWatcher(AtomicBool);

impl LoadWatcher for TestWatcher {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_load_watcher_sees_a_racing_message_or_is_woken_for_it() {
    model_both(|is_shared| {
        let [consumer, _other] = TestActor::pair_with_shared_queue(true);
        let mut actor = if is_shared { consumer } else { TestActor::with_own_queue(true) };
        if !is_shared {
            block_on(actor.warm_up());
        }
        let watcher = Arc::new(TestWatcher(AtomicBool::new(false)));
        let weak: Weak<dyn LoadWatcher> = Arc::<TestWatcher>::downgrade(&watcher);
        let sender = actor.spawn(|cell| cell.tell_on_fast_path(1) || cell.tell(1));
        let queue = actor.cell.mailbox.queue();
        let sleeps = queue.try_watch_load(&weak) && queue.len() == 0;
        assert!(sender.join().unwrap());
        assert!(!sleeps || watcher.0.load(Ordering::Relaxed));
    });
}
