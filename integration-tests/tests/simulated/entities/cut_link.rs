//! An owner that only one sender cannot reach.

use airside::ErrorKind;
use airside::testkit::Simulation;
use tokio::time::sleep;

use super::worker::*;
use crate::harness::*;
use crate::logs::{take_log, take_warnings};

#[test]
fn messages_that_cannot_leave_for_the_owner_fail_as_not_delivered_and_a_warning_names_the_link() {
    Simulation::run(0..2, async |sim| {
        start_node(&sim, 0, None).await;
        start_node(&sim, 1, Some(&Worker::props(None))).await;
        let (client, workers) = start_node(&sim, 2, None).await;
        let used = workers.get("used");
        get(&used, 0, LONG).await.unwrap();
        take_log();
        sim.partition(&[addr(1)], &[addr(2)]);
        sleep(secs(5)).await;

        used.tell(Work::Push(1, None)).unwrap();
        for worker in [&used, &workers.get("unused")] {
            for timeout in [millis(20), secs(1), secs(5)] {
                let error = get(worker, 0, timeout).await.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Unreachable, "{error}");
                assert!(!error.maybe_delivered(), "{error}");
                assert!(error.to_string().contains(&addr(1)), "{error}");
            }
        }
        sleep(secs(19)).await;
        assert_eq!(client.system().dead_letter_count(), 7);
        let link = format!("the link from {} to {}", addr(2), addr(1));
        assert_eq!(take_warnings().iter().filter(|line| line.contains(&link)).count(), 1);

        used.tell(Work::Push(2, None)).unwrap();
        sim.heal();
        assert_eq!(used.ask(Work::Numbers, LONG).await.unwrap(), [2]);
    });
}
