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

use crate::stage::*;

#[derive(Serialize, Deserialize)]
pub enum Act {
    Note(u64),
    /// Answer after this long.
    Whereabouts(Duration, ReplyTo<Place>),
    /// Wait for a write to the store, which takes this long to get there.
    Write(Duration),
    Pass(ActorRef<Act>, Box<Act>),
    Tick,
    Fail,
    Stop,
}

impl RemoteMessage for Act {
    const NAME: &'static str = "test.act";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub node: String,
    pub fence: u64,
    /// Counts the instances of all entities.
    pub instance: usize,
}

#[derive(Default)]
pub struct Pages {
    /// The latest instance of each path. Its fence is the store's too.
    latest: BTreeMap<String, Place>,
    pub instances: usize,
    pub hooks: usize,
    /// Handlers and hooks that have begun, by node.
    pub deeds: BTreeMap<String, usize>,
    pub notes: BTreeMap<String, Vec<u64>>,
    /// Whether the store took each write.
    pub writes: Vec<bool>,
    pub breaches: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Chronicle(Arc<Mutex<Pages>>);

/// How the entities of a test behave.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub ticks: bool,
    pub stop_takes: Duration,
    /// Each has a child with its other habits, which is held to the same rules.
    pub has_child: bool,
}

impl Chronicle {
    pub fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap()
    }

    pub fn props(&self, habits: Habits) -> EntityProps<Player> {
        let chronicle = self.clone();
        EntityProps::new(move |entity: Entity| {
            let place = Place { node: String::new(), fence: entity.fence(), instance: 0 };
            let player =
                Player { chronicle: chronicle.clone(), habits, path: String::new(), place };
            async { Ok(player) }
        })
    }

    #[track_caller]
    pub fn assert_no_overlap(&self) {
        let breach = self.pages().breaches.first().cloned();
        assert_eq!(breach, None);
    }
}

#[derive(Clone)]
pub struct Player {
    chronicle: Chronicle,
    habits: Habits,
    path: String,
    place: Place,
}

impl Player {
    fn act(&self) -> MutexGuard<'_, Pages> {
        let mut pages = self.chronicle.pages();
        *pages.deeds.entry(self.place.node.clone()).or_default() += 1;
        let (path, place, latest) = (&self.path, &self.place, pages.latest[&self.path].clone());
        if latest != *place {
            pages
                .breaches
                .push(format!("overlap: {path} acts as {place:?} after {latest:?} began"));
        }
        pages
    }

    fn write(&self, delay: Duration) -> impl Future<Output = ()> + use<> {
        let (chronicle, path, fence) =
            (self.chronicle.clone(), self.path.clone(), self.place.fence);
        async move {
            sleep(delay).await;
            let pages = &mut *chronicle.pages();
            pages.writes.push(fence >= pages.latest[&path].fence);
        }
    }
}

impl Actor for Player {
    type Message = Act;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        let mut pages = self.chronicle.pages();
        pages.instances += 1;
        self.path = ctx.path().to_owned();
        (self.place.node, self.place.instance) = (ctx.node().unwrap().into(), pages.instances);
        let (path, place) = (&self.path, &self.place);
        if let Some(old) = pages.latest.insert(path.clone(), place.clone())
            && (old.fence > place.fence || (old.fence == place.fence && old.node != place.node))
        {
            pages.breaches.push(format!("fence: {path} begins as {place:?} after {old:?}"));
        }
        if self.habits.ticks {
            ctx.every((), millis(300), || Act::Tick);
        }
        drop(pages);
        if self.habits.has_child {
            let child = Self { habits: Habits { has_child: false, ..self.habits }, ..self.clone() };
            ctx.spawn("child", Props::new(move || child.clone()))?;
        }
        Ok(())
    }

    async fn handle(&mut self, act: Act, ctx: &mut Context<Self>) -> Result<(), Failure> {
        drop(self.act());
        match act {
            Act::Note(number) => {
                self.act().notes.entry(self.path.clone()).or_default().push(number)
            }
            Act::Whereabouts(delay, reply) => {
                if !delay.is_zero() {
                    sleep(delay).await;
                }
                drop(self.act());
                reply.send(self.place.clone());
            }
            // The store is no part of the node, so it is not paused with it.
            Act::Write(delay) => {
                tokio::spawn(self.write(delay)).await.map(|()| drop(self.act()))?
            }
            Act::Pass(to, act) => to.tell(*act)?,
            Act::Tick => {}
            Act::Fail => return Err("as told".into()),
            Act::Stop => ctx.stop(),
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        drop(self.act());
        if !self.habits.stop_takes.is_zero() {
            sleep(self.habits.stop_takes).await;
        }
        self.act().hooks += 1;
    }
}
