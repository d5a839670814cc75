//! Sending messages to entities and singletons, and their life cycle.

use airside::testkit::Simulation;
use airside::{ActorRef, Config, EntityProps, ErrorKind, SpawnErrorKind, StopReason};
use tokio::time::sleep;

use super::entity_cluster::*;
use super::event_log::{EntityCommand, EntityOptions, EventLog, LoggingEntity};
use crate::harness::*;
use crate::scripted_actor::{Command, ScriptedActor, identify};

/// Runs `test` twice: on a node that is the only voter and host, and on a node that only sends.
fn on_host_and_client(
    props: impl Fn(&EventLog) -> EntityProps<LoggingEntity>,
    test: impl AsyncFn(Member, EventLog),
) {
    Simulation::run(0..2, async |sim| {
        let log = EventLog::default();
        let host = Member::start_with(&sim, 0, with_voters([0]), Some(&props(&log))).await;
        let client = Member::start_with(&sim, 1, with_voters([0]), None).await;
        test(if sim.seed() == 0 { host } else { client }, log.clone()).await;
        log.assert_no_overlap();
    });
}

fn default_props(log: &EventLog) -> EntityProps<LoggingEntity> {
    log.props(EntityOptions::default())
}

#[test]
fn any_text_up_to_the_length_limit_is_a_distinct_entity_id() {
    on_host_and_client(default_props, async |member, log| {
        let ids = ["", "a", "A", "a/b", "a/", "客户\n", &"x".repeat(1024)];
        for id in ids {
            member.entities.get(id).tell(EntityCommand::Record(1)).unwrap();
            locate(&member.entities.get(id)).await.unwrap();
            assert_eq!(log.lock().recorded[&format!("/players/{id}")], [1]);
        }
        assert!(member.entity(1) == member.entity(1));
        assert!(member.entity(1) != member.entity(2));
        let refused = member.entities.get(&"x".repeat(1025)).tell(EntityCommand::Tick).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::TooLarge);
    });
}

#[test]
fn an_entity_is_passivated_when_it_is_idle_and_not_while_it_is_busy() {
    let props = |log: &EventLog| default_props(log).with_idle_timeout(secs(4));
    on_host_and_client(props, async |member, log| {
        let entity = member.entity(1);
        let first = entity.ask(|reply| EntityCommand::Locate(secs(20), reply), LONG).await.unwrap();
        sleep(millis(3900)).await;
        assert_eq!(log.lock().stopped_hooks, 0);
        sleep(millis(1200)).await;
        assert_eq!(log.lock().stopped_hooks, 1);
        assert!(locate(&entity).await.unwrap().number > first.number);
    });
}

#[test]
fn an_entity_that_fails_stops_or_is_stopped_starts_again_and_misses_no_message() {
    let props = |log: &EventLog| {
        log.props(EntityOptions { stop_duration: secs(1), ..EntityOptions::default() })
    };
    on_host_and_client(props, async |member, log| {
        let entity = member.entity(1);
        for (number, command) in [(0, EntityCommand::Fail), (1, EntityCommand::Stop)] {
            entity.tell(command).unwrap();
            sleep(millis(500)).await;
            entity.tell(EntityCommand::Record(number)).unwrap();
            locate(&entity).await.unwrap();
        }
        entity.tell(EntityCommand::Record(2)).unwrap();
        let stopping = entity.stop();
        entity.tell(EntityCommand::Record(3)).unwrap();
        assert_eq!(*stopping.await.reason(), StopReason::Stopped);
        assert_eq!(log.lock().stopped_hooks, 3);
        locate(&entity).await.unwrap();
        assert_eq!(log.lock().recorded["/players/1"], [0, 1, 2, 3]);
    });
}

#[test]
fn a_singleton_runs_without_a_message_and_starts_again_when_it_stops() {
    on_host_and_client(default_props, async |member, log| {
        within(secs(2), "the singleton runs", || log.lock().instances == 1).await;
        member.singleton.stop().await;
        within(secs(2), "the singleton runs again", || log.lock().instances == 2).await;
        sleep(LONG).await;
        assert_eq!(locate(&member.singleton).await.unwrap().number, 2);
    });
}

#[test]
fn a_stuck_entity_fills_a_bounded_buffer_and_loses_nothing() {
    for capacity in [usize::MAX >> 8, 1] {
        let props =
            |log: &EventLog| default_props(log).map_props(|props| props.with_capacity(capacity));
        on_host_and_client(props, async |member, log| {
            let entity = member.entity(1);
            locate(&entity).await.unwrap();
            entity.tell(EntityCommand::Write(secs(5))).unwrap();
            let mut accepted = 0;
            while entity.tell(EntityCommand::Record(accepted)).is_ok() {
                accepted += 1;
            }
            assert!((4_000..80_000).contains(&accepted), "{accepted}");
            assert_eq!(entity.tell(EntityCommand::Tick).unwrap_err().kind(), ErrorKind::Full);
            locate(&member.entity(2)).await.unwrap();
            assert!(log.lock().recorded.is_empty());
            entity.send(EntityCommand::Record(accepted)).await.unwrap();
            locate(&entity).await.unwrap();
            assert_eq!(log.lock().recorded["/players/1"], Vec::from_iter(0..=accepted));
        });
    }
}

