//! The task on the network thread that joins gossip, the roster and the transport.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use airside_remote::{Address, LinkLossReason, Network, NodeId, TransportEvent};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::discovery::{discover, follow_seed};
use super::failure_detector::FailureDetector;
use super::gossip::{Gossip, GossipOutput};
use super::identity::{GossipIdentity, GossipState, MemberUpdate};
use super::member::{Member, Status};
use super::messages::{MembershipDatagram, MembershipMessage, NodeMetadata, decode, encode};
use super::view::MemberView;
use crate::settings::ClusterSettings;

/// Tables are exchanged with one peer in this many ticks.
const EXCHANGE_TICKS: u64 = 8;
/// The most rumours in a table, which keeps it within one frame.
const MAX_TABLE: usize = 3000;
/// How many removed members are looked for again, and for how long. They may be only cut off, and
/// the seeds may be gone.
const MAX_MISSING: usize = 64;
const LOOK_FOR_MISSING: Duration = Duration::from_secs(3600);

pub(crate) enum MembershipCommand {
    /// Discovery has found this node.
    Discovered(NodeId),
    /// Tell everyone that this node is leaving.
    Leave,
}

pub(crate) struct MembershipTask {
    network: Arc<Network>,
    view: Arc<MemberView>,
    commands: UnboundedSender<MembershipCommand>,
    metadata: NodeMetadata,
    gossip: Gossip,
    failure_detector: FailureDetector,
    /// Nodes from discovery, with which tables are exchanged as soon as there is a connection.
    discovered: BTreeSet<NodeId>,
    missing: VecDeque<(Instant, Address)>,
    ticks: u64,
    random: fastrand::Rng,
}

impl MembershipTask {
    /// Starts it, with this node as the only member.
    pub(crate) fn start(
        (network, events): (Arc<Network>, UnboundedReceiver<TransportEvent>),
        view: Arc<MemberView>,
        settings: &ClusterSettings,
        metadata: NodeMetadata,
    ) -> UnboundedSender<MembershipCommand> {
        let (platform, tick) = (network.platform(), settings.probe_period / 2);
        let mut random = fastrand::Rng::with_seed(network.id().incarnation);
        let generation = platform.wall_clock().as_millis() as u64;
        let me = GossipIdentity { node: network.id().clone(), generation };
        let (commands, inbox) = unbounded_channel();
        for seed in settings.seeds.iter().cloned() {
            let (network, met) = (network.clone(), reporter(&commands));
            platform.task_spawner().spawn(async move { follow_seed(&network, seed, met).await });
        }
        let membership = Self {
            network: network.clone(),
            view,
            commands: commands.clone(),
            metadata,
            gossip: Gossip::new(me, settings.probe_period, random.u64(..)),
            failure_detector: FailureDetector::new(
                settings.remove_after.div_duration_f64(tick).ceil() as u32,
            ),
            discovered: BTreeSet::new(),
            missing: VecDeque::new(),
            ticks: random.u64(..EXCHANGE_TICKS),
            random,
        };
        membership.publish_myself();
        platform.task_spawner().spawn(membership.run(events, inbox, tick));
        commands
    }

