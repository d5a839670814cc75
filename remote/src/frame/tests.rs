//! Wire version 1, byte for byte, and what becomes of other bytes.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::header::KINDS;
use super::*;
use crate::address::NodeId;
use crate::fuzzing;

fn node_info() -> NodeInfo {
    let node = NodeId { address: "a:1".parse().unwrap(), incarnation: 0x0102 };
    let cluster = "airside".into();
    NodeInfo { versions: (1, 1), capabilities: 0, cluster, node, max_message: 1 << 24, serial: 3 }
}

/// Each kind, with its head in hexadecimal.
fn golden() -> [(FrameHeader, &'static str); KINDS as usize] {
    let asks = vec![AskHeader { id: 5, millis_left: 1000, undelivered: true }];
    let contents = |asks| BodyInfo { codec: 1, schema_hash: 0xaabb_ccdd, asks };
    let report = LoadReport { load: 3, received: 4, handled: 5 };
    [
        (
            FrameHeader::Hello { from: node_info().into(), intended: Some(9) },
            "00 0101 00 0761697273696465 03613a31 fb0201 fc00000001 03 0109",
        ),
        (
            FrameHeader::Welcome { from: node_info().into(), accepted: true },
            "01 0101 00 0761697273696465 03613a31 fb0201 fc00000001 03 01",
        ),
        (
            FrameHeader::Message {
                target: 0,
                body_info: contents(asks),
                headers: vec![MessageHeader { key: 0, value: vec![9] }],
            },
            "02 00 01 fcddccbbaa 01 05 fbe803 01 01 00 0109",
        ),
        (FrameHeader::Reply { ask: 5, body_info: contents(Vec::new()) }, "03 05 01 fcddccbbaa 00"),
        (FrameHeader::Part { substream: Substream::LargeReply(5) }, "04 01 05"),
        (
            FrameHeader::Failed { ask: 5, reason: 9, maybe_delivered: true, detail: "x".into() },
            "05 05 09 01 0178",
        ),
        (FrameHeader::Cancel { ask: 5 }, "06 05"),
        (FrameHeader::Credit { target: 7, bytes: 300 }, "07 07 fb2c01"),
        (FrameHeader::Watch { target: 0 }, "08 00"),
        (FrameHeader::Unwatch { target: 0 }, "09 00"),
        (FrameHeader::Stop { target: 0, kill: true }, "0a 00 01"),
        (FrameHeader::Terminated { target: 7, reason: 2, cause: "x".into() }, "0b 07 02 0178"),
        (FrameHeader::SubscribeLoad { target: 0 }, "0c 00"),
        (FrameHeader::UnsubscribeLoad { target: 0 }, "0d 00"),
        (FrameHeader::Load { target: 7, report }, "0e 07 03 04 05"),
        (FrameHeader::Membership, "0f"),
        (FrameHeader::Goodbye, "10"),
    ]
}

fn framed(header: &[u8], body: &[u8]) -> Vec<u8> {
    [&(header.len() as u32).to_le_bytes(), &(body.len() as u32).to_le_bytes(), header, body]
        .concat()
}

fn decode(bytes: &[u8]) -> Result<Vec<(FrameHeader, Vec<u8>)>, ProtocolViolation> {
    let (mut decoder, mut frames) = (FrameDecoder::default(), Vec::new());
    for byte in bytes {
        decoder.input().push(*byte);
        frames.extend(decoder.next()?.map(|frame| (frame.header, frame.body.to_vec())));
    }
    Ok(frames)
}

#[test]
fn every_kind_has_its_golden_bytes() {
    for (header, golden) in golden() {
        let bytes = framed(&hex::decode(golden.replace(' ', "")).unwrap(), b"body");
        assert_eq!(hex::encode(header.frame(b"body")), hex::encode(&bytes));
        assert_eq!(decode(&bytes), Ok(vec![(header, b"body".to_vec())]));
    }
}

#[test]
fn reasons_keep_their_numbers_and_a_new_one_is_unknown() {
    let names = (0..15).map(|code| format!("{:?}", error_of(code, false, String::new()).kind));
    let expected = "Unknown Full Stopped NoRoutees Unroutable Unreachable TooLarge Encode Decode \
                    Failed ReplyDropped Timeout SelfAsk NotFound Unknown";
    assert_eq!(Vec::from_iter(names).join(" "), expected);
}

#[test]
fn what_a_later_release_adds_is_skipped() {
    let bytes = [framed(&[KINDS, 1, 2], b"new"), framed(&[6, 5, 0xff, 0xff], b"")].concat();
    assert_eq!(decode(&bytes), Ok(vec![(FrameHeader::Cancel { ask: 5 }, Vec::new())]));
}

#[test]
fn an_absurd_length_is_refused_before_its_bytes_are_waited_for() {
    assert_eq!(decode(&[0xff; 8]), Err(ProtocolViolation::TooLong(2 * u64::from(u32::MAX))));
    let endless_text = [5, 5, 9, 1, 0xfd, 0, 0, 0, 0, 0, 0, 1, 0];
    let endless_asks = [2, 0, 0, 0, 0xfd, 0, 0, 0, 0, 0, 0, 1, 0];
    for header in [&endless_text[..], &endless_asks, &[], &[7, 7]] {
        assert_eq!(decode(&framed(header, b"")), Err(ProtocolViolation::BadHeader));
    }
}

#[test]
fn a_peer_that_ignores_its_credit_loses_its_connection() {
    let part =
        |substream| FrameHeader::Part { substream: Substream::Target(substream) }.frame(&[0; 1000]);
    let parts = |count| [vec![255], (0..count).flat_map(part).collect()].concat();
    assert!(fuzzing::frames(&parts(10_000)) && !fuzzing::frames(&parts(100_000)));
}

#[test]
fn only_a_node_of_this_cluster_and_version_is_a_peer() {
    let is_peer = |node_info| {
        let from = Box::new(node_info);
        fuzzing::handshake(
            &[vec![0], FrameHeader::Hello { from, intended: None }.frame(&[])].concat(),
        )
    };
    assert!(
        is_peer(node_info())
            && is_peer(NodeInfo { versions: (1, 9), capabilities: !0, ..node_info() })
    );
    assert!(!is_peer(NodeInfo { versions: (2, 9), ..node_info() }));
    assert!(!is_peer(NodeInfo { cluster: "other\n".into(), ..node_info() }));
    assert!(!is_peer(NodeInfo { cluster: "a".repeat(10_000), ..node_info() }));
}

/// Frames of the kinds in `kinds` with any bodies, of which some bytes are then overwritten.
fn damaged_stream(kinds: std::ops::Range<usize>) -> impl Strategy<Value = Vec<u8>> {
    let frames = vec((kinds, vec(any::<u8>(), 0..40)), 1..12);
    (any::<u8>(), frames, vec(any::<(prop::sample::Index, u8)>(), 0..4)).prop_map(
        |(size, frames, damage)| {
            let mut stream = vec![size % 16];
            frames.iter().for_each(|(kind, body)| stream.extend(golden()[*kind].0.frame(body)));
            damage.iter().for_each(|(index, byte)| *index.get_mut(&mut stream) = *byte);
            stream
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_frames_are_judged_the_same_in_whatever_pieces_they_come(mut stream in damaged_stream(2..KINDS as usize)) {
        let survives = fuzzing::frames(&stream);
        stream[0] = 255;
        prop_assert_eq!(fuzzing::frames(&stream), survives);
    }

    #[test]
    fn a_damaged_greeting_is_judged_the_same_in_whatever_pieces_it_comes(mut stream in damaged_stream(0..2)) {
        let is_peer = fuzzing::handshake(&stream);
        stream[0] = 255;
        prop_assert_eq!(fuzzing::handshake(&stream), is_peer);
    }
}
