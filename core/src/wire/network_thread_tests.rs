//! What the network thread does to an exported actor neither runs user code nor waits for it.

use std::sync::{Arc, mpsc};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::local_target::TypedTarget;
use crate::dispatch::inline::forbid_on_this_thread;
use crate::reference::StopMode;
use crate::sync::Lock;
use crate::{Config, Props, StopReason, testkit};

/// A wait that takes this long is stuck.
const STUCK: Duration = Duration::from_secs(20);

#[tokio::test]
async fn a_stop_does_not_wait_for_a_priority_function() {
    for (mode, reason) in
        [(StopMode::Kill, StopReason::Killed), (StopMode::Stop, StopReason::Stopped)]
    {
        let (entered, has_entered) = mpsc::channel();
        let (release, is_released) = mpsc::channel::<()>();
        let is_released = Lock::new(is_released);
        let props = Props::from_fn((), |(), ()| {}).with_priority(move |()| {
            entered.send(()).unwrap();
            is_released.lock().recv_timeout(STUCK).expect("the stop has returned");
            0
        });
        let actor = testkit::system(Config::default()).unwrap().spawn("slow", props).unwrap();
        thread::scope(|scope| {
            let sender = scope.spawn(|| actor.tell(()));
            has_entered.recv().unwrap();
            scope.spawn(|| {
                forbid_on_this_thread();
                actor.0.actor_handle().stop(mode);
                release.send(()).unwrap();
            });
            sender.join().unwrap().unwrap();
        });
        let terminated = tokio::time::timeout(STUCK, actor.terminated()).await.unwrap();
        assert_eq!(terminated.reason(), &reason);
        assert!(actor.tell(()).is_err());
    }
}

/// Reports the thread on which it is dropped.
struct ReportsDrop(mpsc::Sender<ThreadId>);

impl Drop for ReportsDrop {
    fn drop(&mut self) {
        self.0.send(thread::current().id()).unwrap();
    }
}

#[tokio::test]
async fn the_function_of_an_exported_ref_is_dropped_on_another_thread() {
    let system = testkit::system(Config::default()).unwrap();
    let (dropped, dropped_on) = mpsc::channel();
    let captured = Arc::new(ReportsDrop(dropped));
    let actor = system.spawn("plain", Props::from_fn((), |(), _: usize| {})).unwrap();
    let target = TypedTarget::new(actor.map(move |()| Arc::strong_count(&captured)));
    let runtime = tokio::runtime::Handle::current();
    let network = thread::spawn(move || {
        let _entered = runtime.enter();
        forbid_on_this_thread();
        drop(target);
    });
    assert_ne!(dropped_on.recv_timeout(STUCK).unwrap(), network.thread().id());
}
