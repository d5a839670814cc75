//! Settings as people type them, and configs that were written for Akka.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::{Config, Extensions};
use serde::Deserialize;

use crate::config_sources::load;
use crate::systems::*;
use crate::worker::*;
use crate::{child_process, logs};

fn list(config: &Config, path: &str) -> Vec<String> {
    config.get(path).unwrap().unwrap()
}

#[test]
fn a_list_in_an_override_means_the_same_however_it_is_spelled() {
    for text in [
        "hosts=h:1,h:2,[::1]:3",
        "hosts = h:1, h:2, [::1]:3,",
        "hosts=[h:1,h:2,[::1]:3]",
        "hosts=['h:1', 'h:2', '[::1]:3']",
        r#"hosts=["h:1", "h:2", "[::1]:3"]"#,
        r#"hosts="h:1,h:2,[::1]:3""#,
        r#"hosts.1 = "h:2", hosts.0 = "h:1", hosts.10 = "[::1]:3""#,
    ] {
        let config = Config::default().set(text).unwrap();
        assert_eq!(list(&config, "hosts"), ["h:1", "h:2", "[::1]:3"], "{text}");
    }
}

#[test]
fn addresses_without_brackets_in_a_file_are_refused_and_not_read_as_more_settings() {
    for text in ["voters = h:1,h:2,h:3", "a.voters = 10.0.0.1:2551, 10.0.0.2:2551"] {
        assert_mentions(Config::parse(text).unwrap_err(), &["config text:1", "list in [ ]"]);
    }
}

#[test]
fn an_override_keeps_its_whole_value_and_can_still_be_any_hocon() {
    for value in ["postgres://u:p#1@a:1,b:2/db?sslmode=require", r"C:\data\x", "a#b", "two words"] {
        let config = Config::default().set(&format!("key={value}")).unwrap();
        assert_eq!(config.get("key").unwrap(), Some(value.to_owned()));
    }
    for text in ["a=1,b=2", "a = 1, b : 2", "a=1\nb=2", "b = 2, a = 1 # comment", "a=1,b=${two}"] {
        let config = Config::parse("two = 2").unwrap().set(text).unwrap();
        assert_eq!((config.get("a"), config.get("b")), (Ok(Some(1)), Ok(Some(2))), "{text}");
    }
}

#[test]
fn an_override_appends_to_the_list_of_any_earlier_layer() {
    let key = "airside.cluster.roles";
    let earlier = [
        Config::parse("akka.cluster.roles = [a, b]").unwrap(),
        Config::default().with(key, "a,b"),
        Config::default().set("pekko.cluster.roles += a,b").unwrap(),
    ];
    for config in earlier {
        for text in ["airside.cluster.roles += c", "akka.cluster { roles += \"c\" }"] {
            assert_eq!(list(&config.clone().set(text).unwrap(), key), ["a", "b", "c"], "{text}");
        }
    }
    for text in [
        "all += b,c",
        "all += [b, c]",
        "all += b, all += c",
        "all = ${?all} [b, c]",
        "s.all += b,c",
    ] {
        let config = Config::parse("s.all = [a]").unwrap().section("s").unwrap();
        assert_eq!(list(&config.set(text).unwrap(), "all"), ["a", "b", "c"], "{text}");
    }
    let config = Config::parse("all = [a]").unwrap().set("all = ${all} [b]").unwrap();
    assert_eq!(list(&config, "all"), ["a", "b"]);
}

#[tokio::test]
async fn an_addition_that_would_replace_the_list_is_refused() {
    let file = "akka.cluster.roles = [a, b]\n";
    assert_mentions(start_error(&format!("{file}airside.cluster.roles += c")), &["text:2", "akka"]);
    let config = Config::parse(file).unwrap().with("airside.cluster.roles.2", "c");
    assert_mentions(try_start(config, Extensions::new()).unwrap_err(), &["roles.2", "whole list"]);
}

