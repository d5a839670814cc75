//! A value of every kind that is sent or stored.

use super::records::{
    Addresses, Ballot, Content, Identity, Position, Record, Roll, Snapshot, Stage,
};
use super::register::Command;
use super::register::tests::renew;

pub(super) const BALLOT: Ballot = Ballot { term: 2, candidate: 9, won: true };

pub(super) fn position(index: u64) -> Position {
    Position { term: 2, leader: 9, index }
}

fn addresses() -> Addresses {
    [(9, "a:1".parse().unwrap())].into()
}

fn roll() -> Roll {
    Roll { voters: vec![[9].into()], addresses: addresses() }
}

pub(super) fn identities() -> [Identity; 5] {
    let (consent, founder) = (Stage::Consenting(addresses()), Stage::Founder(addresses()));
    [founder, Stage::Empty, consent, Stage::Latecomer(4), Stage::Recovered { group: 4, fence: 5 }]
        .map(|stage| Identity { voter: 9, stage })
}

fn commands() -> Vec<Command> {
    vec![
        renew(1, "m", 2),
        Command::Raise { fence: 40 },
        Command::Grant { name: "a".into(), shards: vec![0], lease: 1 },
        Command::Recall { fences: [41].into() },
        Command::Release { lease: 1, fences: [7].into() },
        Command::Expire { lease: 1, renewed: 0 },
    ]
}

/// At the indices 0 to 2.
pub(super) fn records() -> Vec<Record> {
    let contents = [Content::Roll(roll()), Content::Blank, Content::Commands(commands())];
    (0..)
        .zip(contents)
        .map(|(index, content)| Record { position: position(index), content })
        .collect()
}

pub(super) fn snapshot() -> Snapshot {
    let (last, roll_position) = (Some(position(2)), Some(position(0)));
    let mut snapshot = Snapshot { last, roll: roll(), roll_position, ..Snapshot::default() };
    commands().into_iter().for_each(|command| snapshot.register.apply(2, command));
    snapshot
}
