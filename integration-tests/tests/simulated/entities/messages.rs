//! What an entity's ref does.

use airside::testkit::Simulation;
use airside::{ActorRef, Config, EntityProps, ErrorKind, SpawnErrorKind, StopReason};
use tokio::time::sleep;

use super::chronicle::{Act, Chronicle, Habits, Player};
use super::troupe::*;
use crate::puppet::{Do, Puppet, name};
use crate::stage::*;

/// Runs `test` with a node that is its own voter and host, and then with one that only sends.
fn near_and_far(
    props: impl Fn(&Chronicle) -> EntityProps<Player>,
    test: impl AsyncFn(Member, Chronicle),
) {
    Simulation::run(0..2, async |sim| {
        let chronicle = Chronicle::default();
        let near = Member::start_with(&sim, 0, with_voters([0]), Some(&props(&chronicle))).await;
        let far = Member::start_with(&sim, 1, with_voters([0]), None).await;
        test(if sim.seed() == 0 { near } else { far }, chronicle.clone()).await;
        chronicle.assert_no_overlap();
    });
}

fn plain(chronicle: &Chronicle) -> EntityProps<Player> {
    chronicle.props(Habits::default())
}

#[test]
fn any_text_up_to_the_limit_is_an_id_of_its_own() {
    near_and_far(plain, async |member, chronicle| {
        let ids = ["", "a", "A", "a/b", "a/", "客户\n", &"x".repeat(1024)];
        for id in ids {
            member.players.get(id).tell(Act::Note(1)).unwrap();
            place(&member.players.get(id)).await.unwrap();
            assert_eq!(chronicle.pages().notes[&format!("/players/{id}")], [1]);
        }
        assert!(member.player(1) == member.player(1) && member.player(1) != member.player(2));
        let refused = member.players.get(&"x".repeat(1025)).tell(Act::Tick).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::TooLarge);
    });
}

#[test]
fn an_entity_is_passivated_when_it_is_idle_and_not_while_it_is_busy() {
    let props = |it: &Chronicle| plain(it).with_idle_timeout(secs(4));
    near_and_far(props, async |member, chronicle| {
        let entity = member.player(1);
        let first = entity.ask(|reply| Act::Whereabouts(secs(20), reply), LONG).await.unwrap();
        sleep(millis(3900)).await;
        assert_eq!(chronicle.pages().hooks, 0);
        sleep(millis(1200)).await;
        assert_eq!(chronicle.pages().hooks, 1);
        assert!(place(&entity).await.unwrap().instance > first.instance);
    });
}

#[test]
fn an_entity_that_fails_stops_or_is_stopped_begins_again_and_misses_no_message() {
    let props = |it: &Chronicle| it.props(Habits { stop_takes: secs(1), ..Habits::default() });
    near_and_far(props, async |member, chronicle| {
        let entity = member.player(1);
        for (number, act) in [(0, Act::Fail), (1, Act::Stop)] {
            entity.tell(act).unwrap();
            sleep(millis(500)).await;
            entity.tell(Act::Note(number)).unwrap();
            place(&entity).await.unwrap();
        }
        entity.tell(Act::Note(2)).unwrap();
        let stopping = entity.stop();
        entity.tell(Act::Note(3)).unwrap();
        assert_eq!(*stopping.await.reason(), StopReason::Stopped);
        assert_eq!(chronicle.pages().hooks, 3);
        place(&entity).await.unwrap();
        assert_eq!(chronicle.pages().notes["/players/1"], [0, 1, 2, 3]);
    });
}

#[test]
fn a_singleton_runs_without_a_message_and_begins_again_when_it_stops() {
    near_and_far(plain, async |member, chronicle| {
        within(secs(2), "it runs", || chronicle.pages().instances == 1).await;
        member.soloist.stop().await;
        within(secs(2), "it runs again", || chronicle.pages().instances == 2).await;
        sleep(LONG).await;
        assert_eq!(place(&member.soloist).await.unwrap().instance, 2);
    });
}

#[test]
fn a_stuck_entity_fills_a_bounded_buffer_and_loses_nothing() {
    for capacity in [usize::MAX >> 8, 1] {
        let props = |it: &Chronicle| plain(it).map_props(|props| props.with_capacity(capacity));
        near_and_far(props, async |member, chronicle| {
            let entity = member.player(1);
            place(&entity).await.unwrap();
            entity.tell(Act::Write(secs(5))).unwrap();
            let accepted =
                (0..).take_while(|it| entity.tell(Act::Note(*it)).is_ok()).count() as u64;
            assert!((4_000..80_000).contains(&accepted), "{accepted}");
            assert_eq!(entity.tell(Act::Tick).unwrap_err().kind(), ErrorKind::Full);
            place(&member.player(2)).await.unwrap();
            assert!(chronicle.pages().notes.is_empty());
            entity.send(Act::Note(accepted)).await.unwrap();
            place(&entity).await.unwrap();
            assert_eq!(chronicle.pages().notes["/players/1"], Vec::from_iter(0..=accepted));
        });
    }
}

