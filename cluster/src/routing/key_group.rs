//! The router actor of a group whose routees are the actors that are registered under a service key.

use std::collections::{BTreeMap, BTreeSet};

use airside_core::internal::routing::{RouteePublisher, RouterCommand};
use airside_core::{Actor, ActorRef, Context, Failure, RemoteMessage};
use airside_remote::NodeId;
use futures_util::FutureExt;

use crate::context::ClusterContext;
use crate::membership::{Member, MemberSnapshot};
use crate::topics::{Change, Changes, EntryId, Listing, RegisteredActor};

/// A message to the router actor of a key's group.
pub(crate) enum KeyGroupEvent<M> {
    Command(RouterCommand<M>),
    Members(MemberSnapshot),
    /// The stream has given a change. It comes back with the change, to be read again.
    Changed(Change<RegisteredActor<M>>, Box<Changes<RegisteredActor<M>>>),
    NodeStopped,
}

/// The router actor of a key's group.
pub(crate) struct KeyGroupActor<M: RemoteMessage> {
    publisher: RouteePublisher<M>,
    cluster: ClusterContext,
    /// The stream of changes, until the actor has started.
    changes: Option<Box<Changes<RegisteredActor<M>>>>,
    registered: BTreeMap<EntryId, ActorRef<M>>,
    /// The members whose actors the group may use now.
    usable: BTreeSet<NodeId>,
}

impl<M: RemoteMessage> KeyGroupActor<M> {
    /// Creates the actor. The router has the routees that are known now before this returns.
    pub(crate) fn new(
        publisher: RouteePublisher<M>,
        cluster: ClusterContext,
        listing: &Listing<M>,
    ) -> Self {
        let mut changes = Box::new(listing.routee_changes());
        let members = cluster.view.members();
        let mut actor = Self {
            publisher,
            cluster,
            changes: None,
            registered: BTreeMap::new(),
            usable: BTreeSet::new(),
        };
        actor.update_members(&members);
        actor.apply_ready(&mut changes);
        actor.changes = Some(changes);
        actor.publish();
        actor
    }

    fn update_members(&mut self, members: &[Member]) {
        let is_usable = |member: &&Member| {
            let is_me = self.cluster.is_me(member);
            let is_allowed = self.publisher.config().capacity_on(member.roles(), is_me) > 0;
            is_allowed && (is_me || member.takes_work())
        };
        self.usable = members.iter().filter(is_usable).map(|member| member.id.clone()).collect();
    }

    fn apply(&mut self, change: Change<RegisteredActor<M>>) {
        match change {
            Change::Snapshot(all) => {
                self.registered = all.into_iter().map(|it| (it.id, it.actor)).collect();
            }
            Change::Added(added) => {
                self.registered.insert(added.id, added.actor);
            }
            Change::Removed(removed) => {
                self.registered.remove(&removed.id);
            }
        }
    }

    /// Applies every change that has already come, so that a burst builds the list only once.
    fn apply_ready(&mut self, changes: &mut Changes<RegisteredActor<M>>) {
        while let Some(Some(change)) = tokio::task::unconstrained(changes.next()).now_or_never() {
            self.apply(change);
        }
    }

    fn publish(&self) {
        let usable = self.registered.iter().filter(|(id, _)| self.usable.contains(&id.node));
        let routees: Vec<_> = usable.map(|(_, actor)| actor.clone()).collect();
        self.publisher.set_shortfall(routees.is_empty().then(|| {
            let members = self.publisher.config().describe_members();
            format!("no reachable {members} has registered an actor under the group's key")
        }));
        self.publisher.publish(routees);
    }

    fn pipe_change(mut changes: Box<Changes<RegisteredActor<M>>>, ctx: &mut Context<Self>) {
        ctx.pipe(async move {
            match changes.next().await {
                Some(change) => KeyGroupEvent::Changed(change, changes),
                None => KeyGroupEvent::NodeStopped,
            }
        });
    }
}

impl<M: RemoteMessage> Actor for KeyGroupActor<M> {
    type Message = KeyGroupEvent<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        self.cluster.pipe_members(0, ctx, KeyGroupEvent::Members);
        if let Some(changes) = self.changes.take() {
            Self::pipe_change(changes, ctx);
        }
        Ok(())
    }

    async fn handle(
        &mut self,
        event: KeyGroupEvent<M>,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match event {
            KeyGroupEvent::Command(RouterCommand::Change(_, reply)) => {
                reply.send(Err(
                    "this group has the routees that are registered under its key".into()
                ));
            }
            KeyGroupEvent::Command(RouterCommand::Review) => {}
            KeyGroupEvent::Members(MemberSnapshot { version, members }) => {
                self.update_members(&members);
                self.cluster.pipe_members(version, ctx, KeyGroupEvent::Members);
            }
            KeyGroupEvent::Changed(change, mut changes) => {
                self.apply(change);
                self.apply_ready(&mut changes);
                Self::pipe_change(changes, ctx);
            }
            KeyGroupEvent::NodeStopped => self.registered.clear(),
        }
        self.publish();
        Ok(())
    }
}
