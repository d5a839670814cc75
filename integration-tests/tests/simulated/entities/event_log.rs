//! An entity that logs all it does against one clock, and the rules that the log must keep to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use airside::{
    Actor, ActorRef, Context, Entity, EntityProps, Failure, Props, RemoteMessage, ReplyTo,
    StopReason,
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::harness::*;

#[derive(Serialize, Deserialize)]
pub enum EntityCommand {
    Record(u64),
    /// Answer after this long.
    Locate(Duration, ReplyTo<Instance>),
    /// Wait for a write to the store, which takes this long to get there.
    Write(Duration),
    Forward(ActorRef<EntityCommand>, Box<EntityCommand>),
    Tick,
    Fail,
    Stop,
}

impl RemoteMessage for EntityCommand {
    const NAME: &'static str = "test.act";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub node: String,
    pub fence: u64,
    /// Counts the instances of all entities.
    pub number: usize,
}

#[derive(Default)]
pub struct LogState {
    /// The latest instance of each path. Its fence is the store's too.
    latest: BTreeMap<String, Instance>,
    pub instances: usize,
    pub stopped_hooks: usize,
    /// Handlers and hooks that have begun, by node.
    pub steps: BTreeMap<String, usize>,
    pub recorded: BTreeMap<String, Vec<u64>>,
    /// Whether the store took each write.
    pub writes: Vec<bool>,
    pub violations: Vec<String>,
}

#[derive(Clone, Default)]
pub struct EventLog(Arc<Mutex<LogState>>);

/// How the entities of a test behave.
#[derive(Clone, Copy, Default)]
pub struct EntityOptions {
    pub ticks: bool,
    pub stop_duration: Duration,
    /// Each has a child with its other habits, which is held to the same rules.
    pub has_child: bool,
}

impl EventLog {
    pub fn lock(&self) -> MutexGuard<'_, LogState> {
        self.0.lock().unwrap()
    }

    pub fn props(&self, options: EntityOptions) -> EntityProps<LoggingEntity> {
        let log = self.clone();
        EntityProps::new(move |entity: Entity| {
            let instance = Instance { node: String::new(), fence: entity.fence(), number: 0 };
            let actor = LoggingEntity { log: log.clone(), options, path: String::new(), instance };
            async { Ok(actor) }
        })
    }

    #[track_caller]
    pub fn assert_no_overlap(&self) {
        let violation = self.lock().violations.first().cloned();
        assert_eq!(violation, None);
    }
}

#[derive(Clone)]
pub struct LoggingEntity {
    log: EventLog,
    options: EntityOptions,
    path: String,
    instance: Instance,
}

impl LoggingEntity {
    fn record_step(&self) -> MutexGuard<'_, LogState> {
        let mut state = self.log.lock();
        *state.steps.entry(self.instance.node.clone()).or_default() += 1;
        let (path, instance, latest) =
            (&self.path, &self.instance, state.latest[&self.path].clone());
        if latest != *instance {
            state
                .violations
                .push(format!("overlap: {path} acts as {instance:?} after {latest:?} began"));
        }
        state
    }

    fn write(&self, delay: Duration) -> impl Future<Output = ()> + use<> {
        let (log, path, fence) = (self.log.clone(), self.path.clone(), self.instance.fence);
        async move {
            sleep(delay).await;
            let state = &mut *log.lock();
            state.writes.push(fence >= state.latest[&path].fence);
        }
    }
}

impl Actor for LoggingEntity {
    type Message = EntityCommand;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        let mut state = self.log.lock();
        state.instances += 1;
        self.path = ctx.path().to_owned();
        (self.instance.node, self.instance.number) = (ctx.node().unwrap().into(), state.instances);
        let (path, instance) = (&self.path, &self.instance);
        if let Some(old) = state.latest.insert(path.clone(), instance.clone())
            && (old.fence > instance.fence
                || (old.fence == instance.fence && old.node != instance.node))
        {
            state.violations.push(format!("fence: {path} begins as {instance:?} after {old:?}"));
        }
        if self.options.ticks {
            ctx.every((), millis(300), || EntityCommand::Tick);
        }
        drop(state);
        if self.options.has_child {
            let child = Self {
                options: EntityOptions { has_child: false, ..self.options },
                ..self.clone()
            };
            ctx.spawn("child", Props::new(move || child.clone()))?;
        }
        Ok(())
    }

    async fn handle(
        &mut self,
        command: EntityCommand,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        drop(self.record_step());
        match command {
            EntityCommand::Record(number) => {
                self.record_step().recorded.entry(self.path.clone()).or_default().push(number)
            }
            EntityCommand::Locate(delay, reply) => {
                if !delay.is_zero() {
                    sleep(delay).await;
                }
                drop(self.record_step());
                reply.send(self.instance.clone());
            }
            // The store is no part of the node, so it is not paused with it.
            EntityCommand::Write(delay) => {
                tokio::spawn(self.write(delay)).await.map(|()| drop(self.record_step()))?
            }
            EntityCommand::Forward(to, command) => to.tell(*command)?,
            EntityCommand::Tick => {}
            EntityCommand::Fail => return Err("as told".into()),
            EntityCommand::Stop => ctx.stop(),
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        drop(self.record_step());
        if !self.options.stop_duration.is_zero() {
            sleep(self.options.stop_duration).await;
        }
        self.record_step().stopped_hooks += 1;
    }
}
