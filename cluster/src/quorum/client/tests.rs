//! Tests of the lease client's decisions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_remote::Address;
use tokio::time::Instant;

use super::lease_client::{Call, ClientEvent, HostState, LeaseClient, Now};
use crate::quorum::protocol::LeaderResponse;
use crate::quorum::records::GroupId;
use crate::quorum::samples::renewal;
use crate::quorum::table::{LeaseId, ShardTable};
use crate::quorum::timing::Timing;

/// A client of the voters with the ports 1 to 3, and a clock that the test controls.
struct Fixture {
    client: LeaseClient,
    host: HostState,
    now: Now,
}

fn accepted(group: GroupId, version: u64) -> Option<LeaderResponse> {
    let table = Some(Arc::new(ShardTable { version, ..ShardTable::default() }));
    let voter_health = BTreeMap::new();
    Some(LeaderResponse::Accepted { group, table, version_to_fetch: None, voter_health })
}

fn lease_of(call: &Call) -> LeaseId {
    call.request.renewal.as_ref().unwrap().lease
}

impl Fixture {
    /// A client whose lease the voter 1 has confirmed at the time 0, with the table 5 of group 1.
    fn new() -> Self {
        let now = Now { instant: Instant::now(), uptime: Duration::ZERO };
        let timing = Timing { lease: Duration::from_secs(5) };
        let client = LeaseClient::new(renewal(1).node, timing, now.instant);
        let host = HostState { offers: renewal(1).offers, released: [].into() };
        let mut fixture = Self { client, host, now };
        for call in fixture.calls() {
            let response = if call.to.port() == 1 { accepted(1, 5) } else { None };
            fixture.client.handle_response(call, response, now);
        }
        assert!(matches!(
            fixture.client.take_events()[..],
            [_, ClientEvent::LeaseConfirmed { .. }]
        ));
        fixture
    }

    fn calls(&mut self) -> Vec<Call> {
        let voters: [Address; 3] = [1, 2, 3].map(|port| format!("a:{port}").parse().unwrap());
        self.client.poll_calls(&self.host, &voters, self.now)
    }

    fn renewals(&mut self) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.request.renewal.is_some()).collect()
    }

    fn wait(&mut self, millis: u64) {
        self.now.instant += Duration::from_millis(millis);
        self.now.uptime += Duration::from_millis(millis);
        self.client.handle_timeout(self.now);
    }
}

#[test]
fn a_renewal_is_sent_after_a_fifth_of_the_lease_or_when_there_is_news() {
    let unchanged = Fixture::new().host;
    for (millis, host, count) in [
        (999, unchanged.clone(), 0),
        (1000, unchanged.clone(), 1),
        (0, HostState { offers: [].into(), ..unchanged.clone() }, 1),
        (0, HostState { released: [3].into(), ..unchanged }, 1),
    ] {
        let mut fixture = Fixture::new();
        fixture.host = host;
        fixture.wait(millis);
        let calls = fixture.renewals();
        assert_eq!(calls.len(), count);
        for call in calls {
            fixture.client.handle_response(call, accepted(1, 5), fixture.now);
        }
        assert!(fixture.renewals().is_empty(), "news is reported early only once");
    }
}

#[test]
fn a_leader_that_does_not_answer_does_not_hold_up_the_search() {
    let mut fixture = Fixture::new();
    fixture.wait(1000);
    let stuck = fixture.renewals().remove(0);
    assert_eq!(
        fixture.client.next_deadline(fixture.now) - fixture.now.instant,
        Duration::from_secs(1)
    );
    fixture.wait(1000);
    let mut calls = fixture.renewals();
    assert_eq!(calls.iter().map(|call| call.to.port()).collect::<Vec<_>>(), [2, 3]);
    fixture.client.handle_response(calls.remove(1), accepted(1, 5), fixture.now);
    fixture.client.handle_response(stuck, None, fixture.now);
    assert_eq!(fixture.client.leader().map(Address::port), Some(3));
}

#[test]
fn a_lease_counts_from_the_request_and_is_neither_revived_nor_carried_into_another_group() {
    for (delay, group, version, expected) in [
        (3499, 1, 5, "[LeaseConfirmed"),
        (3499, 1, 4, "[LeaseConfirmed"),
        (3500, 1, 5, "[LeaseRanOut]"),
        (10, 2, 1, "[LeaseDropped, NewTable"),
    ] {
        let mut fixture = Fixture::new();
        fixture.wait(1000);
        let call = fixture.renewals().remove(0);
        let id = lease_of(&call);
        fixture.wait(delay);
        fixture.client.handle_response(call, accepted(group, version), fixture.now);
        let events = fixture.client.take_events();
        assert!(format!("{events:?}").starts_with(expected), "{events:?}");
        let is_confirmed = expected == "[LeaseConfirmed";
        let confirmed = ClientEvent::LeaseConfirmed { id, ends_at: Duration::from_millis(5500) };
        assert_eq!(events.contains(&confirmed), is_confirmed);
        assert_eq!(lease_of(&fixture.renewals()[0]) == id, is_confirmed);
    }
}

#[test]
fn a_client_without_a_leader_follows_a_hint_and_warns_once_in_each_lease() {
    let mut fixture = Fixture::new();
    let poll = fixture.calls().remove(0);
    let redirect = LeaderResponse::Redirect(Some("a:9".parse().unwrap()));
    fixture.client.handle_response(poll, Some(redirect), fixture.now);
    assert!(fixture.calls().iter().any(|call| call.to.port() == 9));
    for (millis, expected) in [
        (4999, vec![ClientEvent::LeaseRanOut]),
        (1, vec![ClientEvent::StillNoLeader]),
        (4999, vec![]),
        (1, vec![ClientEvent::StillNoLeader]),
    ] {
        fixture.wait(millis);
        assert_eq!(fixture.client.take_events(), expected);
    }
}
