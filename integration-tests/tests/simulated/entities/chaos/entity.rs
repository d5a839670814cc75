//! The entity under test. It stashes requests while it loads, answers from pipes, and can hang.

use std::time::Duration;

use airside::{Actor, Context, EntityProps, Failure, Props, RemoteMessage, ReplyTo, StopReason};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::sleep;

use super::history::{History, InstanceId};
use crate::harness::*;

const LOAD_TIME: Duration = Duration::from_millis(300);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Waits in the handler for this long, and then answers.
    Work(Duration, ReplyTo<()>),
    /// Answers from a pipe that takes this long.
    WorkInPipe(Duration, ReplyTo<()>),
    /// Never returns from the handler.
    Hang(ByteBuf, ReplyTo<()>),
    PipeFinished(ReplyTo<()>),
    Loaded,
    Tick,
}

impl RemoteMessage for Request {
    const NAME: &'static str = "test.request";
}

pub(super) struct StashingEntity {
    history: History,
    instance: Option<InstanceId>,
    is_loaded: bool,
}

impl StashingEntity {
    pub(super) fn props(history: &History) -> EntityProps<Self> {
        let history = history.clone();
        let make = move || Self { history: history.clone(), instance: None, is_loaded: false };
        EntityProps::from(Props::new(make)).with_idle_timeout(secs(2))
    }

    fn record_step(&self) {
        if let Some(instance) = &self.instance {
            self.history.record_step(instance);
        }
    }
}

impl Actor for StashingEntity {
    type Message = Request;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        let (node, fence) = (ctx.node().unwrap(), ctx.fence().unwrap());
        self.instance = Some(self.history.record_start(ctx.path(), node, fence));
        ctx.every((), millis(300), || Request::Tick);
        ctx.pipe(async {
            sleep(LOAD_TIME).await;
            Request::Loaded
        });
        Ok(())
    }

    async fn handle(&mut self, request: Request, ctx: &mut Context<Self>) -> Result<(), Failure> {
        self.record_step();
        match request {
            Request::Tick => {}
            Request::Loaded => {
                self.is_loaded = true;
                ctx.unstash();
            }
            request if !self.is_loaded => ctx.stash(request)?,
            Request::Work(duration, reply) => {
                sleep(duration).await;
                self.record_step();
                reply.send(());
            }
            Request::WorkInPipe(duration, reply) => ctx.pipe(async move {
                sleep(duration).await;
                Request::PipeFinished(reply)
            }),
            Request::PipeFinished(reply) => reply.send(()),
            Request::Hang(..) => std::future::pending().await,
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.record_step();
        sleep(millis(200)).await;
        self.record_step();
    }
}
