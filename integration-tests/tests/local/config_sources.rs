//! Config sources: files in their different spellings, environment variables and overrides.

use std::collections::BTreeMap;

use airside_core::{Config, ConfigError, Extensions, Router, Strategy};

use crate::systems::*;
use crate::worker::*;
use crate::{child_process, logs};

/// Writes `files` to a temporary folder, and loads the first file.
pub(crate) fn load(files: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    Config::load(folder.path().join(files[0].0))
}

const HOCON: &str = r#"lane {
  type = Dispatcher
  executor = "thread-pool-executor"
  thread-pool-executor {
    core-pool-size-factor = 1.5
    allow-core-timeout = on
    keep-alive-time = 30s
  }
  mailbox-capacity = 7
}
airside.actor.deployment {
  /Jobs {
    router = random
    nr-of-instances = 3
    dispatcher = lane
  }
}
"#;

const TOML: &str = r#"[lane]
type = "Dispatcher"
executor = "thread-pool-executor"
mailbox-capacity = 7

[lane.thread-pool-executor]
core-pool-size-factor = 1.5
allow-core-timeout = true
keep-alive-time = "30s"

[airside.actor.deployment."/Jobs"]
router = "random"
nr-of-instances = 3
dispatcher = "lane"
"#;

/// Spawns the pool that [`HOCON`] and [`TOML`] describe, checks its strategy, dispatcher and
/// mailbox capacity, and returns its size.
async fn checked_pool_size(config: Config) -> usize {
    let system = try_start(config, Extensions::new()).unwrap();
    let pool = system.spawn("Jobs", worker().with_router(Router::from_config())).unwrap();
    let routees = pool.routees();
    assert_eq!(pool.strategy(), Some(Strategy::Random));
    assert_eq!(locate(&pool).await.thread.name(), Some("lane"));
    assert_eq!(capacity_of(&routees[0]).await, Some(7));
    shut_down(system).await;
    routees.len()
}

/// Returns variants of `text` that have the same meaning, in both HOCON and TOML.
fn spellings(text: &str) -> Vec<String> {
    vec![
        text.to_owned(),
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.trim_end().to_owned(),
        text.replace('\n', " \t\n\n"),
        text.replace("= 3\n", "= \"3\"\n").replace("= 7", "= \"7\"").replace("1.5", "\"1.5\""),
        text.replace('\n', " # 调度器：线程池 { \"\n"),
        text.replace("airside", "akka"),
        text.replace("airside", "pekko"),
    ]
}

#[tokio::test]
async fn equivalent_hocon_files_give_same_config() {
    let only_hocon = [
        HOCON.replace(" =", ":"),
        HOCON.replace(" = ", "=").replace(" {", "{"),
        HOCON.replace(" {", " = {"),
        HOCON.replace('\n', " // 注释 }\r\n"),
        HOCON.replace("30s", "30 seconds").replace("= on", "= yes"),
        format!("{{\n{HOCON}}}"),
        format!("size = 3\n{}", HOCON.replace("= 3\n", "= ${size}\n")),
        format!("{HOCON}lane.mailbox-capacity = ${{?NOT_SET_ANYWHERE}}"),
        format!("base {{ mailbox-capacity = 1 }}\n{}", HOCON.replace("lane {", "lane = ${base} {")),
    ];
    for text in spellings(HOCON).into_iter().chain(only_hocon) {
        println!("{text:?}");
        assert_eq!(checked_pool_size(load(&[("app.conf", &text)]).unwrap()).await, 3);
        let including = [("app.conf", "include \"parts/all\""), ("parts/all.conf", &text)];
        assert_eq!(checked_pool_size(load(&including).unwrap()).await, 3);
    }
}

#[tokio::test]
async fn equivalent_toml_files_give_same_config() {
    for text in spellings(TOML) {
        println!("{text:?}");
        assert_eq!(checked_pool_size(load(&[("app.toml", &text)]).unwrap()).await, 3);
    }
}

#[tokio::test]
async fn section_can_be_selected_as_root_and_unselected_section_logs_warning() {
    let text = format!("Site.Blue {{\n{}}}\nUnchosen.akka {{}}", HOCON.replace("airside", "akka"));
    let config = load(&[("app.conf", &text)]).unwrap();
    assert_eq!(checked_pool_size(config.clone().section("Site.Blue").unwrap()).await, 3);
    assert_mentions(config.clone().section("Red").unwrap_err(), &["app.conf", "Red", "Site"]);
    try_start(config, Extensions::new()).unwrap();
    assert_eq!(logs::count(&["Unchosen", "section"]), 1);
}

