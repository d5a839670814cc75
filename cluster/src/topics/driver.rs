//! The task on the network thread that follows the connections, and applies the peers'
//! announcements.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_remote::{Channel, ChannelEvent, ChannelSender, NodeId, codec_of};
use futures_util::future::{AbortHandle, abortable, join};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};
use tracing::debug;

use super::announcer::Announcer;
use super::delivery::{DeliveryEvent, DeliveryTask};
use super::directory::{DirectoryKey, Entry, EntryId};
use super::encoded::EncodedValue;
use super::peers::DirectoryAction;
use super::pubsub::{ConnectionId, PubSub};
use super::wire::{AnnouncementHeader, RecordReader, UnreadableRecord, parse_record};
use crate::membership::MemberSnapshot;

/// The task's state. Dropping it, which also happens when the network thread ends, stops the
/// node's topics.
pub(super) struct Driver {
    pubsub: Arc<PubSub>,
    delivery: UnboundedSender<DeliveryEvent>,
    connections: BTreeMap<NodeId, Connection>,
    connections_opened: u64,
    members_version: u64,
    /// Whether an event has come that can change what the directory shows.
    needs_poll: bool,
    next_deadline: Option<Instant>,
    /// These are carried out before the next event is taken.
    actions: Vec<DirectoryAction>,
}

struct Connection {
    id: ConnectionId,
    peer: Arc<NodeId>,
    sender: ChannelSender,
    announcer: Arc<Announcer>,
    announcements: RecordReader,
    /// Ends the task that writes to both channels.
    writer: AbortHandle,
}

impl Driver {
    pub(super) fn start(pubsub: Arc<PubSub>, events: UnboundedReceiver<ChannelEvent>) {
        let task_spawner = pubsub.cluster.network.platform().task_spawner();
        let driver = Self {
            delivery: DeliveryTask::start(pubsub.clone()),
            pubsub,
            connections: BTreeMap::new(),
            connections_opened: 0,
            members_version: 0,
            needs_poll: true,
            next_deadline: None,
            actions: Vec::new(),
        };
        task_spawner.spawn(driver.run(events));
    }

    async fn run(mut self, mut events: UnboundedReceiver<ChannelEvent>) {
        let cluster = self.pubsub.cluster.clone();
        let mut closed = std::pin::pin!(cluster.network.closed());
        loop {
            if std::mem::take(&mut self.needs_poll) {
                self.poll_peers();
            }
            for action in std::mem::take(&mut self.actions) {
                self.apply(action).await;
            }
            let deadline = self.next_deadline.unwrap_or_else(Instant::now);
            tokio::select! {
                biased;
                () = &mut closed => return,
                members = cluster.view.next_snapshot(self.members_version) => {
                    self.handle_members(members);
                }
                () = sleep_until(deadline), if self.next_deadline.is_some() => {
                    self.needs_poll = true;
                }
                Some(event) = events.recv() => self.handle_event(event),
            }
        }
    }

    fn handle_event(&mut self, event: ChannelEvent) {
        match event {
            ChannelEvent::Opened(sender) => self.open(sender),
            ChannelEvent::Received(sender, channel, chunk) => {
                let current = self.connections.get(sender.peer());
                let Some(connection) = current.filter(|it| it.sender == sender) else { return };
                match channel {
                    Channel::Publications => {
                        let _ = self.delivery.send(DeliveryEvent::Received(connection.id, chunk));
                    }
                    Channel::Announcements => {
                        self.handle_announcements(sender.peer(), &chunk.bytes)
                    }
                }
            }
            ChannelEvent::Closed { connection: sender, has_left } => {
                let peer = sender.peer();
                if self.connections.get(peer).is_some_and(|current| current.sender == sender) {
                    self.close(peer);
                    if has_left {
                        self.forget(peer);
                    }
                }
            }
        }
    }

    fn open(&mut self, sender: ChannelSender) {
        let peer = sender.peer().clone();
        self.close(&peer);
        for predecessor in self.pubsub.peers.read(|peers| peers.predecessors(&peer)) {
            self.close(&predecessor);
            self.forget(&predecessor);
        }
        debug!(node = %peer.address, "the channels of topics are open");
        self.connections_opened += 1;
        self.needs_poll = true;
        let id = ConnectionId(self.connections_opened);
        let pubsub = self.pubsub.clone();
        // The peer is listed first, so that whoever subscribes after `version` waits for it.
        pubsub.peers.update(|peers| peers.handle_opened(&peer));
        let (announcer, version) = Announcer::open(&pubsub, id, &peer);
        pubsub.directory.lock().begin_snapshot(&peer);
        let _ = self.delivery.send(DeliveryEvent::Opened {
            id,
            peer: peer.clone(),
            version,
            announcer: announcer.clone(),
        });

        let wake = pubsub.outboxes.open(id);
        let (writing, writer) = abortable({
            let (announcer, sender) = (announcer.clone(), sender.clone());
            async move {
                let publications = pubsub.outboxes.run_sender(id, &sender, &wake);
                join(announcer.run(&pubsub, &sender), publications).await;
            }
        });
        self.pubsub.cluster.network.platform().task_spawner().spawn(async move {
            let _ = writing.await;
        });
        let connection = Connection {
            id,
            peer: Arc::new(peer.clone()),
            sender,
            announcer,
            announcements: RecordReader::default(),
            writer,
        };
        self.connections.insert(peer, connection);
    }

