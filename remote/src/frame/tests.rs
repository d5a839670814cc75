//! Tests the exact bytes of wire version 1, and how unknown or damaged input is handled.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::header::KIND_COUNT;
use super::*;
use crate::address::NodeId;
use crate::fuzzing;

fn node_info() -> NodeInfo {
    let node = NodeId { address: "a:1".parse().unwrap(), incarnation: 0x0102 };
    let cluster = "airside".into();
    NodeInfo { versions: (1, 1), capabilities: 0, cluster, node, max_message: 1 << 24, serial: 3 }
}

/// Returns one header of each kind, with its encoding in hexadecimal.
fn golden() -> [(FrameHeader, &'static str); KIND_COUNT as usize] {
    let asks = vec![AskHeader { id: 5, millis_left: 1000, undelivered: true }];
    let body_info = |asks| BodyInfo { codec: 1, schema_hash: 0xaabb_ccdd, asks };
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
                body_info: body_info(asks),
                headers: vec![MessageHeader { key: 0, value: vec![9] }],
            },
            "02 00 01 fcddccbbaa 01 05 fbe803 01 01 00 0109",
        ),
        (FrameHeader::Reply { ask: 5, body_info: body_info(Vec::new()) }, "03 05 01 fcddccbbaa 00"),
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
        (FrameHeader::HeldCredit { targets: vec![(7, 300)] }, "11 01 07 fb2c01"),
        (FrameHeader::GracefulStop { target: 7, millis: 1000 }, "12 07 fbe803"),
        (FrameHeader::Chunk { channel: 1 }, "13 01"),
    ]
}

fn framed(header: &[u8], body: &[u8]) -> Vec<u8> {
    [&(header.len() as u32).to_le_bytes(), &(body.len() as u32).to_le_bytes(), header, body]
        .concat()
}

fn decode(bytes: &[u8]) -> Result<Vec<(FrameHeader, Vec<u8>)>, ProtocolViolation> {
    let mut decoder = FrameDecoder::default();
    let mut frames = Vec::new();
    for byte in bytes {
        decoder.input().push(*byte);
        if let Some(frame) = decoder.next()? {
            frames.push((frame.header, frame.body.to_vec()));
        }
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
fn error_kinds_keep_their_codes_and_a_new_code_is_unknown() {
    let names = (0..18).map(|code| format!("{:?}", error_of(code, false, String::new()).kind));
    let expected = "Unknown Full Stopped NoRoutees Unroutable Unreachable TooLarge Encode Decode \
                    Failed ReplyDropped Timeout SelfAsk NotFound AlreadyApplied KeyReused Storage \
                    Unknown";
    assert_eq!(names.collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn unknown_frame_kinds_and_extra_header_bytes_are_skipped() {
    let bytes = [framed(&[KIND_COUNT, 1, 2], b"new"), framed(&[6, 5, 0xff, 0xff], b"")].concat();
    assert_eq!(decode(&bytes), Ok(vec![(FrameHeader::Cancel { ask: 5 }, Vec::new())]));
}

#[test]
fn a_huge_length_is_rejected_without_waiting_for_its_bytes() {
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
        |target| FrameHeader::Part { substream: Substream::Target(target) }.frame(&[0; 1000]);
    let parts = |count| [vec![255], (0..count).flat_map(part).collect()].concat();
    assert!(fuzzing::frames(&parts(10_000)));
    assert!(!fuzzing::frames(&parts(120_000)));
}

#[test]
fn a_peer_that_never_reads_the_answers_to_its_frames_loses_its_connection() {
    // Each of these frames is answered by a `Terminated` or `Failed` frame that stays queued.
    let target = u64::MAX;
    let ask = |id| AskHeader { id: u64::MAX - id, millis_left: 1000, undelivered: true };
    let body_info = BodyInfo { codec: 0, schema_hash: 0, asks: (0..100).map(ask).collect() };
    let asks = FrameHeader::Message { target, body_info, headers: Vec::new() };
    for (header, answers) in [(FrameHeader::Watch { target }, 1), (asks, 100)] {
        let stream = |count: usize| [vec![255], header.frame(&[]).repeat(count / answers)].concat();
        assert!(fuzzing::frames(&stream(100_000)));
        assert!(!fuzzing::frames(&stream(2_000_000)));
    }
}

#[test]
fn only_a_node_of_this_cluster_and_version_is_a_peer() {
    let is_peer = |node_info| {
        let from = Box::new(node_info);
        fuzzing::handshake(
            &[vec![0], FrameHeader::Hello { from, intended: None }.frame(&[])].concat(),
        )
    };
    assert!(is_peer(node_info()));
    assert!(is_peer(NodeInfo { versions: (1, 9), capabilities: !0, ..node_info() }));
    assert!(!is_peer(NodeInfo { versions: (2, 9), ..node_info() }));
    assert!(!is_peer(NodeInfo { cluster: "other\n".into(), ..node_info() }));
    assert!(!is_peer(NodeInfo { cluster: "a".repeat(10_000), ..node_info() }));
}

/// Generates frames of the given `kinds` with random bodies, and then overwrites some bytes.
fn damaged_stream(kinds: std::ops::Range<usize>) -> impl Strategy<Value = Vec<u8>> {
    let frames = vec((kinds, vec(any::<u8>(), 0..40)), 1..12);
    (any::<u8>(), frames, vec(any::<(prop::sample::Index, u8)>(), 0..4)).prop_map(
        |(size, frames, damage)| {
            let mut stream = vec![size % 16];
            for (kind, body) in frames {
                stream.extend(golden()[kind].0.frame(&body));
            }
            for (index, byte) in damage {
                *index.get_mut(&mut stream) = byte;
            }
            stream
        },
    )
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn chunk_size_does_not_change_the_result_of_damaged_frames(
        mut stream in damaged_stream(2..KIND_COUNT as usize)
    ) {
        let survives = fuzzing::frames(&stream);
        stream[0] = 255;
        prop_assert_eq!(fuzzing::frames(&stream), survives);
    }

    #[test]
    fn chunk_size_does_not_change_the_result_of_a_damaged_handshake(
        mut stream in damaged_stream(0..2)
    ) {
        let is_peer = fuzzing::handshake(&stream);
        stream[0] = 255;
        prop_assert_eq!(fuzzing::handshake(&stream), is_peer);
    }
}
