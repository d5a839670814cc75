//! Mailboxes that grow large, and asks that expire in them.

use std::time::Duration;

use airside_core::{Actor, Context, Failure, Props, ReplyTo};
use futures_util::FutureExt;
use tokio::time::sleep;

use crate::logs;
use crate::systems::*;

/// Sleeps for each message, and replies with the number of messages that it has handled.
#[derive(Default)]
struct Counter(u32);

impl Actor for Counter {
    type Message = (Duration, Option<ReplyTo<u32>>);

    async fn handle(
        &mut self,
        (time, reply): Self::Message,
        _: &mut Context<Self>,
    ) -> Result<(), Failure> {
        sleep(time).await;
        self.0 += 1;
        if let Some(reply) = reply {
            reply.send(self.0);
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn each_very_large_mailbox_is_named_once() {
    let system = single_runtime_system("");
    for (name, count, warnings) in
        [("piles-1", 70_000, 1), ("piles-2", 20_000, 1), ("piles-3", 9_000, 0)]
    {
        let actor = system.spawn(name, Props::<Counter>::default()).unwrap();
        for _ in 0..count {
            actor.tell((TIMEOUT, None)).unwrap();
        }
        assert_eq!(logs::count(&["WARN", "grown very large", name]), warnings);
    }
}

#[tokio::test(start_paused = true)]
async fn a_mailbox_drops_expired_asks_only_if_it_opts_in() {
    let config = "dropping { drop-expired-asks = on }, keeping { drop-expired-asks = off }
        bounded-dropping { drop-expired-asks = on, mailbox-capacity = 4 }";
    for (mailbox, dropped) in [("dropping", 1), ("bounded-dropping", 1), ("keeping", 0)] {
        let system = single_runtime_system(config);
        let actor =
            system.spawn("slow", Props::<Counter>::default().with_mailbox(mailbox)).unwrap();
        let ask = |timeout| actor.ask(|reply| (ms(0), Some(reply)), timeout);
        for round in 1..=10 {
            actor.tell((ms(1_000), None)).unwrap();
            ask(ms(100)).await.unwrap_err();
            // The caller of this ask stops waiting, but its deadline does not pass.
            assert!(ask(TIMEOUT).now_or_never().is_none());
            assert_eq!(ask(TIMEOUT).await.unwrap(), round * (4 - dropped));
        }
        assert_eq!(system.dead_letter_count(), u64::from(10 * dropped));
    }
}
