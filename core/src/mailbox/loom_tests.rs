//! Every interleaving of the wake-up protocol. A lost wake-up shows as a deadlock.
//!
//! Run with `RUSTFLAGS="--cfg airside_loom" cargo test -p airside-core --lib loom`.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use loom::future::block_on;
use loom::thread;

use super::{MessageBatch, MessageQueue, Signal, Signals, TakeResult, Wakeup};
use crate::reference::Envelope;

fn tell(queue: &MessageQueue<u8>, signals: &Signals, message: u8, to: u64) -> bool {
    match queue.try_push(Envelope::new(message), to) {
        Ok(Wakeup::Nobody) => {}
        Ok(Wakeup::Owner) => signals.wake(),
        Ok(Wakeup::Consumer(waker)) => waker.wake(),
        Err(_) => return false,
    }
    true
}

/// Takes messages as an actor does, until it has `count` or the queue closes.
fn receive(queue: &MessageQueue<u8>, signals: &Signals, member: u64, count: usize) -> Vec<u8> {
    let (mut batch, mut received, mut attached) = (MessageBatch::new(), Vec::new(), false);
    block_on(poll_fn(|cx| {
        if !std::mem::replace(&mut attached, true) {
            signals.attach(cx.waker());
        }
        let mut took_last = false;
        while received.len() < count && !signals.has(Signal::Kill) {
            if std::mem::take(&mut took_last) && !signals.any() && queue.len() == 0 {
                return Poll::Pending;
            }
            match queue.take(&mut batch, (member, cx.waker()), (true, true), |_| {}) {
                taken @ (TakeResult::Messages | TakeResult::Last) => {
                    took_last = taken == TakeResult::Last;
                    received.extend(batch.drain().map(|it| it.message));
                }
                TakeResult::Nothing => return Poll::Pending,
                TakeResult::Closed => break,
            }
        }
        Poll::Ready(())
    }));
    queue.unregister_idle(member);
    received
}

fn raise(signals: &Signals, signal: Signal) {
    signals.set(signal);
    signals.wake();
}

fn model(check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(check);
}

#[test]
fn two_senders_always_wake_the_actor() {
    model(|| {
        let (queue, signals) = (Arc::new(MessageQueue::new(None)), Arc::new(Signals::default()));
        let senders = [1, 2].map(|message| {
            let (queue, signals) = (queue.clone(), signals.clone());
            thread::spawn(move || assert!(tell(&queue, &signals, message, 0)))
        });
        let mut received = receive(&queue, &signals, 0, 2);
        received.sort_unstable();
        assert_eq!(received, [1, 2]);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
    });
}

#[test]
fn a_message_that_races_a_stop_is_handled_or_refused() {
    model(|| {
        let (queue, signals) = (Arc::new(MessageQueue::new(None)), Arc::new(Signals::default()));
        let (to, waking) = (queue.clone(), signals.clone());
        let sender = thread::spawn(move || tell(&to, &waking, 1, 0));
        let (closing, stopping) = (queue.clone(), signals.clone());
        let stopper = thread::spawn(move || {
            closing.leave(0);
            raise(&stopping, Signal::Stop);
        });
        let received = receive(&queue, &signals, 0, usize::MAX);
        assert_eq!(received.len(), usize::from(sender.join().unwrap()));
        stopper.join().unwrap();
    });
}

#[test]
fn a_signal_is_seen_even_if_it_comes_before_the_first_poll() {
    model(|| {
        let signals = Arc::new(Signals::default());
        let killing = signals.clone();
        let killer = thread::spawn(move || raise(&killing, Signal::Kill));
        assert_eq!(receive(&MessageQueue::new(None), &signals, 0, 1), [0_u8; 0]);
        killer.join().unwrap();
    });
}

#[test]
fn a_teammate_that_leaves_passes_its_wake_up_on() {
    for teamwork in [true, false] {
        leave_while_addressed(teamwork);
    }
}

fn leave_while_addressed(teamwork: bool) {
    model(move || {
        let queue = Arc::new(MessageQueue::new(None).shared(1, teamwork));
        assert!(queue.join(2));
        assert!(matches!(
            queue.take(&mut MessageBatch::new(), (1, Waker::noop()), (true, true), |_| {}),
            TakeResult::Nothing
        ));
        let (to, leaving) = (queue.clone(), queue.clone());
        let sender = thread::spawn(move || assert!(tell(&to, &Signals::default(), 7, 1)));
        let leaver = thread::spawn(move || {
            leaving.leave(1);
            leaving.unregister_idle(1);
        });
        assert_eq!(receive(&queue, &Signals::default(), 2, 1), [7]);
        sender.join().unwrap();
        leaver.join().unwrap();
    });
}

#[test]
fn a_teammate_that_ends_takes_nothing_from_one_that_drains() {
    model(|| {
        let queue = Arc::new(MessageQueue::new(None).shared(1, true));
        assert!(queue.join(2) && tell(&queue, &Signals::default(), 7, 1));
        let leaving = queue.clone();
        let leaver = thread::spawn(move || {
            leaving.leave(1);
            leaving.drain(1).len()
        });
        queue.leave(2);
        assert_eq!(receive(&queue, &Signals::default(), 2, 1), [7]);
        assert_eq!(leaver.join().unwrap(), 0);
    });
}
