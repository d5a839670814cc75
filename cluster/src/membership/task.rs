//! The task on the network thread that joins gossip, the roster and the transport.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use airside_remote::{Address, Event, Loss, Network, NodeId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::discovery::{follow_seed, meet};
use super::gossip::{Gossip, Output};
use super::identity::{Health, Identity, Rumour};
use super::member::{Member, Status};
use super::notes::{Datagram, Note, Profile, decode, encode};
use super::roster::Roster;
use super::view::View;
use crate::settings::Settings;

/// Tables are exchanged with one peer in this many ticks.
const EXCHANGE_TICKS: u64 = 8;
/// The most rumours in a table, which keeps it within one frame.
const MAX_TABLE: usize = 3000;
/// How many removed members are looked for again, and for how long. They may be only cut off, and
/// the seeds may be gone.
const MAX_MISSING: usize = 64;
const LOOK_FOR_MISSING: Duration = Duration::from_secs(3600);

pub(crate) enum Command {
    /// Discovery has found this node.
    Met(NodeId),
    /// Tell everyone that this node is leaving.
    Leave,
}

pub(crate) struct Membership {
    network: Arc<Network>,
    view: Arc<View>,
    commands: UnboundedSender<Command>,
    profile: Profile,
    gossip: Gossip,
    roster: Roster,
    /// Nodes from discovery, with which tables are exchanged as soon as there is a connection.
    met: BTreeSet<NodeId>,
    missing: VecDeque<(Instant, Address)>,
    ticks: u64,
    random: fastrand::Rng,
}

impl Membership {
    /// Starts it, with this node as the only member.
    pub(crate) fn start(
        (network, events): (Arc<Network>, UnboundedReceiver<Event>),
        view: Arc<View>,
        settings: &Settings,
        profile: Profile,
    ) -> UnboundedSender<Command> {
        let (platform, tick) = (network.platform(), settings.probe_period / 2);
        let mut random = fastrand::Rng::with_seed(network.id().incarnation);
        let generation = platform.wall_clock().as_millis() as u64;
        let me = Identity { node: network.id().clone(), generation };
        let (commands, inbox) = unbounded_channel();
        for seed in settings.seeds.iter().cloned() {
            let (network, met) = (network.clone(), reporter(&commands));
            platform.runner().spawn(async move { follow_seed(&network, seed, met).await });
        }
        let membership = Self {
            network: network.clone(),
            view,
            commands: commands.clone(),
            profile,
            gossip: Gossip::new(me, settings.probe_period, random.u64(..)),
            roster: Roster::new(settings.remove_after.div_duration_f64(tick).ceil() as u32),
            met: BTreeSet::new(),
            missing: VecDeque::new(),
            ticks: random.u64(..EXCHANGE_TICKS),
            random,
        };
        membership.publish_myself();
        platform.runner().spawn(membership.run(events, inbox, tick));
        commands
    }

