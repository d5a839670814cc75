//! The members, for other threads to read and wait on.

use std::collections::BTreeMap;

use airside_core::Events;
use airside_core::internal::util::{EventPublisher, Observable};
use airside_remote::Address;

use super::member::{Member, Status};

/// This node's view of the members. Only the membership task changes it.
#[derive(Default)]
pub(crate) struct MemberView(Observable<MemberViewState>);

#[derive(Default)]
struct MemberViewState {
    members: BTreeMap<Address, Member>,
    /// The version rises with each change.
    version: u64,
    events: EventPublisher<Member>,
}

/// The members at one version of the view.
pub(crate) struct MemberSnapshot {
    pub(crate) version: u64,
    pub(crate) members: Vec<Member>,
}

impl MemberViewState {
    fn members(&self) -> Vec<Member> {
        self.members.values().cloned().collect()
    }
}

impl MemberView {
    /// Adds, changes or removes `member`.
    pub(super) fn put(&self, member: Member) {
        self.0.update(|state| {
            state.version += 1;
            let before = match member.status {
                Status::Removed => state.members.remove(&member.id.address),
                _ => state.members.insert(member.id.address.clone(), member.clone()),
            };
            if before.is_none_or(|before| before.status != member.status) {
                tracing::info!(member = %member.id.address, "member is {}", member.status);
                state.events.publish(member);
            }
        });
    }

    /// Returns the members, sorted by address. This node is included.
    pub(crate) fn members(&self) -> Vec<Member> {
        self.0.read(MemberViewState::members)
    }

    pub(crate) fn member(&self, address: &Address) -> Option<Member> {
        self.0.read(|state| state.members.get(address).cloned())
    }

    pub(crate) fn subscribe(&self) -> (Vec<Member>, Events<Member>) {
        self.0.read(|state| (state.members(), state.events.subscribe()))
    }

    /// Waits for a version other than `seen`, and returns its members. Pass 0 to get the current
    /// members.
    pub(crate) async fn next_snapshot(&self, seen: u64) -> MemberSnapshot {
        let snapshot_if_changed = |state: &MemberViewState| {
            let version = state.version;
            (version != seen).then(|| MemberSnapshot { version, members: state.members() })
        };
        self.0.until(snapshot_if_changed).await
    }
}

#[cfg(feature = "entities")]
impl MemberView {
    pub(crate) fn version(&self) -> u64 {
        self.0.read(|state| state.version)
    }

    /// Waits for a version other than `seen`.
    pub(crate) async fn wait_for_change(&self, seen: u64) {
        self.0.until(|state| (state.version != seen).then_some(())).await;
    }

    /// Waits until `node` does not answer, or is not a member.
    pub(crate) async fn wait_until_silent(&self, node: &airside_remote::NodeId) {
        let is_silent = |state: &MemberViewState| {
            let member = state.members.get(&node.address);
            member.is_none_or(|member| member.id != *node || !member.is_answering)
        };
        self.0.until(|state| is_silent(state).then_some(())).await;
    }
}