    async fn run(
        mut self,
        mut events: UnboundedReceiver<TransportEvent>,
        mut commands: UnboundedReceiver<MembershipCommand>,
        tick: Duration,
    ) {
        let mut ticks = interval(tick);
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
            MembershipCommand::Discovered(node) if self.network.socket_of(&node).is_some() => {
                self.send_table(&node, true);
            }
            MembershipCommand::Discovered(node) => {
                self.network.connect(&node);
                self.discovered.insert(node);
            }
            MembershipCommand::Leave => {
                self.metadata.is_leaving = true;
                self.publish_myself();
                self.failure_detector.ids().for_each(|peer| self.send_metadata(peer));
            }
        }
    }

    fn handle_event(&mut self, event: TransportEvent) {
        match event {
            TransportEvent::Connected(peer) => {
                self.failure_detector.heard(&peer);
                self.send_metadata(&peer);
                if self.discovered.remove(&peer) {
                    self.send_table(&peer, true);
                }
            }
            TransportEvent::Lost(peer, loss) => {
                self.discovered.remove(&peer);
                self.failure_detector.remove(&peer);
                let update = self.gossip.update_for(&peer.address);
                let update =
                    update.filter(|it| it.about.node == peer && loss != LinkLossReason::GivenUp);
                self.gossip
                    .learn(update.map(|it| MemberUpdate { health: GossipState::Down, ..it }));
            }
            TransportEvent::Datagram(peer, bytes) => match MembershipDatagram::parse(&bytes) {
                Some(MembershipDatagram::Ping) => {
                    self.network.send_datagram(&peer, MembershipDatagram::Pong.to_bytes())
                }
                Some(MembershipDatagram::Pong) => self.failure_detector.heard(&peer),
                Some(MembershipDatagram::Gossip(packet)) => self.gossip.handle_packet(packet),
                None => {}
            },
            TransportEvent::Frame(peer, bytes) => {
                if let Some((note, _)) = decode(&bytes) {
                    self.handle_message(peer, note);
                }
            }
        }
    }

    fn handle_message(&mut self, peer: NodeId, note: MembershipMessage) {
        match note {
            // The node may have been removed while this waited to be handled.
            MembershipMessage::Metadata { .. } if !self.network.keep_connected(&peer) => {}
            MembershipMessage::Metadata { generation, metadata } => {
                self.missing.retain(|(_, address)| *address != peer.address);
                self.failure_detector.introduce(&peer, metadata);
                let about = GossipIdentity { node: peer.clone(), generation };
                self.gossip.learn([MemberUpdate {
                    about,
                    refutations: 0,
                    health: GossipState::Alive,
                }]);
                self.sync_gossip_state(&peer);
            }
            MembershipMessage::Table { mut updates, wants_answer } => {
                for update in updates.iter().filter(|update| update.health != GossipState::Down) {
                    self.connect(&update.about.node);
                }
                // The other side of a partition takes all of this side for down.
                updates.retain(|it| {
                    it.health == GossipState::Alive
                        || self.failure_detector.is_silent(&it.about.node)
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

    fn connect(&self, node: &NodeId) {
        if !self.failure_detector.contains(node) {
            self.network.connect(node);
        }
    }

    /// Notes what gossip makes of `peer`, and asks it for a new generation if that is needed.
    fn sync_gossip_state(&mut self, peer: &NodeId) {
        let update = self.gossip.update_for(&peer.address);
        let is_alive = update
            .as_ref()
            .is_some_and(|it| it.about.node == *peer && it.health != GossipState::Down);
        self.failure_detector.set_down_in_gossip(peer, !is_alive);
        if !is_alive {
            self.send(
                peer,
                &MembershipMessage::Renew { above: update.map_or(0, |it| it.about.generation) },
            );
        }
    }

    fn tick(&mut self) {
        let tick = self.failure_detector.tick();
        tick.ping
            .iter()
            .for_each(|peer| self.network.send_datagram(peer, MembershipDatagram::Ping.to_bytes()));
        for peer in tick.remove {
            self.failure_detector.remove(&peer);
            self.network.remove(&peer);
            self.missing.push_front((Instant::now(), peer.address));
        }
        self.ticks += 1;
        if self.ticks.is_multiple_of(EXCHANGE_TICKS) {
            self.gossip.set_size(self.failure_detector.ids().len() + 1);
            self.failure_detector
                .falsely_down()
                .iter()
                .for_each(|peer| self.sync_gossip_state(peer));
            self.random
                .choice(self.failure_detector.ids())
                .inspect(|peer| self.send_table(peer, true));
            self.look_for_one_missing();
        }
    }

    fn look_for_one_missing(&mut self) {
        self.missing.truncate(MAX_MISSING);
        self.missing.retain(|(since, _)| since.elapsed() < LOOK_FOR_MISSING);
        if let Some((_, address)) = self.random.choice(&self.missing).cloned() {
            let (network, met) = (self.network.clone(), reporter(&self.commands));
            self.network
                .platform()
                .task_spawner()
                .spawn(async move { discover(&network, &address, met).await });
        }
    }

    /// Carries out what gossip and the roster have asked for.
    fn flush_outputs(&mut self) {
        while let Some(output) = self.gossip.poll_output(Instant::now()) {
            match output {
                GossipOutput::Send(to, packet) => {
                    self.network.send_datagram(&to, MembershipDatagram::Gossip(&packet).to_bytes());
                }
                GossipOutput::Down(node) => self.failure_detector.set_down_in_gossip(&node, true),
                GossipOutput::Changed(node) => self.handle_gossip_change(&node),
            }
        }
        self.failure_detector.take_changes().into_iter().for_each(|member| self.view.put(member));
    }

    /// Gossip now has `node` at its address, alive or down, and has forgotten any other run there.
    fn handle_gossip_change(&mut self, node: &NodeId) {
        let is_alive =
            self.gossip.update_for(&node.address).is_some_and(|it| it.health != GossipState::Down);
        if is_alive {
            self.connect(node);
        }
        if let Some(member) = self.view.member(&node.address) {
            self.failure_detector.set_down_in_gossip(&member.id, !is_alive || member.id != *node);
        }
    }

    fn publish_myself(&self) {
        let status = if self.metadata.is_leaving { Status::Leaving } else { Status::Up };
        let (id, metadata) = (self.network.id().clone(), Arc::new(self.metadata.clone()));
        self.view.put(Member { id, metadata, status, answers: true });
    }

    fn send_metadata(&self, peer: &NodeId) {
        let (generation, metadata) = (self.gossip.generation(), self.metadata.clone());
        self.send(peer, &MembershipMessage::Metadata { generation, metadata });
    }

    fn send_table(&self, peer: &NodeId, wants_answer: bool) {
        let mut updates: Vec<_> = self.gossip.updates().collect();
        updates.sort_by_key(|update| update.health == GossipState::Down);
        updates.truncate(MAX_TABLE);
        self.send(peer, &MembershipMessage::Table { updates, wants_answer });
    }

    fn send(&self, peer: &NodeId, note: &MembershipMessage) {
        self.network.send_frame(peer, &encode(note));
    }
}

fn reporter(
    commands: &UnboundedSender<MembershipCommand>,
) -> impl Fn(NodeId) + Send + Sync + use<> {
    let commands = commands.clone();
    move |node| drop(commands.send(MembershipCommand::Discovered(node)))
}
