//! The task on the network thread that connects gossip, the failure detector and the transport.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use airside_remote::{Address, LinkLossReason, Network, NodeId, TransportEvent};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use tracing::{debug, warn};

use super::discovery::{discover, follow_seed};
use super::failure_detector::FailureDetector;
use super::gossip::{Gossip, GossipOutput};
use super::identity::{GossipIdentity, MemberUpdate, SwimStatus};
use super::member::{Member, Status};
use super::messages::{MembershipDatagram, MembershipMessage, NodeMetadata, decode, encode};
use super::view::MemberView;
use crate::settings::ClusterSettings;

/// The number of ticks between two exchanges of member tables with a random peer.
const EXCHANGE_TICKS: u64 = 8;
/// The most updates in a member table. This limit keeps the table within one frame.
const MAX_TABLE_UPDATES: usize = 3000;
/// How many removed members this node keeps looking for. They may be only cut off by a partition,
/// and the seeds may be gone when it heals.
const MAX_MISSING: usize = 64;
/// How long this node keeps looking for a removed member.
const LOOK_FOR_MISSING: Duration = Duration::from_secs(3600);

/// A request to the membership task.
pub(crate) enum MembershipCommand {
    /// Discovery has found the given node.
    Discovered(NodeId),
    /// Tells every member that this node is leaving.
    Leave,
}

/// The task that keeps the `MemberView` up to date.
pub(crate) struct MembershipTask {
    network: Arc<Network>,
    view: Arc<MemberView>,
    commands: UnboundedSender<MembershipCommand>,
    metadata: NodeMetadata,
    gossip: Gossip,
    failure_detector: FailureDetector,
    /// Nodes that discovery has found. Member tables are exchanged with each when it is connected.
    discovered: BTreeSet<NodeId>,
    /// The most recently removed member is at the front.
    missing: VecDeque<MissingMember>,
    ticks: u64,
    random: fastrand::Rng,
}

/// A member that was removed because it was unreachable for too long.
struct MissingMember {
    removed_at: Instant,
    address: Address,
}

impl MembershipTask {
    /// Starts the task, with this node as the only member.
    pub(crate) fn start(
        network: Arc<Network>,
        events: UnboundedReceiver<TransportEvent>,
        view: Arc<MemberView>,
        settings: &ClusterSettings,
        metadata: NodeMetadata,
    ) -> UnboundedSender<MembershipCommand> {
        let platform = network.platform();
        let tick_period = settings.probe_period / 2;
        let mut random = fastrand::Rng::with_seed(network.id().incarnation);
        let generation = platform.wall_clock().as_millis() as u64;
        let me = GossipIdentity { node: network.id().clone(), generation };
        let (commands, command_receiver) = unbounded_channel();
        for seed in settings.seeds.iter().cloned() {
            let network = network.clone();
            let on_found = report_discovered(&commands);
            platform
                .task_spawner()
                .spawn(async move { follow_seed(&network, seed, on_found).await });
        }
        let membership = Self {
            network: network.clone(),
            view,
            commands: commands.clone(),
            metadata,
            gossip: Gossip::new(me, settings.probe_period, random.u64(..)),
            failure_detector: FailureDetector::new(
                settings.remove_after.div_duration_f64(tick_period).ceil() as u32,
            ),
            discovered: BTreeSet::new(),
            missing: VecDeque::new(),
            ticks: random.u64(..EXCHANGE_TICKS),
            random,
        };
        membership.publish_myself();
        platform.task_spawner().spawn(membership.run(events, command_receiver, tick_period));
        commands
    }

