//! The records that nodes exchange on the two channels of a connection.
//!
//! ```text
//! | length: u32 LE | header (bincode) | body |
//! ```
//!
//! The length counts the header and the body. The order of the variants and of their fields is wire
//! format.

use airside_remote::{MAX_CHUNK, NodeId};
use serde::{Deserialize, Serialize};

use super::bucket::Bucket;
use super::directory::EntryKind;
use super::gap::Gap;
use super::limits::MAX_MESSAGE;

const LENGTH_SIZE: usize = size_of::<u32>();
/// The size of the header of a `Message` record: the number of the variant, and the schema hash.
const MESSAGE_HEADER: usize = 5;
/// A longer record is skipped.
const MAX_RECORD: usize = MAX_MESSAGE + 1024;

/// The header of a record on the channel of publications.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum PublicationHeader<'a> {
    /// The body is a message of the topic that was named last.
    Message { schema_hash: [u8; 4] },
    /// Names the topic of the messages that follow.
    Topic { name: &'a str, message_type: &'a str, codec: u8 },
    /// The first record. It lists the buckets to which the sender has published before this
    /// connection, and whose subscribers may therefore have missed messages.
    Start { published: Vec<Bucket> },
    /// From here on, the sender follows this version of the receiver's interests.
    Follows { version: u64 },
    /// The subscribers of these buckets may have missed messages at this point.
    Gap { gap: Gap, buckets: Vec<Bucket> },
    /// The last record. The sender is leaving. If `is_complete`, it has sent everything that it
    /// has published.
    End { is_complete: bool },
    /// The body is the encoded `TraceParent` of the next message.
    Trace,
}

/// The header of a record on the channel of announcements.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum AnnouncementHeader<'a> {
    /// The first record. It lists the nodes that answer the sender, and says whether the sender has
    /// heard from all of its own peers since it started.
    Hello { peers: Vec<NodeId>, is_settled: bool },
    /// The changes to the buckets in which the sender has subscribers. The first such record of a
    /// connection adds all of them.
    Interests { version: u64, added: Vec<Bucket>, removed: Vec<Bucket> },
    /// The sender follows this version of the receiver's interests.
    Ack { version: u64 },
    /// The sender has this directory entry. The body is the entry's value.
    Added {
        id: u64,
        kind: EntryKind,
        key: &'a str,
        name: &'a str,
        value_type: &'a str,
        codec: u8,
        schema_hash: u32,
    },
    /// The sender no longer has this directory entry.
    Removed { id: u64 },
    /// The sender has listed all the entries that it had when the connection began.
    SnapshotEnd,
    /// The sender has the receiver's directory entries up to this one.
    EntryAck { id: u64 },
    /// The sender has read the receiver's `End` record.
    EndAck,
}

/// A record that is too long, or whose header this release cannot decode.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct UnreadableRecord;

/// Appends a record to `output`.
pub(super) fn write_record(output: &mut Vec<u8>, header: &impl Serialize, body: &[u8]) {
    let start = output.len();
    output.extend_from_slice(&[0; LENGTH_SIZE]);
    bincode::serde::encode_into_std_write(header, output, bincode::config::standard())
        .expect("a header can be written to memory");
    output.extend_from_slice(body);
    let length = (output.len() - start - LENGTH_SIZE) as u32;
    output[start..start + LENGTH_SIZE].copy_from_slice(&length.to_le_bytes());
}

/// Splits a record from a [`RecordReader`] into its header and its body.
pub(super) fn parse_record<'a, H: Deserialize<'a>>(
    record: &'a [u8],
) -> Result<(H, &'a [u8]), UnreadableRecord> {
    // Without a limit, a length in the header could make the decoder allocate any amount.
    let config = bincode::config::standard().with_limit::<MAX_RECORD>();
    match bincode::serde::borrow_decode_from_slice(record, config) {
        Ok((header, used)) => Ok((header, &record[used..])),
        Err(_) => Err(UnreadableRecord),
    }
}

/// Returns what precedes `body` in a `Message` record. Nearly every record is one, so this and
/// [`parse_publication`] do by hand what bincode would do.
pub(super) fn message_prefix(schema_hash: u32, body: &[u8]) -> [u8; LENGTH_SIZE + MESSAGE_HEADER] {
    let length = (MESSAGE_HEADER + body.len()) as u32;
    // The byte after the length stays 0, which is the number of the variant `Message`.
    let mut prefix = [0; LENGTH_SIZE + MESSAGE_HEADER];
    prefix[..LENGTH_SIZE].copy_from_slice(&length.to_le_bytes());
    prefix[LENGTH_SIZE + 1..].copy_from_slice(&schema_hash.to_le_bytes());
    prefix
}

/// Does the same as [`parse_record`], for a record of the channel of publications.
#[inline]
pub(super) fn parse_publication(
    record: &[u8],
) -> Result<(PublicationHeader<'_>, &[u8]), UnreadableRecord> {
    match record.split_first_chunk::<MESSAGE_HEADER>() {
        Some(([0, schema_hash @ ..], body)) => {
            Ok((PublicationHeader::Message { schema_hash: *schema_hash }, body))
        }
        _ => parse_record(record),
    }
}

/// Collects the bytes of a channel, and cuts them into records.
#[derive(Default)]
pub(super) struct RecordReader {
    /// The beginning of a record that is not complete yet.
    buffer: Vec<u8>,
    /// How many more bytes belong to a record that is too long.
    to_skip: usize,
}

impl RecordReader {
    /// Calls `handle` with the records that `bytes` complete, each without its length. A record that
    /// is too long is passed as an empty one, which does not parse.
    pub(super) fn read(&mut self, bytes: &[u8], handle: impl FnOnce(&[&[u8]])) {
        let skipped = self.to_skip.min(bytes.len());
        self.to_skip -= skipped;
        self.buffer.extend_from_slice(&bytes[skipped..]);
        let mut records: Vec<&[u8]> = Vec::new();
        let mut unread = &self.buffer[..];
        while let Some((length, rest)) = unread.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > MAX_RECORD {
                records.push(&[]);
                self.to_skip = length.saturating_sub(rest.len());
                unread = rest.get(length..).unwrap_or_default();
            } else if let Some((record, after)) = rest.split_at_checked(length) {
                records.push(record);
                unread = after;
            } else {
                break;
            }
        }
        handle(&records);
        let used = self.buffer.len() - unread.len();
        if used > 0 {
            self.buffer.drain(..used);
            // This frees the memory of a large record.
            self.buffer.shrink_to(4 * MAX_CHUNK);
        }
    }
}

/// Checks that `bytes` give the same records in chunks as they give at once, and parses each.
#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz_records(bytes: &[u8], chunk_size: usize) {
    let [in_chunks, at_once] = [chunk_size, usize::MAX].map(|size| {
        let (mut reader, mut all) = (RecordReader::default(), Vec::new());
        for chunk in bytes.chunks(size) {
            reader.read(chunk, |records| all.extend(records.iter().map(|record| record.to_vec())));
        }
        all
    });
    assert_eq!(in_chunks, at_once);
    for record in at_once.iter().map(Vec::as_slice).chain([bytes]) {
        assert_eq!(parse_publication(record), parse_record(record));
        let _ = parse_record::<AnnouncementHeader<'_>>(record);
    }
}
