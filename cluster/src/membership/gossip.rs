//! The SWIM gossip protocol, as implemented by foca.
//!
//! No other module names foca, and the wire format does not depend on how foca's types serialize.
//! A packet starts with a [`GossipHeader`]. A big-endian `u16` and that many [`MemberUpdate`]s may
//! follow.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroUsize};
use std::time::Duration;

use airside_remote::{Address, NodeId};
use bytes::{Buf, BufMut, Bytes};
use foca::{
    AccumulatingRuntime, Foca, Message, NoCustomBroadcast, OwnedNotification, State, Timer,
};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tracing::debug;

use super::identity::{GossipIdentity, MemberUpdate, SwimStatus};
use super::messages::{decode, encode};

/// A packet of this size, plus the byte for the kind of datagram, fits the smallest QUIC datagram.
const MAX_PACKET: NonZeroUsize = NonZeroUsize::new(1099).unwrap();
const FANOUT: NonZeroUsize = NonZeroUsize::new(3).unwrap();
/// How long a node that is down is remembered, so that stale news does not bring it back.
const REMEMBER_DOWN: Duration = Duration::from_secs(300);

/// The SWIM state machine. It does no I/O: the caller polls it for packets to send.
pub(super) struct Gossip {
    foca: Foca<GossipIdentity, GossipCodec, Xoshiro256PlusPlus, NoCustomBroadcast>,
    output: AccumulatingRuntime<GossipIdentity>,
    /// The key is the due time and a sequence number, which keeps equal due times apart.
    timers: BTreeMap<(Instant, u64), Timer<GossipIdentity>>,
    last_timer_number: u64,
    probe_period: Duration,
}

/// Something that gossip asks its caller to do or to know.
pub(super) enum GossipOutput {
    Send {
        to: NodeId,
        packet: Bytes,
    },
    /// The given node has come up, or has replaced an earlier identity at its address.
    Changed(NodeId),
    /// Gossip says that the given node is down.
    Down(NodeId),
}

// Foca's errors are ignored. Each concerns one malformed or untimely input, and foca keeps working.
impl Gossip {
    pub(super) fn new(me: GossipIdentity, probe_period: Duration, seed: u64) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let foca = Foca::new(me, config(probe_period, 1), random, GossipCodec);
        Self {
            foca,
            output: AccumulatingRuntime::default(),
            timers: BTreeMap::new(),
            last_timer_number: 0,
            probe_period,
        }
    }

    pub(super) fn generation(&self) -> u64 {
        self.foca.identity().generation
    }

    /// Raises this node's generation above `generation`, unless it is already higher.
    pub(super) fn renew_above(&mut self, generation: u64) {
        if generation >= self.generation() {
            let generation = generation.saturating_add(1);
            let next = GossipIdentity { generation, ..self.foca.identity().clone() };
            let _ = self.foca.change_identity(next, &mut self.output);
            debug!(generation, "this node takes a new generation, because a peer asked for one");
            // A change of identity makes foca idle until it gets updates. An empty list is enough.
            self.learn([]);
        }
    }

    pub(super) fn handle_packet(&mut self, packet: &[u8]) {
        let _ = self.foca.handle_data(packet, &mut self.output);
    }

    pub(super) fn learn(&mut self, updates: impl IntoIterator<Item = MemberUpdate>) {
        let _ = self.foca.apply_many(updates.into_iter().map(Into::into), true, &mut self.output);
    }

    pub(super) fn updates(&self) -> impl Iterator<Item = MemberUpdate> {
        self.foca.iter_membership_state().map(Into::into)
    }

    /// Returns what gossip believes about the node at `address`, whichever incarnation that is.
    pub(super) fn update_for(&self, address: &Address) -> Option<MemberUpdate> {
        self.foca
            .iter_membership_state()
            .find(|member| member.id().node.address == *address)
            .map(Into::into)
    }

    /// Adapts to the size of the cluster. In a larger cluster, news gets longer to spread and a
    /// suspect gets longer to answer.
    pub(super) fn set_size(&mut self, members: usize) {
        let _ = self.foca.set_config(config(self.probe_period, members));
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    pub(super) fn handle_timer(&mut self) {
        if let Some((_, timer)) = self.timers.pop_first() {
            let _ = self.foca.handle_timer(timer, &mut self.output);
        }
    }

    pub(super) fn poll_output(&mut self, now: Instant) -> Option<GossipOutput> {
        while let Some((after, timer)) = self.output.to_schedule() {
            self.last_timer_number += 1;
            self.timers.insert((now + after, self.last_timer_number), timer);
        }
        while let Some(notification) = self.output.to_notify() {
            match notification {
                OwnedNotification::MemberUp(identity) | OwnedNotification::Rename(_, identity) => {
                    let GossipIdentity { node, generation } = identity;
                    debug!(node = %node.address, generation, "gossip reports a new generation");
                    return Some(GossipOutput::Changed(node));
                }
                OwnedNotification::MemberDown(identity) => {
                    return Some(GossipOutput::Down(identity.node));
                }
                OwnedNotification::Rejoin(GossipIdentity { generation, .. }) => {
                    debug!(generation, "this node was declared down, and takes a new generation");
                    // As in `renew_above`, foca is idle after its identity has changed.
                    self.learn([]);
                }
                _ => {}
            }
        }
        self.output.to_send().map(|(to, packet)| GossipOutput::Send { to: to.node, packet })
    }
}

