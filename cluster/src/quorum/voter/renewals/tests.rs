//! Tests of each condition for confirming a renewal.

use super::*;
use crate::quorum::samples::{VOTE, log_id, renewal};

/// The leader 9 of the voters 7, 8 and 9, with a clock and a log that the test controls.
struct Fixture {
    renewals: Renewals<()>,
    applied: Snapshot,
    membership: RaftMembership,
    now: Instant,
}

impl Fixture {
    /// A leader that has committed and confirmed the lease 1, and granted it the fence 1.
    fn new() -> Self {
        let mut fixture = Self {
            renewals: Renewals::new(VOTE, StartState::default()),
            applied: Snapshot { last_applied: Some(log_id(0)), ..Snapshot::default() },
            membership: RaftMembership { voters: vec![[7, 8, 9].into()], ..Default::default() },
            now: Instant::now(),
        };
        fixture.renew(renewal(1), &[8, 9]);
        assert_eq!(fixture.answers(), []);
        while let Some(commands) = fixture.proposal() {
            fixture.commit(commands);
        }
        assert_eq!(fixture.answers(), [Answer::Confirm(())]);
        fixture
    }

    fn renew(&mut self, renewal: LeaseRenewal, confirming_voters: &[VoterId]) {
        self.renewals.handle_renewal(renewal, (), self.now);
        for voter in confirming_voters {
            self.renewals.handle_confirmation(*voter, self.renewals.arrivals());
        }
    }

    fn proposal(&mut self) -> Option<Vec<QuorumCommand>> {
        self.renewals.poll_proposal(&self.applied, 0, self.now)
    }

    fn commit(&mut self, commands: Vec<QuorumCommand>) {
        let index = self.applied.last_applied.unwrap().index + 1;
        self.applied.last_applied = Some(log_id(index));
        for command in commands {
            self.applied.state_machine.apply(index, command);
        }
    }

    fn answers(&mut self) -> Vec<Answer<()>> {
        self.renewals.poll_answers(&self.applied, &self.membership, self.now)
    }

    fn wait(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
    }
}

#[test]
fn a_plain_renewal_proposes_nothing_and_restarts_the_count() {
    let mut leader = Fixture::new();
    leader.wait(4000);
    leader.renew(renewal(1), &[8, 9]);
    assert_eq!(leader.answers(), [Answer::Confirm(())]);
    leader.wait(4999);
    assert_eq!(leader.proposal(), None);
    leader.wait(1);
    assert_eq!(leader.proposal().unwrap(), [QuorumCommand::Expire { lease: 1, renewed: 1 }]);
}

#[test]
fn a_renewal_needs_a_majority_of_each_set_of_voters_after_its_arrival() {
    let joint = vec![[7, 8, 9].into(), [5, 6, 9].into()];
    let cases: [(_, &[VoterId], _); 6] = [
        (vec![[7, 8, 9].into()], &[9], false),
        (vec![[7, 8, 9].into()], &[5, 9], false),
        (vec![[7, 8, 9].into()], &[7, 9], true),
        (vec![[5].into()], &[9], false),
        (joint.clone(), &[7, 8, 9], false),
        (joint, &[5, 7, 9], true),
    ];
    for (voters, confirming_voters, is_confirmed) in cases {
        // The voter 8 has confirmed this leader, but before the renewal.
        let mut leader = Fixture::new();
        leader.membership.voters = voters;
        leader.renew(renewal(1), confirming_voters);
        leader.wait(2500);
        let expected = if is_confirmed { Answer::Confirm(()) } else { Answer::Refuse(()) };
        assert_eq!(leader.answers(), [expected], "{confirming_voters:?}");
    }
}

#[test]
fn a_renewal_needs_an_applied_entry_from_since_the_start_and_the_election() {
    let last = Fixture::new().applied.last_applied;
    let resumed = StartState { vote: Some(VOTE), last_log_id: last };
    for (vote, start, proposal, is_confirmed) in [
        (VOTE, StartState::default(), None, true),
        (VOTE, resumed, Some(Vec::new()), false),
        (Vote { term: 3, ..VOTE }, StartState::default(), None, false),
        (Vote { candidate: 10, ..VOTE }, StartState::default(), None, false),
    ] {
        let mut leader = Fixture::new();
        leader.renewals = Renewals::new(vote, start);
        leader.renew(renewal(1), &[7, 8, 9]);
        assert_eq!(leader.proposal(), proposal);
        assert_eq!(leader.answers().len(), usize::from(is_confirmed), "{vote:?}");
        if let Some(commands) = proposal {
            leader.commit(commands);
            assert_eq!(leader.answers(), [Answer::Confirm(())]);
        }
    }
}

#[test]
fn after_an_expiry_was_proposed_a_renewal_must_be_committed() {
    for is_expiry_committed in [false, true] {
        let mut leader = Fixture::new();
        leader.wait(5000);
        let expiry = leader.proposal().unwrap();
        leader.renew(renewal(1), &[7, 8, 9]);
        leader.wait(1000);
        assert_eq!(leader.answers(), []);
        if is_expiry_committed {
            leader.commit(expiry);
            assert_eq!(leader.answers(), []);
        }
        let commands = leader.proposal().unwrap();
        leader.commit(commands);
        assert_eq!(leader.answers(), [Answer::Confirm(())]);
        assert_eq!(leader.applied.state_machine.table.grants().count() == 0, is_expiry_committed);
    }
}

#[test]
fn only_offers_and_releases_may_be_confirmed_before_their_commit() {
    for (renewal, is_confirmed) in [
        (LeaseRenewal { offers: [].into(), ..renewal(1) }, true),
        (LeaseRenewal { released: [1].into(), ..renewal(1) }, true),
        (LeaseRenewal { millis: 4000, ..renewal(1) }, false),
        (renewal(2), false),
    ] {
        let mut leader = Fixture::new();
        leader.renew(renewal, &[7, 8, 9]);
        assert!(leader.proposal().is_some());
        leader.wait(499);
        assert_eq!(leader.answers(), []);
        leader.wait(1);
        assert_eq!(leader.answers().len(), usize::from(is_confirmed));
    }
}
