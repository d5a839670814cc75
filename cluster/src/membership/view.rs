//! The members, for other threads to read and wait on.

use std::collections::BTreeMap;

use airside_core::Events;
use airside_core::internal::util::{EventPublisher, Observable};
use airside_remote::Address;

use super::member::{Member, Status};

#[derive(Default)]
pub(crate) struct MemberView(Observable<MemberViewState>);

#[derive(Default)]
struct MemberViewState {
    members: BTreeMap<Address, Member>,
    version: u64,
    events: EventPublisher<Member>,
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

    /// By address, this node included.
    pub(crate) fn members(&self) -> Vec<Member> {
        self.0.read(|state| state.members.values().cloned().collect())
    }

    pub(crate) fn member(&self, address: &Address) -> Option<Member> {
        self.0.read(|state| state.members.get(address).cloned())
    }

    pub(crate) fn subscribe(&self) -> (Vec<Member>, Events<Member>) {
        self.0.read(|state| (state.members.values().cloned().collect(), state.events.subscribe()))
    }

    /// Waits for a version other than `seen`, and returns it with its members. 0 is none.
    pub(crate) async fn changed(&self, seen: u64) -> (u64, Vec<Member>) {
        let members = |state: &MemberViewState| state.members.values().cloned().collect();
        self.0.until(|state| (state.version != seen).then(|| (state.version, members(state)))).await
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

    /// Waits until `node` is no member that answers.
    pub(crate) async fn wait_until_silent(&self, node: &airside_remote::NodeId) {
        let answers = |member: &Member| member.id == *node && member.answers;
        self.0
            .until(|it| (!it.members.get(&node.address).is_some_and(answers)).then_some(()))
            .await;
    }
}
