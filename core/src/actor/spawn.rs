//! Giving a new actor its dispatcher, mailbox and name.

use std::any::type_name;
use std::sync::Arc;

use super::cell::{Cell, Seat};
use super::inbox::Inbox;
use super::life::live;
use super::{Actor, Context, Props};
use crate::dispatch::{Station, Warrant, inline};
use crate::error::{Failure, SpawnError, SpawnErrorKind};
use crate::mailbox::{Queue, Team};
use crate::reference::{ActorRef, Family, Named};
use crate::services::Services;

/// A place in the tree of actors, under which children can be spawned.
#[derive(Clone)]
pub struct Parent {
    pub(crate) services: Arc<Services>,
    pub(crate) family: Arc<Family>,
    /// That of the parent, which its children share.
    pub(crate) warrant: Option<Arc<Warrant>>,
}

/// The pool that an actor is a routee of.
#[derive(Clone, Copy)]
pub(crate) struct PoolOf<'a> {
    /// Its deployment entry applies to the routee.
    pub(crate) path: &'a str,
    /// Set if its routees share a mailbox.
    pub(crate) team: Option<&'a Team>,
}

/// An actor that can take messages, but has no name in its family and does not run yet.
pub(crate) struct Unborn<M: Send + 'static>(Inbox<M>);

impl Parent {
    /// The children of the actor that `ctx` belongs to. One that escalates only stops.
    pub fn of<A: Actor>(ctx: &Context<A>) -> Self {
        Self::below(&ctx.inbox.cell)
    }

    fn below<M: Send + 'static>(cell: &Cell<M>) -> Self {
        let warrant = cell.station.warrant.clone();
        Self { services: cell.services.clone(), family: cell.own_family(), warrant }
    }

    /// Spawns one actor, whatever router `props` has.
    pub(crate) fn spawn_plain<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
        pool: Option<PoolOf<'_>>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        let path = self.path_of(name)?;
        let unborn =
            self.conceive(path.clone(), &props, pool, |it| it.under(self.warrant.as_ref()));
        unborn.map_err(|failure| SpawnError::config(&path, failure))?.begin(self, props)
    }

    /// Spawns an actor of Airside's own, which the config has no say in.
    pub fn spawn_internal<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.conceive_internal(self.path_of(name)?).begin(self, props)
    }

    /// The path of a child called `name`, if there can be one.
    pub fn path_of(&self, name: &str) -> Result<Arc<str>, SpawnError> {
        let path = self.family.path_of(name)?;
        // Checked again when the name is taken. This spares a stopped system from starting threads.
        if self.family.is_closed() {
            return Err(SpawnError::new(SpawnErrorKind::Stopping, &path, "its parent is stopping"));
        }
        Ok(path)
    }

    pub(crate) fn conceive_internal<M: Send + 'static>(&self, path: Arc<str>) -> Unborn<M> {
        let services = self.services.clone();
        let (serial, station) =
            (services.next_serial(), services.internal.clone().under(self.warrant.as_ref()));
        let cell = Cell::new(Seat::Own(Queue::new(None)), path, serial, services, station);
        Unborn(Inbox::new(Arc::new(cell), None))
    }

    /// `settle` is given the station that the config and `props` come to.
    pub(super) fn conceive<A: Actor>(
        &self,
        path: Arc<str>,
        props: &Props<A>,
        pool: Option<PoolOf<'_>>,
        settle: impl FnOnce(Arc<Station>) -> Arc<Station>,
    ) -> Result<Unborn<A::Message>, Failure> {
        let (services, options) = (&self.services, props.options());
        let pool_entry = pool.and_then(|pool| services.settings.deployment(pool.path));
        let entries = || services.settings.deployment(&path).into_iter().chain(pool_entry);

        let named = entries().find_map(|entry| entry.dispatcher.as_deref());
        let named = named.or(options.and_then(|options| options.dispatcher.as_deref()));
        let dispatcher = match pool_entry.and_then(|entry| entry.pool_dispatcher.as_ref()) {
            Some(block) if named.is_none() => services.dispatcher_in(block)?,
            _ => services.dispatcher(named)?,
        };

        let deployed = entries().find_map(|entry| entry.mailbox.as_deref());
        let named = deployed.or(options.and_then(|options| options.mailbox.as_deref()));
        let mut mailbox =
            named.map_or(Ok(dispatcher.mailbox.clone()), |it| services.mailbox(it))?;
        if let Some(capacity) = options.and_then(|it| it.capacity).filter(|_| deployed.is_none()) {
            mailbox = mailbox.with_capacity(capacity);
        }

        let serial = services.next_serial();
        let create = || mailbox.create(options.and_then(|options| options.priority.as_ref()));
        let of_dispatcher =
            dispatcher.dispatch.teamwork.map(|teamwork| (&dispatcher.team, teamwork));
        let seat = match pool.and_then(|pool| Some((pool.team?, true))).or(of_dispatcher) {
            Some((team, teamwork)) => {
                Seat::Shared(team.join::<A, _>(serial, || Ok(create()?.shared(serial, teamwork)))?)
            }
            None => Seat::Own(create()?),
        };
        let station = dispatcher.dispatch.attach(
            &path,
            type_name::<A>(),
            (&services.meters, options.and_then(|it| it.kind.as_deref())),
        );
        let cell = Cell::new(seat, path, serial, services.clone(), settle(station));
        Ok(Unborn(Inbox::new(Arc::new(cell), mailbox.stash_capacity())))
    }
}

impl<M: Send + 'static> Unborn<M> {
    pub(crate) fn actor_ref(&self) -> ActorRef<M> {
        ActorRef(self.0.cell.clone())
    }

    pub(super) fn shares_mailbox(&self) -> bool {
        self.0.cell.is_shared()
    }

    pub(crate) fn as_parent(&self) -> Parent {
        Parent::below(&self.0.cell)
    }

    /// Takes its name under `parent`, where a lookup finds `face`.
    pub(crate) fn name(&mut self, parent: &Parent, face: Arc<dyn Named>) -> Result<(), SpawnError> {
        parent.family.adopt(face)?;
        self.0.parent = Some(parent.family.clone());
        Ok(())
    }

    /// Names and starts an actor that is its own face.
    pub(super) fn begin<A: Actor<Message = M>>(
        mut self,
        parent: &Parent,
        props: Props<A>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let actor = self.actor_ref();
        self.name(parent, self.0.cell.clone())?;
        self.start(props);
        Ok(actor)
    }

    pub(crate) fn start<A: Actor<Message = M>>(self, props: Props<A>) {
        let station = self.0.cell.station.clone();
        let start = || station.runner.spawn(live(Context { inbox: self.0 }, props));
        if station.inline { inline::invite(start) } else { start() }
    }
}
