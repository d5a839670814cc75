//! The actor that keeps a cluster group's list: each of its paths, on each member that has it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::{Command, PlannedRoutees, Table};
use airside_core::{Actor, ActorRef, Context, Failure, RemoteMessage, StopReason};
use airside_remote::NodeId;

use crate::lookup::find;
use crate::membership::Member;
use crate::site::Site;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a member is asked for a routee that it does not have.
const SEARCH_PERIOD: Duration = Duration::from_millis(500);

/// A member, and the index of a path.
type Key = (NodeId, usize);

pub(crate) enum Event<M> {
    Command(Command<M>),
    Members((u64, Vec<Member>)),
    Found(Key, Option<ActorRef<M>>),
    Gone(Key),
    Search,
}

pub(crate) struct GroupKeeper<M> {
    table: Arc<Table<M>>,
    site: Site,
    paths: Vec<String>,
    seats: BTreeMap<Key, Seat<M>>,
}

struct Seat<M> {
    is_usable: bool,
    is_searching: bool,
    routee: Option<ActorRef<M>>,
}

impl<M: RemoteMessage> GroupKeeper<M> {
    pub(crate) fn new(table: Arc<Table<M>>, site: Site) -> Self {
        let paths = match &table.plan().routees {
            PlannedRoutees::Group(paths) => paths.clone(),
            PlannedRoutees::Pool(_) => Vec::new(),
        };
        Self { table, site, paths, seats: BTreeMap::new() }
    }

    fn follow(&mut self, members: &[Member], ctx: &mut Context<Self>) {
        let mut gone = std::mem::take(&mut self.seats);
        for member in members {
            let is_me = self.site.is_me(member);
            let is_usable = is_me || (member.answers && !member.profile.is_leaving);
            let is_allowed = self.table.plan().room_on(member.roles(), is_me) > 0;
            for key in
                (0..self.paths.len()).filter(|_| is_allowed).map(|path| (member.id.clone(), path))
            {
                let seat = gone.remove(&key).unwrap_or(Seat {
                    is_usable,
                    is_searching: false,
                    routee: None,
                });
                self.seats.insert(key, Seat { is_usable, ..seat });
            }
        }
        gone.values().flat_map(|seat| &seat.routee).for_each(|routee| ctx.unwatch(routee));
    }

    fn search(&mut self, ctx: &mut Context<Self>) {
        for (key, seat) in &mut self.seats {
            if seat.is_usable
                && seat.routee.is_none()
                && !std::mem::replace(&mut seat.is_searching, true)
            {
                let (site, key, path) = (self.site.clone(), key.clone(), self.paths[key.1].clone());
                ctx.pipe(async move {
                    let found = find(&site, &key.0, &path, LOOKUP_TIMEOUT).await;
                    Event::Found(key, found.ok())
                });
            }
        }
    }

    fn seat(&mut self, key: Key, routee: Option<ActorRef<M>>, ctx: &mut Context<Self>) {
        let Some(seat) = self.seats.get_mut(&key) else { return };
        routee.iter().for_each(|routee| {
            ctx.watch(routee, {
                let key = key.clone();
                |_| Event::Gone(key)
            })
        });
        (seat.is_searching, seat.routee) = (false, routee);
    }
}

impl<M: RemoteMessage> Actor for GroupKeeper<M> {
    type Message = Event<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.every((), SEARCH_PERIOD, || Event::Search);
        self.site.pipe_members(0, ctx, Event::Members);
        Ok(())
    }

    async fn handle(&mut self, event: Event<M>, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            Event::Command(Command::Change(_, reply)) => {
                reply.send(Err("a cluster group has the routees that are at its paths".into()));
            }
            Event::Members((version, members)) => {
                self.follow(&members, ctx);
                self.search(ctx);
                self.site.pipe_members(version, ctx, Event::Members);
            }
            Event::Found(key, routee) => self.seat(key, routee, ctx),
            Event::Gone(key) => self.seat(key, None, ctx),
            Event::Search | Event::Command(Command::Review) => self.search(ctx),
        }
        let usable = self.seats.values().filter(|seat| seat.is_usable);
        self.table.set(usable.filter_map(|seat| seat.routee.clone()).collect());
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.table.set(Vec::new());
    }
}