fn config(probe_period: Duration, members: usize) -> foca::Config {
    let scale = (members as f64).log10().max(1.0);
    let frequency = probe_period * 2 / 5;
    foca::Config {
        probe_period,
        probe_rtt: frequency,
        num_indirect_probes: FANOUT,
        max_transmissions: NonZeroU8::new((4.0 * scale) as u8).unwrap_or(NonZeroU8::MIN),
        suspect_to_down_after: (4 * probe_period).mul_f64(scale),
        remove_down_after: Some(REMEMBER_DOWN),
        max_packet_size: MAX_PACKET,
        notify_down_members: true,
        // These two are not needed, because nodes exchange member tables and poll their seeds.
        periodic_announce: None,
        periodic_announce_to_down_members: None,
        periodic_gossip: Some(foca::PeriodicParams { frequency, num_members: FANOUT }),
    }
}

impl foca::Identity for GossipIdentity {
    type Addr = Address;

    fn renew(&self) -> Option<Self> {
        Some(Self { generation: self.generation.checked_add(1)?, ..self.clone() })
    }

    fn addr(&self) -> Address {
        self.node.address.clone()
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        (self.generation, self.node.incarnation) > (other.generation, other.node.incarnation)
    }
}

impl From<MemberUpdate> for foca::Member<GossipIdentity> {
    fn from(update: MemberUpdate) -> Self {
        let state = match update.state {
            SwimStatus::Alive => State::Alive,
            SwimStatus::Suspect => State::Suspect,
            SwimStatus::Down => State::Down,
        };
        Self::new(update.identity, update.refutations, state)
    }
}

impl From<&foca::Member<GossipIdentity>> for MemberUpdate {
    fn from(member: &foca::Member<GossipIdentity>) -> Self {
        let state = match member.state() {
            State::Alive => SwimStatus::Alive,
            State::Suspect => SwimStatus::Suspect,
            State::Down => SwimStatus::Down,
        };
        Self { identity: member.id().clone(), refutations: member.incarnation(), state }
    }
}

/// The wire form of `foca::Header`.
#[derive(Serialize, Deserialize)]
struct GossipHeader {
    from: GossipIdentity,
    refutations: u16,
    to: GossipIdentity,
    #[serde(with = "SwimMessage")]
    message: Message<GossipIdentity>,
}

/// The wire form of `foca::Message`. It fixes the order of the variants, whatever foca does.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Message<GossipIdentity>")]
enum SwimMessage {
    Ping(u8),
    Ack(u8),
    PingReq { target: GossipIdentity, probe_number: u8 },
    IndirectPing { origin: GossipIdentity, probe_number: u8 },
    IndirectAck { target: GossipIdentity, probe_number: u8 },
    ForwardedAck { origin: GossipIdentity, probe_number: u8 },
    Announce,
    Feed,
    Gossip,
    Broadcast,
    TurnUndead,
}

/// Encodes and decodes the parts of a packet for foca.
struct GossipCodec;

#[derive(Debug, thiserror::Error)]
#[error("a gossip packet is malformed, or full")]
struct BadPacket;

fn put(value: &impl Serialize, mut packet: impl BufMut) -> Result<(), BadPacket> {
    let bytes = encode(value);
    if bytes.len() > packet.remaining_mut() {
        return Err(BadPacket);
    }
    packet.put_slice(&bytes);
    Ok(())
}

fn get<T: DeserializeOwned>(mut packet: impl Buf) -> Result<T, BadPacket> {
    let (value, used) = decode(packet.chunk()).ok_or(BadPacket)?;
    packet.advance(used);
    Ok(value)
}

impl foca::Codec<GossipIdentity> for GossipCodec {
    type Error = BadPacket;

    fn encode_header(
        &mut self,
        header: &foca::Header<GossipIdentity>,
        packet: impl BufMut,
    ) -> Result<(), BadPacket> {
        let foca::Header { src: from, src_incarnation: refutations, dst: to, message } =
            header.clone();
        put(&GossipHeader { from, refutations, to, message }, packet)
    }

    fn decode_header(
        &mut self,
        packet: impl Buf,
    ) -> Result<foca::Header<GossipIdentity>, BadPacket> {
        let GossipHeader { from, refutations, to, message } = get(packet)?;
        Ok(foca::Header { src: from, src_incarnation: refutations, dst: to, message })
    }

    fn encode_member(
        &mut self,
        member: &foca::Member<GossipIdentity>,
        packet: impl BufMut,
    ) -> Result<(), BadPacket> {
        put(&MemberUpdate::from(member), packet)
    }

    fn decode_member(
        &mut self,
        packet: impl Buf,
    ) -> Result<foca::Member<GossipIdentity>, BadPacket> {
        get::<MemberUpdate>(packet).map(Into::into)
    }
}