#[test]
fn an_entity_ref_works_on_a_node_that_has_not_registered_its_type() {
    Simulation::run([0], async |sim| {
        let members = start_cluster(&sim, 0, 3, &default_props(&EventLog::default())).await;
        let actors = members[0].node.entities("puppets", ScriptedActor::props()).unwrap();
        let outsider = sim.start(&addr(3), builder(with_voters(0..3))).await.unwrap();
        let relay = spawn_scripted(&members[0].node, &outsider, "relay").await;
        let pass = |reply| {
            Command::Forward(actors.get("a"), Box::new(Command::Identify(millis(0), reply)))
        };
        assert_eq!(relay.ask(pass, LONG).await.unwrap(), format!("{}/puppets/a", addr(0)));

        let one = members[1].entity(1);
        let two = members[2].entity(2);
        let pass = |reply| {
            EntityCommand::Forward(two.clone(), Box::new(EntityCommand::Locate(millis(0), reply)))
        };
        assert_eq!(one.ask(pass, LONG).await.unwrap(), locate(&two).await.unwrap());
    });
}

#[test]
fn roles_limit_where_entities_and_singletons_run() {
    Simulation::run([0], async |sim| {
        let props = default_props(&EventLog::default()).with_role("db");
        let mut members = Vec::new();
        for (index, role) in ["web", "db", "web"].into_iter().enumerate() {
            let config = with_voters(0..3).with_list("airside.cluster.roles", [role]);
            members.push(Member::start_with(&sim, index, config, Some(&props)).await);
        }
        let mut instances = members[0].locate_all(100).await;
        instances.push(locate(&members[2].singleton).await.unwrap());
        assert!(instances.iter().all(|instance| instance.node == addr(1)));
    });
}

#[test]
fn an_ask_fails_with_the_reason_if_no_node_hosts_the_type_or_the_message_type_differs() {
    Simulation::run([0], async |sim| {
        start_cluster(&sim, 0, 3, &default_props(&EventLog::default())).await;
        let node = sim.start(&addr(3), builder(with_voters(0..3))).await.unwrap();
        for (type_name, why) in [("nothing", "no node hosts"), ("players", "takes \"test.act\"")] {
            let entity: ActorRef<Command> = node.remote_entities(type_name).unwrap().get("a");
            let error = identify(&entity).await.unwrap_err();
            assert!(error.to_string().contains(why), "{error}");
            assert!(!error.maybe_delivered(), "{error}");
        }
        assert_eq!(node.system().dead_letter_count(), 2);
        assert!(node.remote_singleton::<Command>("players").is_err());
    });
}

#[test]
fn a_dispatcher_that_is_unknown_or_shares_a_mailbox_is_refused_at_once() {
    Simulation::run([0], async |sim| {
        let config = Config::parse("team.type = BalancingDispatcher").unwrap();
        let config = config.with_list("airside.cluster.voters", [addr(0)]);
        let node = sim.start(&addr(0), builder(config)).await.unwrap();
        for dispatcher in ["unknown", "team"] {
            let props = default_props(&EventLog::default()).with_dispatcher(dispatcher);
            assert_eq!(node.entities("a", props).unwrap_err().kind(), SpawnErrorKind::Config);
        }
    });
}

#[test]
fn a_lone_node_that_leaves_at_once_first_delivers_the_messages_that_it_accepted() {
    Simulation::run([0], async |sim| {
        let log = EventLog::default();
        let member =
            Member::start_with(&sim, 0, with_voters([0]), Some(&default_props(&log))).await;
        member.entity(1).tell(EntityCommand::Record(7)).unwrap();
        member.node.leave().await.unwrap();
        assert_eq!(log.lock().recorded["/players/1"], [7]);
    });
}

#[test]
fn an_ask_that_finds_no_owner_in_time_is_not_delivered_then_or_later() {
    Simulation::run([0], async |sim| {
        let log = EventLog::default();
        let early = Member::start_with(&sim, 1, with_voters([0]), Some(&default_props(&log))).await;
        let asking = |reply| EntityCommand::Locate(millis(0), reply);
        let error = early.entity(1).ask(asking, secs(2)).await.unwrap_err();
        assert!(!error.maybe_delivered(), "{error}");
        assert!(error.to_string().contains("no leader"), "{error}");
        Member::start_with(&sim, 0, with_voters([0]), None).await;
        locate(&early.singleton).await.unwrap();
        sleep(secs(1)).await;
        assert_eq!(log.lock().instances, 1);
    });
}
