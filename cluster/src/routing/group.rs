//! The router actor of a cluster group. It looks up each of the group's paths on each member, and
//! publishes the actors that it finds as the routees. A member that has no actor at a path answers
//! when it gets one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use airside_core::internal::routing::{RouteePublisher, RouteeSource, RouterCommand};
use airside_core::{Actor, ActorRef, Context, Failure, RemoteMessage};
use airside_remote::NodeId;
use tokio::time::sleep;

use crate::context::ClusterContext;
use crate::membership::{Member, MemberSnapshot};
use crate::receptionist::wait_for_actor;

/// The pause after a lookup without a routee. A member of release 1 answers at once that it has
/// none, so it is asked this often.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Identifies one of the group's paths on one member.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RouteeKey {
    node: NodeId,
    path_index: usize,
}

/// A message to the router actor of a cluster group.
pub(crate) enum GroupEvent<M> {
    Command(RouterCommand<M>),
    Members(MemberSnapshot),
    /// A lookup has ended, with or without a routee.
    LookedUp {
        key: RouteeKey,
        routee: Option<ActorRef<M>>,
    },
    Terminated(RouteeKey),
}

/// The router actor of a cluster group.
pub(crate) struct ClusterGroupActor<M: RemoteMessage> {
    publisher: RouteePublisher<M>,
    cluster: ClusterContext,
    paths: Vec<String>,
    slots: BTreeMap<RouteeKey, RouteeSlot<M>>,
}

/// What the group knows about one path on one member.
struct RouteeSlot<M> {
    /// Whether the member is this node, or answers and is not leaving.
    is_usable: bool,
    is_searching: bool,
    routee: Option<ActorRef<M>>,
}

impl<M: RemoteMessage> ClusterGroupActor<M> {
    pub(crate) fn new(publisher: RouteePublisher<M>, cluster: ClusterContext) -> Self {
        let paths = match &publisher.config().routees {
            RouteeSource::Group(paths) => paths.clone(),
            RouteeSource::Pool(_) | RouteeSource::Key(_) => Vec::new(),
        };
        Self { publisher, cluster, paths, slots: BTreeMap::new() }
    }

    fn update_members(&mut self, members: &[Member], ctx: &mut Context<Self>) {
        let mut old_slots = std::mem::take(&mut self.slots);
        for member in members {
            let is_me = self.cluster.is_me(member);
            let is_usable = is_me || member.takes_work();
            if self.publisher.config().capacity_on(member.roles(), is_me) == 0 {
                continue;
            }
            for path_index in 0..self.paths.len() {
                let key = RouteeKey { node: member.id.clone(), path_index };
                let slot = match old_slots.remove(&key) {
                    Some(slot) => RouteeSlot { is_usable, ..slot },
                    None => RouteeSlot { is_usable, is_searching: false, routee: None },
                };
                self.slots.insert(key, slot);
            }
        }
        for routee in old_slots.values().filter_map(|slot| slot.routee.as_ref()) {
            ctx.unwatch(routee);
        }
    }

    /// Starts a lookup for each usable slot that has no routee and no lookup in progress.
    fn search(&mut self, ctx: &mut Context<Self>) {
        for (key, slot) in &mut self.slots {
            if !slot.is_usable || slot.routee.is_some() || slot.is_searching {
                continue;
            }
            slot.is_searching = true;
            let cluster = self.cluster.clone();
            let key = key.clone();
            let path = self.paths[key.path_index].clone();
            ctx.pipe(async move {
                let routee = wait_for_actor(&cluster, &key.node, &path).await.ok();
                if routee.is_none() {
                    sleep(RETRY_PAUSE).await;
                }
                GroupEvent::LookedUp { key, routee }
            });
        }
    }

    /// Names the first path at which no member has an actor.
    fn shortfall(&self) -> Option<String> {
        let found = self.slots.iter().filter(|(_, slot)| slot.is_usable && slot.routee.is_some());
        let found: BTreeSet<_> = found.map(|(key, _)| key.path_index).collect();
        let missing = self.paths.iter().enumerate().find(|(index, _)| !found.contains(index))?.1;
        let members = self.publisher.config().describe_members();
        Some(format!(
            "no reachable {members} has exposed an actor at {missing:?} that takes {:?}",
            M::NAME
        ))
    }

    fn set_routee(&mut self, key: RouteeKey, routee: Option<ActorRef<M>>, ctx: &mut Context<Self>) {
        let Some(slot) = self.slots.get_mut(&key) else { return };
        if let Some(routee) = &routee {
            ctx.watch(routee, |_| GroupEvent::Terminated(key));
        }
        slot.is_searching = false;
        slot.routee = routee;
    }
}

impl<M: RemoteMessage> Actor for ClusterGroupActor<M> {
    type Message = GroupEvent<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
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
            GroupEvent::Members(MemberSnapshot { version, members }) => {
                self.update_members(&members, ctx);
                self.cluster.pipe_members(version, ctx, GroupEvent::Members);
            }
            GroupEvent::LookedUp { key, routee } => self.set_routee(key, routee, ctx),
            GroupEvent::Terminated(key) => self.set_routee(key, None, ctx),
            GroupEvent::Command(RouterCommand::Review) => {}
        }
        self.search(ctx);
        self.publisher.set_shortfall(self.shortfall());
        let usable = self.slots.values().filter(|slot| slot.is_usable);
        self.publisher.publish(usable.filter_map(|slot| slot.routee.clone()).collect());
        Ok(())
    }
}