#[tokio::test]
async fn last_override_wins_under_any_root_name() {
    let config = Config::parse(HOCON).unwrap();
    let key = "actor.deployment./Jobs.nr-of-instances";
    let set = config.set(&format!("akka.{key} = 4")).unwrap();
    assert_eq!(checked_pool_size(set.clone()).await, 4);
    assert_eq!(checked_pool_size(set.clone().with(&format!("pekko.{key}"), 5)).await, 5);
    assert_eq!(checked_pool_size(set.set(&format!("airside.{key} = null")).unwrap()).await, 1);
}

#[tokio::test]
async fn override_applies_whether_set_before_or_after_selecting_section() {
    let config = Config::parse(&format!("Blue {{\n{HOCON}}}")).unwrap();
    let key = "airside.actor.deployment./Jobs.nr-of-instances";
    assert_eq!(checked_pool_size(config.clone().section("Blue").unwrap().with(key, 4)).await, 4);
    assert_eq!(checked_pool_size(config.clone().with(key, 4).section("Blue").unwrap()).await, 4);
    assert_eq!(
        checked_pool_size(config.with(&format!("Blue.{key}"), 4).section("Blue").unwrap()).await,
        4
    );
}

#[tokio::test]
async fn environment_wins_over_file_and_overrides_win_over_environment() {
    let variables = [("AIRSIDE__ACTOR__DEFAULT_MAILBOX__MAILBOX_CAPACITY", "2"), ("SITE", "blue")];
    if !child_process::is_child_or_rerun(&variables) {
        return;
    }
    let key = "akka.actor.default-mailbox.mailbox-capacity";
    let text = format!("{key} = 1, site = ${{SITE}}, Part.{key} = 1");
    let loaded = load(&[("app.conf", &text)]).unwrap();
    assert_eq!(loaded.get("site").unwrap(), Some("blue".to_owned()));
    let table = [
        (Config::default(), None),
        (Config::parse(&text).unwrap(), Some(1)),
        (Config::from_env(), Some(2)),
        (loaded.clone(), Some(2)),
        (loaded.clone().section("Part").unwrap(), Some(2)),
        (loaded.with(key, 3), Some(3)),
    ];
    for (config, capacity) in table {
        let actor = try_start(config, Extensions::new()).unwrap().spawn("actor", worker()).unwrap();
        assert_eq!(capacity_of(&actor).await, capacity);
    }
}

#[tokio::test]
async fn error_in_environment_names_the_variable() {
    let name = "AIRSIDE__ACTOR__DEFAULT_DISPATCHER__THROUGPUT";
    if child_process::is_child_or_rerun(&[(name, "5")]) {
        let error = try_start(Config::from_env(), Extensions::new()).unwrap_err();
        assert_mentions(error, &[name, "\"throughput\""]);
    }
}

#[test]
fn application_can_read_its_own_settings() {
    let text = "app { pin = 007, debug = on, ports = [1, 2], limits { a = 1 }, secret = hunter2 }";
    let config = Config::parse(text).unwrap().with_list("app.hosts", ["a, b", "${c}"]);
    assert_eq!(config.get("app.pin").unwrap(), Some("007".to_owned()));
    let unquoted = Config::parse("seed = host:2551, key = c2VjcmV0Cg==").unwrap();
    assert_eq!(unquoted.get("seed").unwrap(), Some("host:2551".to_owned()));
    assert_eq!(unquoted.get("key").unwrap(), Some("c2VjcmV0Cg==".to_owned()));
    assert_eq!(config.get("app.debug").unwrap(), Some(true));
    assert_eq!(config.get("app.ports").unwrap(), Some(vec![1_u16, 2]));
    assert_eq!(config.get("app.hosts").unwrap(), Some(["a, b", "${c}"].map(String::from)));
    assert_eq!(config.get("app.limits").unwrap(), Some(BTreeMap::from([("a".to_owned(), 1)])));
    assert_eq!(config.get::<u8>("app.absent.too").unwrap(), None);
    assert_mentions(config.get::<u8>("app.secret").unwrap_err(), &["config text:1", "app.secret"]);
    assert!(!format!("{config:?}").contains("hunter2"));
}