    async fn run(
        mut self,
        mut events: UnboundedReceiver<TransportEvent>,
        mut commands: UnboundedReceiver<MembershipCommand>,
        tick_period: Duration,
    ) {
        let mut ticks = interval(tick_period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let due = self.gossip.next_timer();
            tokio::select! {
                biased;
                Some(command) = commands.recv() => self.handle_command(command),
                Some(event) = events.recv() => self.handle_event(event),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.gossip.handle_timer();
                }
                _ = ticks.tick() => self.tick(),
            }
            self.flush_outputs();
        }
    }

    fn handle_command(&mut self, command: MembershipCommand) {
        match command {
            MembershipCommand::Discovered(node) => {
                debug!(node = %node.address, incarnation = node.incarnation, "discovered a node");
                if self.network.socket_of(&node).is_some() {
                    self.send_table(&node, true);
                } else {
                    self.network.connect(&node);
                    self.discovered.insert(node);
                }
            }
            MembershipCommand::Leave => {
                debug!("this node tells the other members that it is leaving");
                self.metadata.is_leaving = true;
                self.publish_myself();
                for peer in self.failure_detector.ids() {
                    self.send_metadata(peer);
                }
            }
        }
    }

    fn handle_event(&mut self, event: TransportEvent) {
        match event {
            TransportEvent::Connected(peer) => {
                self.failure_detector.heard_from(&peer);
                self.send_metadata(&peer);
                if self.discovered.remove(&peer) {
                    self.send_table(&peer, true);
                }
            }
            TransportEvent::Lost(peer, reason) => self.handle_link_lost(&peer, reason),
            TransportEvent::Datagram(peer, bytes) => match MembershipDatagram::parse(&bytes) {
                Some(MembershipDatagram::Ping) => {
                    self.network.send_datagram(&peer, MembershipDatagram::Pong.to_bytes())
                }
                Some(MembershipDatagram::Pong) => self.failure_detector.heard_from(&peer),
                Some(MembershipDatagram::Gossip(packet)) => self.gossip.handle_packet(packet),
                None => {}
            },
            TransportEvent::Frame(peer, bytes) => {
                if let Some((message, _)) = decode(&bytes) {
                    self.handle_message(peer, message);
                }
            }
        }
    }

    fn handle_link_lost(&mut self, peer: &NodeId, reason: LinkLossReason) {
        debug!(node = %peer.address, ?reason, "the link to a node is lost");
        self.discovered.remove(peer);
        self.failure_detector.remove(peer);
        // A peer that has left or was replaced is certainly down. If this node only gave up
        // dialling it, other nodes may still reach it.
        let is_down = reason != LinkLossReason::GivenUp;
        let update = self.gossip.update_for(&peer.address);
        let update = update.filter(|update| update.identity.node == *peer && is_down);
        self.gossip.learn(update.map(|update| MemberUpdate { state: SwimStatus::Down, ..update }));
    }

    fn handle_message(&mut self, peer: NodeId, message: MembershipMessage) {
        match message {
            MembershipMessage::Metadata { generation, metadata } => {
                // The peer may have been removed while this message waited to be handled.
                if !self.network.keep_connected(&peer) {
                    return;
                }
                self.missing.retain(|missing| missing.address != peer.address);
                self.failure_detector.set_metadata(&peer, metadata);
                let identity = GossipIdentity { node: peer.clone(), generation };
                let update = MemberUpdate { identity, refutations: 0, state: SwimStatus::Alive };
                self.gossip.learn([update]);
                self.sync_gossip_state(&peer);
            }
            MembershipMessage::Table { mut updates, wants_answer } => {
                for update in &updates {
                    if update.state != SwimStatus::Down {
                        self.connect_unless_member(&update.identity.node);
                    }
                }
                // After a partition, the other side believes that all of this side is down. So bad
                // news is accepted only about peers that are silent toward this node too.
                updates.retain(|update| {
                    update.state == SwimStatus::Alive
                        || self.failure_detector.is_silent(&update.identity.node)
                });
                self.gossip.learn(updates);
                if wants_answer {
                    self.send_table(&peer, false);
                }
            }
            MembershipMessage::Renew { above } => {
                self.gossip.renew_above(above);
                self.send_metadata(&peer);
            }
        }
    }

    fn connect_unless_member(&self, node: &NodeId) {
        if !self.failure_detector.contains(node) {
            self.network.connect(node);
        }
    }

    /// Copies the gossip state of `peer` to the failure detector. If gossip does not consider the
    /// peer alive, this also asks the peer to take a new generation.
    fn sync_gossip_state(&mut self, peer: &NodeId) {
        let update = self.gossip.update_for(&peer.address);
        let is_alive = update.as_ref().is_some_and(|update| {
            update.identity.node == *peer && update.state != SwimStatus::Down
        });
        self.failure_detector.set_down_in_gossip(peer, !is_alive);
        if !is_alive {
            let above = update.map_or(0, |update| update.identity.generation);
            self.send(peer, &MembershipMessage::Renew { above });
        }
    }

    fn tick(&mut self) {
        let actions = self.failure_detector.tick();
        for peer in &actions.ping {
            self.network.send_datagram(peer, MembershipDatagram::Ping.to_bytes());
        }
        for peer in &actions.cut_links {
            warn!(
                "{} is up for other members, but does not answer {}; check that UDP passes both \
                 ways between the two",
                peer.address,
                self.network.id().address,
            );
        }
        for peer in actions.remove {
            debug!(member = %peer.address, "the member has been unreachable for too long");
            self.failure_detector.remove(&peer);
            self.network.remove(&peer);
            self.missing
                .push_front(MissingMember { removed_at: Instant::now(), address: peer.address });
        }
        self.ticks += 1;
        if self.ticks.is_multiple_of(EXCHANGE_TICKS) {
            self.gossip.set_size(self.failure_detector.ids().len() + 1);
            for peer in self.failure_detector.falsely_down() {
                self.sync_gossip_state(&peer);
            }
            if let Some(peer) = self.random.choice(self.failure_detector.ids()) {
                self.send_table(peer, true);
            }
            self.look_for_one_missing();
        }
    }

    /// Runs discovery on the address of one removed member, chosen at random.
    fn look_for_one_missing(&mut self) {
        self.missing.truncate(MAX_MISSING);
        self.missing.retain(|missing| missing.removed_at.elapsed() < LOOK_FOR_MISSING);
        if let Some(missing) = self.random.choice(&self.missing) {
            let address = missing.address.clone();
            let network = self.network.clone();
            let on_found = report_discovered(&self.commands);
            let task_spawner = self.network.platform().task_spawner();
            task_spawner.spawn(async move { discover(&network, &address, on_found).await });
        }
    }

    /// Carries out what gossip has asked for, and publishes the members that have changed.
    fn flush_outputs(&mut self) {
        while let Some(output) = self.gossip.poll_output(Instant::now()) {
            match output {
                GossipOutput::Send { to, packet } => {
                    self.network.send_datagram(&to, MembershipDatagram::Gossip(&packet).to_bytes());
                }
                GossipOutput::Down(node) => self.failure_detector.set_down_in_gossip(&node, true),
                GossipOutput::Changed(node) => self.handle_gossip_change(&node),
            }
        }
        for member in self.failure_detector.take_changes() {
            self.view.put(member);
        }
    }

    /// Handles the news that gossip has `node` at its address, either alive or down. Gossip has
    /// forgotten any other incarnation at that address.
    fn handle_gossip_change(&mut self, node: &NodeId) {
        let update = self.gossip.update_for(&node.address);
        let is_alive = update.is_some_and(|update| update.state != SwimStatus::Down);
        if is_alive {
            self.connect_unless_member(node);
        }
        if let Some(member) = self.view.member(&node.address) {
            self.failure_detector.set_down_in_gossip(&member.id, !is_alive || member.id != *node);
        }
    }

    fn publish_myself(&self) {
        let status = if self.metadata.is_leaving { Status::Leaving } else { Status::Up };
        let id = self.network.id().clone();
        let metadata = Arc::new(self.metadata.clone());
        self.view.put(Member { id, metadata, status, is_answering: true });
    }

    fn send_metadata(&self, peer: &NodeId) {
        let generation = self.gossip.generation();
        let metadata = self.metadata.clone();
        self.send(peer, &MembershipMessage::Metadata { generation, metadata });
    }

    fn send_table(&self, peer: &NodeId, wants_answer: bool) {
        let mut updates: Vec<_> = self.gossip.updates().collect();
        // If the table is too long, the nodes that are down are left out first.
        updates.sort_by_key(|update| update.state == SwimStatus::Down);
        updates.truncate(MAX_TABLE_UPDATES);
        self.send(peer, &MembershipMessage::Table { updates, wants_answer });
    }

    fn send(&self, peer: &NodeId, message: &MembershipMessage) {
        self.network.send_frame(peer, &encode(message));
    }
}

/// Returns a callback that reports each discovered node to the membership task.
fn report_discovered(
    commands: &UnboundedSender<MembershipCommand>,
) -> impl Fn(NodeId) + Send + Sync + use<> {
    let commands = commands.clone();
    move |node| {
        let _ = commands.send(MembershipCommand::Discovered(node));
    }
}
