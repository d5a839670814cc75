//! Tests of the exact bytes that membership sends, and of how it handles damaged bytes.

use std::time::Duration;

use airside_remote::NodeId;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::gossip::{Gossip, GossipOutput};
use super::identity::{GossipIdentity, MemberUpdate, SwimStatus};
use super::messages::{HostedKind, MembershipMessage, NodeMetadata, decode, encode};

fn identity(address: &str) -> GossipIdentity {
    GossipIdentity {
        node: NodeId { address: address.parse().unwrap(), incarnation: 7 },
        generation: 9,
    }
}

fn alive(address: &str) -> MemberUpdate {
    MemberUpdate { identity: identity(address), refutations: 0, state: SwimStatus::Alive }
}

/// Returns the gossip of a node that knows one other node, and the first probe that it sends.
fn first_probe() -> (Gossip, Vec<u8>) {
    let mut gossip = Gossip::new(identity("a:1"), Duration::from_secs(1), 0);
    gossip.learn([alive("b:2")]);
    let mut now = tokio::time::Instant::now();
    loop {
        match gossip.poll_output(now) {
            // Byte 13 is the variant of `SwimMessage`, and 0 is `Ping`.
            Some(GossipOutput::Send { packet, .. }) if packet[13] == 0 => {
                return (gossip, packet.into());
            }
            Some(_) => {}
            None => {
                now = gossip.next_timer().unwrap();
                gossip.handle_timer();
            }
        }
    }
}

#[test]
fn messages_have_their_golden_bytes() {
    let kinds = vec![HostedKind { name: "k".into(), message: "m".into(), deployer: 1 }];
    let metadata = NodeMetadata { roles: vec!["r".into()], kinds, is_leaving: true };
    let down = MemberUpdate { refutations: 3, state: SwimStatus::Down, ..alive("b:2") };
    for (message, golden) in [
        (
            MembershipMessage::Metadata { generation: 9, metadata },
            &b"\0\x09\x01\x01r\x01\x01k\x01m\x01\x01"[..],
        ),
        (
            MembershipMessage::Table { updates: vec![down], wants_answer: true },
            b"\x01\x01\x03b:2\x07\x09\x03\x02\x01",
        ),
        (MembershipMessage::Renew { above: 9 }, b"\x02\x09"),
    ] {
        assert_eq!(encode(&message), golden);
        assert_eq!(decode(&[golden, b"more"].concat()), Some((message, golden.len())));
    }
}

#[test]
fn a_probe_has_its_golden_bytes() {
    assert_eq!(first_probe().1, b"\x03a:1\x07\x09\0\x03b:2\x07\x09\0\x01\0\x01\x03b:2\x07\x09\0\0");
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_packet_leaves_gossip_working(
        damage: [(prop::sample::Index, u8); 2],
        cut: prop::sample::Index,
    ) {
        let mut packet = first_probe().1;
        for (index, byte) in damage {
            *index.get_mut(&mut packet) = byte;
        }
        let mut receiver = Gossip::new(identity("b:2"), Duration::from_secs(1), 0);
        receiver.handle_packet(&packet);
        receiver.handle_packet(&packet[..cut.index(packet.len())]);
        receiver.learn([alive("later:3")]);
        prop_assert!(receiver.updates().any(|update| update == alive("later:3")));
    }
}
