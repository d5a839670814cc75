//! A test entity that records all it does in one log, which all nodes share.
//!
//! The log detects two violations: an instance that runs after a newer instance has started, and
//! a fencing number that falls, or that stays the same when the entity moves to another node.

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

/// A command for a [`LoggingEntity`].
#[derive(Serialize, Deserialize)]
pub(crate) enum EntityCommand {
    /// Records the number in the log.
    Record(u64),
    /// Replies with the entity's [`Instance`] after this delay.
    Locate(Duration, ReplyTo<Instance>),
    /// Writes to a simulated store and waits for it. The write takes this long to reach the store.
    Write(Duration),
    /// Sends the inner command to another entity.
    Forward(ActorRef<EntityCommand>, Box<EntityCommand>),
    Tick,
    Fail,
    Stop,
}

impl RemoteMessage for EntityCommand {
    const NAME: &'static str = "test.act";
}

/// One run of an entity on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Instance {
    pub node: String,
    pub fence: u64,
    /// The position of this instance in the start order of the instances of all entities.
    pub number: usize,
}

/// The contents of an [`EventLog`].
#[derive(Default)]
pub(crate) struct LogState {
    /// The latest instance of each path. The simulated store refuses writes with a lower fence.
    latest: BTreeMap<String, Instance>,
    /// The number of instances that have started.
    pub instances: usize,
    /// The number of `stopped` hooks that have finished.
    pub stopped_hooks: usize,
    /// The number of steps that handlers and `stopped` hooks have taken, by node.
    pub steps: BTreeMap<String, usize>,
    /// The numbers from `Record` commands, by path.
    pub recorded: BTreeMap<String, Vec<u64>>,
    /// Whether the store accepted each write.
    pub writes: Vec<bool>,
    pub violations: Vec<String>,
}

/// The log that all entities of a test share.
#[derive(Clone, Default)]
pub(crate) struct EventLog(Arc<Mutex<LogState>>);

/// How the entities of a test behave.
#[derive(Clone, Copy, Default)]
pub(crate) struct EntityOptions {
    /// Whether each entity sends itself a `Tick` every 300 ms.
    pub ticks: bool,
    /// How long the `stopped` hook takes.
    pub stop_duration: Duration,
    /// Whether each entity has a child with the same other options. The log checks the child too.
    pub has_child: bool,
}

impl EventLog {
    pub(crate) fn lock(&self) -> MutexGuard<'_, LogState> {
        self.0.lock().unwrap()
    }

    pub(crate) fn props(&self, options: EntityOptions) -> EntityProps<LoggingEntity> {
        let log = self.clone();
        EntityProps::new(move |entity: Entity| {
            let instance = Instance { node: String::new(), fence: entity.fence(), number: 0 };
            let actor = LoggingEntity { log: log.clone(), options, path: String::new(), instance };
            async { Ok(actor) }
        })
    }

    #[track_caller]
    pub(crate) fn assert_no_overlap(&self) {
        let violation = self.lock().violations.first().cloned();
        assert_eq!(violation, None);
    }
}

/// An entity that records each of its steps in an [`EventLog`].
#[derive(Clone)]
pub(crate) struct LoggingEntity {
    log: EventLog,
    options: EntityOptions,
    path: String,
    instance: Instance,
}

impl LoggingEntity {
    /// Counts a step, and records a violation if a newer instance of this entity has started.
    fn record_step(&self) {
        let mut state = self.log.lock();
        *state.steps.entry(self.instance.node.clone()).or_default() += 1;
        let Self { path, instance, .. } = self;
        let latest = state.latest[path].clone();
        if latest != *instance {
            let violation = format!("overlap: {path} runs as {instance:?} after {latest:?} began");
            state.violations.push(violation);
        }
    }

    fn write(&self, delay: Duration) -> impl Future<Output = ()> + use<> {
        let log = self.log.clone();
        let path = self.path.clone();
        let fence = self.instance.fence;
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
        self.instance.node = ctx.node().unwrap().into();
        self.instance.number = state.instances;
        let path = &self.path;
        let instance = &self.instance;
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
            let options = EntityOptions { has_child: false, ..self.options };
            let child = Self { options, ..self.clone() };
            ctx.spawn("child", Props::new(move || child.clone()))?;
        }
        Ok(())
    }

    async fn handle(
        &mut self,
        command: EntityCommand,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        self.record_step();
        match command {
            EntityCommand::Record(number) => {
                self.record_step();
                self.log.lock().recorded.entry(self.path.clone()).or_default().push(number);
            }
            EntityCommand::Locate(delay, reply) => {
                if !delay.is_zero() {
                    sleep(delay).await;
                }
                self.record_step();
                reply.send(self.instance.clone());
            }
            EntityCommand::Write(delay) => {
                // The write runs outside the node, so that it continues while the node is paused.
                tokio::spawn(self.write(delay)).await?;
                self.record_step();
            }
            EntityCommand::Forward(to, command) => to.tell(*command)?,
            EntityCommand::Tick => {}
            EntityCommand::Fail => return Err("as told".into()),
            EntityCommand::Stop => ctx.stop(),
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.record_step();
        if !self.options.stop_duration.is_zero() {
            sleep(self.options.stop_duration).await;
        }
        self.record_step();
        self.log.lock().stopped_hooks += 1;
    }
}
