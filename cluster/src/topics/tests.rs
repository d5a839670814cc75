//! The bytes of the records, and the parts that need no network.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use airside_core::Config;
use airside_remote::NodeId;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Serialize;

use super::bucket::Bucket;
use super::buffer::{Buffer, BufferBudget, Reader};
use super::directory::EntryKind;
use super::gap::Gap;
use super::outbox::Outbox;
use super::wire::{
    AnnouncementHeader, PublicationHeader, RecordReader, message_prefix, parse_publication,
    parse_record, write_record,
};
use crate::settings::ClusterSettings;

fn hex_of(header: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    write_record(&mut bytes, header, b"");
    hex::encode(bytes)
}

#[test]
fn buckets_and_records_have_their_golden_bytes() {
    let buckets = || vec![Bucket(7), Bucket(300)];
    let node = NodeId { address: "a:1".parse().unwrap(), incarnation: 7 };
    let publications = [
        PublicationHeader::Message { schema_hash: [1, 2, 3, 4] },
        PublicationHeader::Topic { name: "t", message_type: "m", codec: 1 },
        PublicationHeader::Start { published: buckets() },
        PublicationHeader::Follows { version: 9 },
        PublicationHeader::Gap { gap: Gap::Overflow, buckets: buckets() },
        PublicationHeader::Gap { gap: Gap::CommitInDoubt, buckets: Vec::new() },
        PublicationHeader::End { is_complete: true },
    ];
    let announcements = [
        AnnouncementHeader::Hello { peers: vec![node], is_settled: true },
        AnnouncementHeader::Interests { version: 9, added: buckets(), removed: vec![Bucket(1)] },
        AnnouncementHeader::Ack { version: 9 },
        AnnouncementHeader::Added {
            id: 5,
            kind: EntryKind::Registration,
            key: "k",
            name: "n",
            value_type: "v",
            codec: 0,
            schema_hash: 3,
        },
        AnnouncementHeader::Removed { id: 5 },
        AnnouncementHeader::SnapshotEnd,
        AnnouncementHeader::EntryAck { id: 5 },
        AnnouncementHeader::EndAck,
    ];
    assert_eq!(
        publications.map(|header| hex_of(&header)),
        [
            "050000000001020304",
            "06000000010174016d01",
            "06000000020207fb2c01",
            "020000000309",
            "0700000004020207fb2c01",
            "03000000040500",
            "020000000501",
        ]
    );
    assert_eq!(
        announcements.map(|header| hex_of(&header)),
        [
            "08000000000103613a310701",
            "0900000001090207fb2c010101",
            "020000000209",
            "0b000000030501016b016e01760003",
            "020000000405",
            "0100000005",
            "020000000605",
            "0100000007",
        ]
    );
    assert_eq!(["room/42", "é"].map(Bucket::of), [Bucket(34562), Bucket(24856)]);
}

#[test]
fn a_cause_of_a_later_release_is_still_a_gap() {
    let (header, _) = parse_record::<PublicationHeader>(&[4, 99, 0]).unwrap();
    assert_eq!(header, PublicationHeader::Gap { gap: Gap::Unknown, buckets: Vec::new() });
}

#[tokio::test]
async fn a_start_record_that_lists_every_bucket_is_cut_into_chunks_and_read_whole() {
    let all: BTreeSet<_> = (0..=u16::MAX).map(Bucket).collect();
    let mut outbox = Outbox::new(64 << 10, &all);
    let mut reader = RecordReader::default();
    let mut records = Vec::new();
    while let Some(chunk) = outbox.poll_chunk() {
        assert!(chunk.len() <= airside_remote::MAX_CHUNK);
        reader.read(&chunk, |read| records.extend(read.iter().map(|record| record.to_vec())));
    }
    let [record] = &records[..] else { panic!("{} records", records.len()) };
    let (header, _) = parse_publication(record).unwrap();
    assert_eq!(header, PublicationHeader::Start { published: all.into_iter().collect() });
}

#[test]
fn a_record_that_is_too_long_is_skipped_and_the_next_one_is_read() {
    let mut bytes = Vec::new();
    for body in [&vec![7; 5 << 20][..], b"next"] {
        bytes.extend(message_prefix(0x0403_0201, body).iter().chain(body));
    }
    let mut expected = Vec::new();
    write_record(&mut expected, &PublicationHeader::Message { schema_hash: [1, 2, 3, 4] }, b"next");
    for chunk_size in [1000, bytes.len()] {
        let mut reader = RecordReader::default();
        let mut records = Vec::new();
        for chunk in bytes.chunks(chunk_size) {
            reader.read(chunk, |read| records.extend(read.iter().map(|record| record.to_vec())));
        }
        assert_eq!(records, [&[], &expected[4..]]);
    }
}

#[derive(Clone, Debug)]
enum BufferStep {
    Push(usize),
    PushGap,
    Read(usize),
    Replace(usize),
}

/// A reader, and what it has seen.
struct CheckedReader {
    reader: Reader<u64>,
    next: u64,
    has_gap: bool,
}

impl CheckedReader {
    /// Takes one item, if there is one, and checks that a gap precedes any skip.
    fn read(&mut self) -> bool {
        match self.reader.poll_next(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(Ok(number))) => {
                assert!(number == self.next || (number > self.next && self.has_gap));
                (self.next, self.has_gap) = (number + 1, false);
            }
            Poll::Ready(Some(Err(_))) => self.has_gap = true,
            Poll::Ready(None) | Poll::Pending => return false,
        }
        true
    }
}

fn buffer_step() -> impl Strategy<Value = BufferStep> {
    prop_oneof![
        2 => (1..6usize).prop_map(BufferStep::Push),
        1 => Just(BufferStep::PushGap),
        8 => (0..3usize).prop_map(BufferStep::Read),
        1 => (0..3usize).prop_map(BufferStep::Replace),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_bytes_are_read_as_records_without_a_panic(
        chunks in prop::collection::vec(prop::collection::vec(prop_oneof![0..8u8, any::<u8>()], 0..40), 0..8),
    ) {
        let mut reader = RecordReader::default();
        for chunk in &chunks {
            let _ = parse_record::<AnnouncementHeader>(chunk);
            prop_assert_eq!(parse_publication(chunk), parse_record(chunk));
            reader.read(chunk, |records| assert!(records.concat().len() <= chunks.concat().len()));
        }
    }

    #[test]
    fn each_reader_of_a_buffer_gets_every_message_or_a_gap_and_no_byte_stays_counted(
        steps in prop::collection::vec(buffer_step(), 0..200),
    ) {
        let config = Config::default().with("airside.cluster.topics.buffer", "8");
        let budget = Arc::new(BufferBudget::new(&ClusterSettings::read(&config).unwrap().topics));
        let buffer = Buffer::<u64>::new(budget.clone());
        let new_reader = |next| CheckedReader { reader: buffer.reader(), next, has_gap: false };
        let mut readers = [0; 3].map(new_reader);
        let mut pushed = 0;
        for step in steps {
            match step {
                BufferStep::Push(count) => {
                    drop(buffer.push((pushed..).take(count).collect(), count));
                    pushed += count as u64;
                }
                BufferStep::PushGap => drop(buffer.push_gap(Gap::Overflow)),
                BufferStep::Read(index) => _ = readers[index].read(),
                BufferStep::Replace(index) => readers[index] = new_reader(pushed),
            }
        }
        for reader in &mut readers {
            while reader.read() {}
            prop_assert!(reader.next == pushed || reader.has_gap);
        }
        prop_assert_eq!(budget.total_bytes.load(Relaxed), 0);
    }
}
