//! The actor that keeps a cluster group's list: each of its paths, on each member that has it.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::routing::{RouteePublisher, RouteeSource, RouterCommand};
use airside_core::{Actor, ActorRef, Context, Failure, RemoteMessage};
use airside_remote::NodeId;

use crate::context::ClusterContext;
use crate::lookup::find;
use crate::membership::Member;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a member is asked for a routee that it does not have.
const SEARCH_PERIOD: Duration = Duration::from_millis(500);

/// A member, and the index of a path.
type RouteeKey = (NodeId, usize);

pub(crate) enum GroupEvent<M> {
    Command(RouterCommand<M>),
    Members((u64, Vec<Member>)),
    Found(RouteeKey, Option<ActorRef<M>>),
    Terminated(RouteeKey),
    Search,
}

pub(crate) struct ClusterGroupActor<M: RemoteMessage> {
    publisher: RouteePublisher<M>,
    cluster: ClusterContext,
    paths: Vec<String>,
    slots: BTreeMap<RouteeKey, RouteeSlot<M>>,
}

struct RouteeSlot<M> {
    is_usable: bool,
    is_searching: bool,
    routee: Option<ActorRef<M>>,
}

impl<M: RemoteMessage> ClusterGroupActor<M> {
    pub(crate) fn new(publisher: RouteePublisher<M>, cluster: ClusterContext) -> Self {
        let paths = match &publisher.config().routees {
            RouteeSource::Group(paths) => paths.clone(),
            RouteeSource::Pool(_) => Vec::new(),
        };
        Self { publisher, cluster, paths, slots: BTreeMap::new() }
    }

    fn follow(&mut self, members: &[Member], ctx: &mut Context<Self>) {
        let mut gone = std::mem::take(&mut self.slots);
        for member in members {
            let is_me = self.cluster.is_me(member);
            let is_usable = is_me || (member.answers && !member.metadata.is_leaving);
            let is_allowed = self.publisher.config().capacity_on(member.roles(), is_me) > 0;
            for key in
                (0..self.paths.len()).filter(|_| is_allowed).map(|path| (member.id.clone(), path))
            {
                let seat = gone.remove(&key).unwrap_or(RouteeSlot {
                    is_usable,
                    is_searching: false,
                    routee: None,
                });
                self.slots.insert(key, RouteeSlot { is_usable, ..seat });
            }
        }
        gone.values().flat_map(|seat| &seat.routee).for_each(|routee| ctx.unwatch(routee));
    }

    fn search(&mut self, ctx: &mut Context<Self>) {
        for (key, seat) in &mut self.slots {
            if seat.is_usable
                && seat.routee.is_none()
                && !std::mem::replace(&mut seat.is_searching, true)
            {
                let (cluster, key, path) =
                    (self.cluster.clone(), key.clone(), self.paths[key.1].clone());
                ctx.pipe(async move {
                    let found = find(&cluster, &key.0, &path, LOOKUP_TIMEOUT).await;
                    GroupEvent::Found(key, found.ok())
                });
            }
        }
    }

    fn set_routee(&mut self, key: RouteeKey, routee: Option<ActorRef<M>>, ctx: &mut Context<Self>) {
        let Some(seat) = self.slots.get_mut(&key) else { return };
        routee.iter().for_each(|routee| {
            ctx.watch(routee, {
                let key = key.clone();
                |_| GroupEvent::Terminated(key)
            })
        });
        (seat.is_searching, seat.routee) = (false, routee);
    }
}

impl<M: RemoteMessage> Actor for ClusterGroupActor<M> {
    type Message = GroupEvent<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.every((), SEARCH_PERIOD, || GroupEvent::Search);
        self.cluster.pipe_members(0, ctx, GroupEvent::Members);
        Ok(())
    }

    async fn handle(
        &mut self,
        event: GroupEvent<M>,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match event {
            GroupEvent::Command(RouterCommand::Change(_, reply)) => {
                reply.send(Err("a cluster group has the routees that are at its paths".into()));
            }
            GroupEvent::Members((version, members)) => {
                self.follow(&members, ctx);
                self.search(ctx);
                self.cluster.pipe_members(version, ctx, GroupEvent::Members);
            }
            GroupEvent::Found(key, routee) => self.set_routee(key, routee, ctx),
            GroupEvent::Terminated(key) => self.set_routee(key, None, ctx),
            GroupEvent::Search | GroupEvent::Command(RouterCommand::Review) => self.search(ctx),
        }
        let usable = self.slots.values().filter(|seat| seat.is_usable);
        self.publisher.publish(usable.filter_map(|seat| seat.routee.clone()).collect());
        Ok(())
    }
}