#[tokio::test]
async fn a_variable_or_override_that_is_nearly_a_key_is_named_with_the_right_spelling() {
    let variables = [
        ("AIRSIDE_ACTOR_KILL_TIMEOUT", "1s"),
        ("airside__log_dead_leters", "1"),
        ("AIRSIDE_STUCK_WARNING_AFTER", "1s"),
        ("AIRSIDE_SERVICE_HOST", "10.0.0.1"),
    ];
    if !child_process::is_child_or_rerun(&variables) {
        return;
    }
    let text = "airside.actor.stuck-warning-after = ${AIRSIDE_STUCK_WARNING_AFTER}";
    let config = load(&[("app.conf", text)]).unwrap().with("actor.routee-stop-grace", "1s");
    try_start(config.with("shop.currency", "EUR"), Extensions::new()).unwrap();
    for parts in [
        ["AIRSIDE_ACTOR_KILL_TIMEOUT", "AIRSIDE__ACTOR__KILL_TIMEOUT?"],
        ["airside__log_dead_leters", "AIRSIDE__LOG_DEAD_LETTERS?"],
        [" actor.routee-stop-grace", "airside.actor.routee-stop-grace?"],
    ] {
        assert_eq!(logs::count(&parts), 1, "{parts:?}");
    }
    assert_eq!(logs::count(&["WARN"]), 3);
}

#[tokio::test]
async fn sizing_the_fork_join_executor_gives_a_dispatcher_that_pool() {
    let size = "fork-join-executor { parallelism-min = 2, parallelism-max = 2 }";
    let system = threaded_system(&format!("sized {{ {size} }}"));
    let actor = system.spawn("a", worker().with_dispatcher("sized")).unwrap();
    assert_eq!(locate(&actor).await.thread.name(), Some("sized"));
    shut_down(system).await;

    let system = threaded_system(&format!("akka.actor.default-dispatcher {{ {size} }}"));
    let actor = system.spawn("a", worker()).unwrap();
    assert_ne!(locate(&actor).await.thread.id(), std::thread::current().id());
    shut_down(system).await;
}

#[tokio::test]
async fn an_unknown_key_under_akka_is_a_warning_with_a_hint_only_if_it_is_close() {
    let text = "
        akka.logger-startup-timeout = 60s
        pekko.stream.materializer.debug-logging = on
        akka.actor.deploymnet {}
        akka.log-dead-letters-suspend-duration = infinite";
    threaded_system(text);
    for key in ["airside.logger-startup-timeout", "airside.stream", "actor.deploymnet"] {
        assert_eq!(logs::count(&["WARN", key, "no such setting"]), 1, "{key}");
        assert_eq!(logs::count(&[key, "nearest"]), usize::from(key.contains("deploy")), "{key}");
    }
    assert_mentions(start_error("akka.stream.a = 1\nairside.stream.b = 1"), &["unknown key"]);
}

#[tokio::test]
async fn one_error_lists_every_mistake() {
    let text = "
        airside.actr {}
        airside.actor.kill-timeout = soon
        one { type = Dispatcher, througput = 1, throughput = many }
        airside.actor.deployment./a.router = roundrobin";
    let error = start_error(text).to_string();
    assert_mentions(&error, &["actr", "soon", "througput", "many", "roundrobin"]);
    assert_eq!(error.lines().count(), 5, "{error}");
}

