//! Telling one peer this node's interests and entries, and acknowledging the peer's.
//!
//! Nothing is queued for a slow peer. Each time there is credit, the announcer reads what has
//! changed since its last chunk.

use std::sync::Arc;

use airside_core::internal::util::Lock;
use airside_remote::{Channel, ChannelSender, MAX_CHUNK, NodeId, codec_code};
use tokio::sync::Notify;

use super::own_entries::EntryAnnouncement;
use super::pubsub::{ConnectionId, PubSub};
use super::subscriptions::InterestChanges;
use super::wire::{AnnouncementHeader, write_record};

/// Writes the channel of announcements of one connection.
pub(super) struct Announcer {
    id: ConnectionId,
    wake: Arc<Notify>,
    unsent: Lock<UnsentRecords>,
}

#[derive(Default)]
struct UnsentRecords {
    hello: Option<AnnouncementHeader<'static>>,
    version_ack: Option<u64>,
    entry_ack: Option<u64>,
    end_ack: bool,
}

impl Announcer {
    /// Starts to collect changes for a new connection. Also returns the current version of this
    /// node's interests.
    pub(super) fn open(pubsub: &PubSub, id: ConnectionId, peer: &NodeId) -> (Arc<Self>, u64) {
        let wake = Arc::new(Notify::new());
        let version = pubsub.subscriptions.lock().open(id, wake.clone());
        pubsub.directory.lock().own.open(id, wake.clone());
        let (mut peers, is_settled) =
            pubsub.peers.read(|it| (it.answering_nodes(), it.is_settled()));
        peers.retain(|other| other.address != peer.address);
        let hello = Some(AnnouncementHeader::Hello { peers, is_settled });
        let unsent = Lock::new(UnsentRecords { hello, ..UnsentRecords::default() });
        (Arc::new(Self { id, wake, unsent }), version)
    }

    pub(super) fn close(&self, pubsub: &PubSub) {
        pubsub.subscriptions.lock().close(self.id);
        pubsub.directory.lock().own.close(self.id);
    }

    pub(super) fn ack_version(&self, version: u64) {
        self.unsent.lock().version_ack = Some(version);
        self.wake.notify_one();
    }

    pub(super) fn ack_entry(&self, id: u64) {
        self.unsent.lock().entry_ack = Some(id);
        self.wake.notify_one();
    }

    pub(super) fn ack_end(&self) {
        self.unsent.lock().end_ack = true;
        self.wake.notify_one();
    }

    /// Sends announcements until the connection ends.
    pub(super) async fn run(&self, pubsub: &PubSub, sender: &ChannelSender) {
        loop {
            let records = self.next_records(pubsub);
            if records.is_empty() {
                self.wake.notified().await;
            }
            for chunk in records.chunks(MAX_CHUNK) {
                if sender.send(Channel::Announcements, chunk).await.is_err() {
                    return;
                }
            }
        }
    }

    /// Returns the unsent acknowledgements and interests, and about one chunk of entries.
    fn next_records(&self, pubsub: &PubSub) -> Vec<u8> {
        let mut output = Vec::new();
        let UnsentRecords { hello, version_ack, entry_ack, end_ack } =
            std::mem::take(&mut *self.unsent.lock());
        let version_ack = version_ack.map(|version| AnnouncementHeader::Ack { version });
        let entry_ack = entry_ack.map(|id| AnnouncementHeader::EntryAck { id });
        let end_ack = end_ack.then_some(AnnouncementHeader::EndAck);
        let interests = pubsub.subscriptions.lock().poll_changes(self.id);
        let interests = interests.map(|InterestChanges { version, added, removed }| {
            AnnouncementHeader::Interests { version, added, removed }
        });
        for header in [hello, version_ack, entry_ack, end_ack, interests].into_iter().flatten() {
            write_record(&mut output, &header, &[]);
        }
        let mut directory = pubsub.directory.lock();
        let limit = output.len() + MAX_CHUNK;
        while output.len() < limit
            && let Some(announcement) = directory.own.poll_announcement(self.id)
        {
            write_entry(&mut output, announcement);
        }
        output
    }
}

fn write_entry(output: &mut Vec<u8>, announcement: EntryAnnouncement) {
    match announcement {
        EntryAnnouncement::Added(entry) => {
            let header = AnnouncementHeader::Added {
                id: entry.id.serial,
                kind: entry.key.kind,
                key: &entry.key.name,
                name: &entry.name,
                value_type: &entry.value_type,
                codec: codec_code(entry.value.codec),
                schema_hash: entry.value.schema_hash,
            };
            write_record(output, &header, &entry.value.body);
        }
        EntryAnnouncement::Removed(id) => {
            write_record(output, &AnnouncementHeader::Removed { id }, &[]);
        }
        EntryAnnouncement::SnapshotEnd => {
            write_record(output, &AnnouncementHeader::SnapshotEnd, &[]);
        }
    }
}
