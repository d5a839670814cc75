//! SWIM. No other module names foca, and none of its types goes on the wire.
//!
//! A packet is a [`GossipHeader`], and then may have a big-endian `u16` and that many [`MemberUpdate`]s.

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

use super::identity::{GossipIdentity, GossipState, MemberUpdate};
use super::messages::{decode, encode};

/// With the byte of its kind, a packet fits the smallest QUIC datagram.
const MAX_PACKET: NonZeroUsize = NonZeroUsize::new(1099).unwrap();
const FANOUT: NonZeroUsize = NonZeroUsize::new(3).unwrap();
/// How long a node that is down is remembered, so that stale news does not bring it back.
const REMEMBER_DOWN: Duration = Duration::from_secs(300);

pub(super) struct Gossip {
    foca: Foca<GossipIdentity, GossipCodec, Xoshiro256PlusPlus, NoCustomBroadcast>,
    output: AccumulatingRuntime<GossipIdentity>,
    timers: BTreeMap<(Instant, u64), Timer<GossipIdentity>>,
    timers_set: u64,
    probe_period: Duration,
}

pub(super) enum GossipOutput {
    Send(NodeId, Bytes),
    /// This node has come up, or has taken the place of an earlier identity at its address.
    Changed(NodeId),
    /// This node is said to be down.
    Down(NodeId),
}

// Foca's errors are about one malformed or untimely input, and leave it in working order.
impl Gossip {
    pub(super) fn new(me: GossipIdentity, probe_period: Duration, seed: u64) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let foca = Foca::new(me, config(probe_period, 1), random, GossipCodec);
        let (output, timers, timers_set) = Default::default();
        Self { foca, output, timers, timers_set, probe_period }
    }

    pub(super) fn generation(&self) -> u64 {
        self.foca.identity().generation
    }

    pub(super) fn renew_above(&mut self, generation: u64) {
        if generation >= self.generation() {
            let generation = generation.saturating_add(1);
            let next = GossipIdentity { generation, ..self.foca.identity().clone() };
            let _ = self.foca.change_identity(next, &mut self.output);
            // That made foca go idle, until it is next given news.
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

    /// What is believed of whoever has `address`.
    pub(super) fn update_for(&self, address: &Address) -> Option<MemberUpdate> {
        self.foca
            .iter_membership_state()
            .find(|it| it.id().node.address == *address)
            .map(Into::into)
    }

    /// Gives news longer to spread, and suspects longer to answer, in a larger cluster.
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
            self.timers_set += 1;
            self.timers.insert((now + after, self.timers_set), timer);
        }
        while let Some(notification) = self.output.to_notify() {
            match notification {
                OwnedNotification::MemberUp(it) | OwnedNotification::Rename(_, it) => {
                    return Some(GossipOutput::Changed(it.node));
                }
                OwnedNotification::MemberDown(it) => return Some(GossipOutput::Down(it.node)),
                OwnedNotification::Rejoin(_) => self.learn([]),
                _ => {}
            }
        }
        self.output.to_send().map(|(to, packet)| GossipOutput::Send(to.node, packet))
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
        // Exchanging tables and contacting seeds does the work of these two.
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
        let state = match update.health {
            GossipState::Alive => State::Alive,
            GossipState::Suspect => State::Suspect,
            GossipState::Down => State::Down,
        };
        Self::new(update.about, update.refutations, state)
    }
}

impl From<&foca::Member<GossipIdentity>> for MemberUpdate {
    fn from(member: &foca::Member<GossipIdentity>) -> Self {
        let health = match member.state() {
            State::Alive => GossipState::Alive,
            State::Suspect => GossipState::Suspect,
            State::Down => GossipState::Down,
        };
        Self { about: member.id().clone(), refutations: member.incarnation(), health }
    }
}

#[derive(Serialize, Deserialize)]
struct GossipHeader {
    from: GossipIdentity,
    refutations: u16,
    to: GossipIdentity,
    #[serde(with = "SwimMessage")]
    purpose: Message<GossipIdentity>,
}

/// Foca's messages, in an order that is ours to keep.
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

struct GossipCodec;

#[derive(Debug, thiserror::Error)]
#[error("a gossip packet is malformed, or full")]
struct BadPacket;

fn put(value: &impl Serialize, mut packet: impl BufMut) -> Result<(), BadPacket> {
    let bytes = Some(encode(value)).filter(|bytes| bytes.len() <= packet.remaining_mut());
    packet.put_slice(&bytes.ok_or(BadPacket)?);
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
        put(&GossipHeader { from, refutations, to, purpose: message }, packet)
    }

    fn decode_header(
        &mut self,
        packet: impl Buf,
    ) -> Result<foca::Header<GossipIdentity>, BadPacket> {
        let GossipHeader { from, refutations, to, purpose } = get(packet)?;
        Ok(foca::Header { src: from, src_incarnation: refutations, dst: to, message: purpose })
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