    fn close(&mut self, peer: &NodeId) {
        let Some(connection) = self.connections.remove(peer) else { return };
        debug!(node = %peer.address, "the channels of topics are closed");
        self.needs_poll = true;
        connection.writer.abort();
        connection.announcer.close(&self.pubsub);
        self.pubsub.outboxes.close(connection.id);
        // `Peers` changes before the gap is given. A subscriber that begins between the two then
        // either finds the peer unreachable, or gets the gap.
        self.pubsub.peers.update(|peers| peers.handle_closed(peer));
        let _ = self.delivery.send(DeliveryEvent::Closed(connection.id));
    }

    /// Drops a peer that will never come back, and its entries.
    fn forget(&mut self, peer: &NodeId) {
        self.pubsub.peers.update(|peers| peers.remove(peer));
        self.actions.push(DirectoryAction::Forget(peer.clone()));
    }

    fn handle_members(&mut self, snapshot: MemberSnapshot) {
        self.members_version = snapshot.version;
        self.needs_poll = true;
        let others = snapshot.members.into_iter().filter(|it| !self.pubsub.cluster.is_me(it));
        let members: BTreeMap<NodeId, bool> = others.map(|it| (it.id, it.is_answering)).collect();
        let now = Instant::now();
        let changed = self.pubsub.peers.update(|peers| peers.handle_members(&members, now));
        for peer in changed {
            let Some(connection) = self.connections.get(&peer) else { continue };
            let event = match members.get(&peer) {
                Some(true) => DeliveryEvent::Answering(connection.id),
                _ => DeliveryEvent::Silent(connection.id),
            };
            let _ = self.delivery.send(event);
        }
    }

    fn handle_announcements(&mut self, peer: &NodeId, bytes: &[u8]) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        let mut reader = std::mem::take(&mut connection.announcements);
        reader.read(bytes, |records| {
            for record in records {
                if self.handle_announcement(peer, record).is_err() {
                    let warning = format!("skipped an unreadable announcement of {}", peer.address);
                    self.pubsub.cluster.network.warn_throttled(warning);
                }
            }
        });
        if let Some(connection) = self.connections.get_mut(peer) {
            connection.announcements = reader;
        }
    }

    fn handle_announcement(
        &mut self,
        peer: &NodeId,
        record: &[u8],
    ) -> Result<(), UnreadableRecord> {
        let connection = &self.connections[peer];
        let pubsub = &self.pubsub;
        let (header, body) = parse_record(record)?;
        match header {
            AnnouncementHeader::Hello { peers: named, is_settled } => {
                pubsub.peers.update(|peers| peers.handle_hello(named, is_settled));
            }
            AnnouncementHeader::Interests { version, added, removed } => {
                pubsub.outboxes.change_interests(connection.id, version, &added, &removed);
                connection.announcer.ack_version(version);
            }
            AnnouncementHeader::Ack { version } => {
                let late = pubsub.peers.update(|peers| peers.handle_ack(peer, version));
                if !late.is_empty() {
                    let _ = self.delivery.send(DeliveryEvent::LateAck(late));
                }
            }
            AnnouncementHeader::Added { id, kind, key, name, value_type, codec, schema_hash } => {
                let codec = codec_of(codec).map_err(|_| UnreadableRecord)?;
                let entry = Entry::new(
                    EntryId { node: connection.peer.clone(), serial: id },
                    DirectoryKey { kind, name: key.into() },
                    name,
                    value_type,
                    EncodedValue { codec, schema_hash, body: body.to_vec() },
                );
                // Dropping `wakeups` wakes the watchers, which must happen after the unlock.
                let wakeups = pubsub.directory.lock().add_remote(entry);
                drop(wakeups);
                connection.announcer.ack_entry(id);
            }
            AnnouncementHeader::Removed { id } => {
                let wakeups = pubsub.directory.lock().remove_remote(peer, id);
                drop(wakeups);
            }
            AnnouncementHeader::SnapshotEnd => {
                self.actions.push(DirectoryAction::DropStale(peer.clone()));
                pubsub.peers.update(|peers| peers.handle_snapshot_end(peer));
                self.needs_poll = true;
            }
            AnnouncementHeader::EntryAck { id } => {
                pubsub.peers.update(|peers| peers.handle_entry_ack(peer, id));
            }
            AnnouncementHeader::EndAck => pubsub.peers.update(|peers| peers.handle_end_ack(peer)),
        }
        Ok(())
    }

    /// Takes the actions that `Peers` has decided on, and its next deadline.
    fn poll_peers(&mut self) {
        let now = Instant::now();
        self.actions.extend(self.pubsub.peers.update(|peers| peers.poll_actions(now)));
        self.next_deadline = self.pubsub.peers.read(|peers| peers.next_deadline(now));
    }

    /// Carries out `action`, and lets the network thread's other tasks run between its parts.
    async fn apply(&self, action: DirectoryAction) {
        debug!(?action, "the directory changes");
        let mut from = 0;
        loop {
            let (wakeups, next) = self.pubsub.directory.lock().apply_part(&action, from);
            drop(wakeups);
            let Some(next) = next else { return };
            from = next;
            yield_now().await;
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        for connection in self.connections.values() {
            connection.writer.abort();
        }
        self.pubsub.stop();
    }
}