#[tokio::test]
async fn includes_and_substitutions_that_the_jvm_would_satisfy_load() {
    let text = r#"
        include "optional-part"
        folder = ${user.dir}"/data"
        derived = ${akka.actor.default-dispatcher} { executor = thread-pool-executor }
        bounded = ${pekko.actor.default-mailbox} { mailbox-type = bounded }
        batch = ${akka.actor.default-dispatcher.throughput}
        client = ${akka.http.client} { retries = 3 }
        include classpath("other-part.conf")
        akka.extensions = ${akka.extensions} ["a.B"]
        url = "http://"${akka.remote.artery.canonical.hostname}
        akka.actor.default-blocking-io-dispatcher.thread-pool-executor.fixed-pool-size = 3
        io = ${akka.actor.default-blocking-io-dispatcher}"#;
    let braced = Config::parse(&format!("# first\n{{ {text} }}")).unwrap();
    assert_eq!(braced.get("io.executor").unwrap(), Some("thread-pool-executor".to_owned()));
    assert_eq!(braced.get("io.thread-pool-executor.fixed-pool-size"), Ok(Some(3)));
    let config = load(&[("app.conf", text)]).unwrap();
    let folder = format!("{}/data", std::env::current_dir().unwrap().display());
    assert_eq!(config.get("folder").unwrap(), Some(folder));
    assert_eq!((config.get("batch"), config.get("client.retries")), (Ok(Some(256)), Ok(Some(3))));
    assert_eq!(config.get::<String>("user.dir").unwrap(), None);

    let system = try_start(config, Extensions::new()).unwrap();
    let actor = system.spawn("a", worker().with_dispatcher("derived").with_mailbox("bounded"));
    assert_eq!(locate(&actor.unwrap()).await.thread.name(), Some("derived"));
    assert_eq!(logs::count(&["WARN", "app.conf:2", "optional-part", "skipped"]), 1);
    assert_eq!(logs::count(&["WARN", "app.conf:7", "akka.http.client"]), 1);
    shut_down(system).await;
}

#[test]
fn what_a_file_or_an_override_has_set_is_never_replaced_by_a_default() {
    let text = "common.cluster.roles = [a], akka = ${common}, copy = ${akka.cluster.roles}";
    let config = Config::parse(text).unwrap();
    assert_eq!([list(&config, "copy"), list(&config, "airside.cluster.roles")], [["a"]; 2]);

    let config = Config::parse("worker.retries = off").unwrap().section("worker").unwrap();
    let config = config.with("worker.threads", 4);
    let numbers = ["worker.threads", "threads", "retries"].map(|key| config.get(key).unwrap());
    assert_eq!(numbers, [Some(4), Some(4), Some(0)]);
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "driver")]
enum Database {
    Pg { size: u32, password: String, tls: bool },
    Remote { size: u32, timeout: Duration, ratio: f64 },
}

#[derive(Debug, PartialEq, Deserialize)]
enum Retry {
    Never,
    After { pause: Duration },
}

#[test]
fn a_programs_own_types_get_numbers_durations_and_text_whatever_their_attributes() {
    let text = r#"
        pg { driver = Pg, size = 4, password = "1234", tls = true }
        remote { driver = Remote, timeout = 5s, ratio = 1.0 }
        retries { 1 = Never, 2.After.pause = 1.5 minutes }
        half = 0.5"#;
    let config = Config::parse(text).unwrap().with("remote.size", 8);
    let pg = Database::Pg { size: 4, password: "1234".into(), tls: true };
    assert_eq!(config.get("pg").unwrap(), Some(pg));
    let timeout = Duration::from_secs(5);
    assert_eq!(config.get("remote.timeout").unwrap(), Some(timeout));
    assert_eq!(
        config.get("remote").unwrap(),
        Some(Database::Remote { size: 8, timeout, ratio: 1.0 })
    );
    let retries = [(1, Retry::Never), (2, Retry::After { pause: Duration::from_secs(90) })];
    assert_eq!(config.get("retries").unwrap(), Some(BTreeMap::from(retries)));
    assert_eq!(config.get("pg.size").unwrap(), Some("4".to_owned()));
    assert_mentions(config.get::<u32>("half").unwrap_err(), &["config text:5", "half", "0.5"]);
    let error = config.get::<BTreeMap<String, Duration>>("pg").unwrap_err();
    assert_mentions(error, &["pg", "duration"]);
}