#[test]
fn a_ref_works_on_a_node_that_has_never_heard_of_its_type() {
    Simulation::run([0], async |sim| {
        let members = troupe(&sim, (0, 3), &plain(&Chronicle::default())).await;
        let puppets = members[0].node.entities("puppets", Puppet::props()).unwrap();
        let stranger = sim.start(&at(3), builder(with_voters(0..3))).await.unwrap();
        let relay = puppet(&members[0].node, &stranger, "relay").await;
        let pass = |reply| Do::Pass(puppets.get("a"), Box::new(Do::Name(millis(0), reply)));
        assert_eq!(relay.ask(pass, LONG).await.unwrap(), format!("{}/puppets/a", at(0)));

        let (one, two) = (members[1].player(1), members[2].player(2));
        let pass = |reply| Act::Pass(two.clone(), Box::new(Act::Whereabouts(millis(0), reply)));
        assert_eq!(one.ask(pass, LONG).await.unwrap(), place(&two).await.unwrap());
    });
}

#[test]
fn roles_limit_where_entities_and_singletons_run() {
    Simulation::run([0], async |sim| {
        let (props, mut members) = (plain(&Chronicle::default()).with_role("db"), Vec::new());
        for (index, role) in ["web", "db", "web"].into_iter().enumerate() {
            let config = with_voters(0..3).with_list("airside.cluster.roles", [role]);
            members.push(Member::start_with(&sim, index, config, Some(&props)).await);
        }
        let mut places = members[0].places(100).await;
        places.push(place(&members[2].soloist).await.unwrap());
        assert!(places.iter().all(|place| place.node == at(1)));
    });
}

#[test]
fn a_type_that_nobody_hosts_or_that_takes_other_messages_is_named_in_the_error() {
    Simulation::run([0], async |sim| {
        troupe(&sim, (0, 3), &plain(&Chronicle::default())).await;
        let node = sim.start(&at(3), builder(with_voters(0..3))).await.unwrap();
        for (type_name, why) in [("nothing", "no node hosts"), ("players", "takes \"test.act\"")] {
            let entity: ActorRef<Do> = node.remote_entities(type_name).unwrap().get("a");
            let error = name(&entity).await.unwrap_err();
            assert!(error.to_string().contains(why) && !error.maybe_delivered(), "{error}");
        }
        assert_eq!(node.system().dead_letter_count(), 2);
        assert!(node.remote_singleton::<Do>("players").is_err());
    });
}

#[test]
fn a_dispatcher_that_is_unknown_or_shares_a_mailbox_is_refused_at_once() {
    Simulation::run([0], async |sim| {
        let config = Config::parse("team.type = BalancingDispatcher").unwrap();
        let config = config.with_list("airside.cluster.voters", [at(0)]);
        let node = sim.start(&at(0), builder(config)).await.unwrap();
        for dispatcher in ["unknown", "team"] {
            let props = plain(&Chronicle::default()).with_dispatcher(dispatcher);
            assert_eq!(node.entities("a", props).unwrap_err().kind(), SpawnErrorKind::Config);
        }
    });
}

#[test]
fn a_lone_node_that_leaves_at_once_first_delivers_what_it_has_accepted() {
    Simulation::run([0], async |sim| {
        let chronicle = Chronicle::default();
        let member = Member::start_with(&sim, 0, with_voters([0]), Some(&plain(&chronicle))).await;
        member.player(1).tell(Act::Note(7)).unwrap();
        member.node.leave().await.unwrap();
        assert_eq!(chronicle.pages().notes["/players/1"], [7]);
    });
}

#[test]
fn an_ask_that_finds_no_owner_in_time_is_not_delivered_then_or_later() {
    Simulation::run([0], async |sim| {
        let chronicle = Chronicle::default();
        let early = Member::start_with(&sim, 1, with_voters([0]), Some(&plain(&chronicle))).await;
        let asking = |reply| Act::Whereabouts(millis(0), reply);
        let error = early.player(1).ask(asking, secs(2)).await.unwrap_err();
        assert!(!error.maybe_delivered() && error.to_string().contains("no leader"), "{error}");
        Member::start_with(&sim, 0, with_voters([0]), None).await;
        place(&early.soloist).await.unwrap();
        sleep(secs(1)).await;
        assert_eq!(chronicle.pages().instances, 1);
    });
}