    async fn run(
        mut self,
        mut events: UnboundedReceiver<Event>,
        mut commands: UnboundedReceiver<Command>,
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
            self.settle();
        }
    }

    fn handle_command(&mut self, command: Command) {
        match command {
            Command::Met(node) if self.network.socket_of(&node).is_some() => {
                self.send_table(&node, true);
            }
            Command::Met(node) => {
                self.network.connect(&node);
                self.met.insert(node);
            }
            Command::Leave => {
                self.profile.is_leaving = true;
                self.publish_myself();
                self.roster.ids().for_each(|peer| self.send_profile(peer));
            }
        }
    }

    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Connected(peer) => {
                self.roster.heard(&peer);
                self.send_profile(&peer);
                if self.met.remove(&peer) {
                    self.send_table(&peer, true);
                }
            }
            Event::Lost(peer, loss) => {
                self.met.remove(&peer);
                self.roster.remove(&peer);
                let rumour = self.gossip.rumour_of(&peer.address);
                let rumour = rumour.filter(|it| it.about.node == peer && loss != Loss::GivenUp);
                self.gossip.learn(rumour.map(|it| Rumour { health: Health::Down, ..it }));
            }
            Event::Datagram(peer, bytes) => match Datagram::parse(&bytes) {
                Some(Datagram::Ping) => {
                    self.network.send_datagram(&peer, Datagram::Pong.to_bytes())
                }
                Some(Datagram::Pong) => self.roster.heard(&peer),
                Some(Datagram::Gossip(packet)) => self.gossip.handle_packet(packet),
                None => {}
            },
            Event::Frame(peer, bytes) => {
                if let Some((note, _)) = decode(&bytes) {
                    self.handle_note(peer, note);
                }
            }
        }
    }

    fn handle_note(&mut self, peer: NodeId, note: Note) {
        match note {
            // The node may have been removed while this waited to be handled.
            Note::Profile { .. } if !self.network.hold(&peer) => {}
            Note::Profile { generation, profile } => {
                self.missing.retain(|(_, address)| *address != peer.address);
                self.roster.introduce(&peer, profile);
                let about = Identity { node: peer.clone(), generation };
                self.gossip.learn([Rumour { about, refutations: 0, health: Health::Alive }]);
                self.check_reputation(&peer);
            }
            Note::Table { mut rumours, wants_answer } => {
                for rumour in rumours.iter().filter(|rumour| rumour.health != Health::Down) {
                    self.connect(&rumour.about.node);
                }
                // The other side of a partition takes all of this side for down.
                rumours.retain(|it| {
                    it.health == Health::Alive || self.roster.is_silent(&it.about.node)
                });
                self.gossip.learn(rumours);
                if wants_answer {
                    self.send_table(&peer, false);
                }
            }
            Note::Renew { above } => {
                self.gossip.renew_above(above);
                self.send_profile(&peer);
            }
        }
    }

    fn connect(&self, node: &NodeId) {
        if !self.roster.contains(node) {
            self.network.connect(node);
        }
    }

    /// Notes what gossip makes of `peer`, and asks it for a new generation if that is needed.
    fn check_reputation(&mut self, peer: &NodeId) {
        let rumour = self.gossip.rumour_of(&peer.address);
        let is_alive =
            rumour.as_ref().is_some_and(|it| it.about.node == *peer && it.health != Health::Down);
        self.roster.set_said_down(peer, !is_alive);
        if !is_alive {
            self.send(peer, &Note::Renew { above: rumour.map_or(0, |it| it.about.generation) });
        }
    }

    fn tick(&mut self) {
        let tick = self.roster.tick();
        tick.ping
            .iter()
            .for_each(|peer| self.network.send_datagram(peer, Datagram::Ping.to_bytes()));
        for peer in tick.remove {
            self.roster.remove(&peer);
            self.network.remove(&peer);
            self.missing.push_front((Instant::now(), peer.address));
        }
        self.ticks += 1;
        if self.ticks.is_multiple_of(EXCHANGE_TICKS) {
            self.gossip.set_size(self.roster.ids().len() + 1);
            self.roster.slandered().iter().for_each(|peer| self.check_reputation(peer));
            self.random.choice(self.roster.ids()).inspect(|peer| self.send_table(peer, true));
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
                .runner()
                .spawn(async move { meet(&network, &address, met).await });
        }
    }

    /// Carries out what gossip and the roster have asked for.
    fn settle(&mut self) {
        while let Some(output) = self.gossip.poll_output(Instant::now()) {
            match output {
                Output::Send(to, packet) => {
                    self.network.send_datagram(&to, Datagram::Gossip(&packet).to_bytes());
                }
                Output::Down(node) => self.roster.set_said_down(&node, true),
                Output::Changed(node) => self.note_rumour_of(&node),
            }
        }
        self.roster.take_changes().into_iter().for_each(|member| self.view.put(member));
    }

    /// Gossip now has `node` at its address, alive or down, and has forgotten any other run there.
    fn note_rumour_of(&mut self, node: &NodeId) {
        let is_alive =
            self.gossip.rumour_of(&node.address).is_some_and(|it| it.health != Health::Down);
        if is_alive {
            self.connect(node);
        }
        if let Some(member) = self.view.member(&node.address) {
            self.roster.set_said_down(&member.id, !is_alive || member.id != *node);
        }
    }

    fn publish_myself(&self) {
        let status = if self.profile.is_leaving { Status::Leaving } else { Status::Up };
        let (id, profile) = (self.network.id().clone(), Arc::new(self.profile.clone()));
        self.view.put(Member { id, profile, status, answers: true });
    }

    fn send_profile(&self, peer: &NodeId) {
        let (generation, profile) = (self.gossip.generation(), self.profile.clone());
        self.send(peer, &Note::Profile { generation, profile });
    }

    fn send_table(&self, peer: &NodeId, wants_answer: bool) {
        let mut rumours: Vec<_> = self.gossip.rumours().collect();
        rumours.sort_by_key(|rumour| rumour.health == Health::Down);
        rumours.truncate(MAX_TABLE);
        self.send(peer, &Note::Table { rumours, wants_answer });
    }

    fn send(&self, peer: &NodeId, note: &Note) {
        self.network.send_frame(peer, &encode(note));
    }
}

fn reporter(commands: &UnboundedSender<Command>) -> impl Fn(NodeId) + Send + Sync + use<> {
    let commands = commands.clone();
    move |node| drop(commands.send(Command::Met(node)))
}
