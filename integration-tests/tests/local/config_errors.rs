//! Config errors: each error says where the mistake is, and no setting is ignored silently.

use airside_core::{Config, Extensions};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::config_sources::load;
use crate::logs;
use crate::systems::*;
use crate::worker::worker;

/// Asserts that loading `files` or starting a system with them fails, and returns the error text.
fn load_error(files: &[(&str, &str)]) -> String {
    let started = load(files).and_then(|config| try_start(config, Extensions::new()));
    started.expect_err(files[0].1).to_string()
}

#[tokio::test]
async fn error_for_wrong_key_or_value_names_line_and_allowed_values() {
    let table: [(_, &[_]); 11] = [
        ("throughput = lots", &["mine.throughput", "whole number", "lots"]),
        ("throughput = 1.5", &["mine.throughput"]),
        ("throughput = [1]", &["mine.throughput"]),
        ("throughput { a = 1 }", &["mine.throughput"]),
        ("througput = 5", &["mine.througput", "\"throughput\""]),
        ("executor = spoon-join-executor", &["mine.executor", "spoon", "\"fork-join-executor\""]),
        ("fork-join-executor = 4", &["mine.fork-join-executor", "block"]),
        ("fork-join-executor.paralelism-min = 4", &["\"parallelism-min\""]),
        ("fork-join-executor.parallelism-factor = NaN", &["parallelism-factor"]),
        ("throughput-deadline-time = -5s", &["throughput-deadline-time", "duration"]),
        ("mailbox-push-timeout-time = -ish", &["mailbox-push-timeout-time", "duration"]),
    ];
    for (line, parts) in table {
        let text = format!("mine {{\n  type = Dispatcher\n  {line}\n}}\n");
        assert_mentions(load_error(&[("app.conf", &text)]), &[parts, &["app.conf:3"]].concat());
        let including = [("app.conf", "\ninclude \"part.conf\""), ("part.conf", &text)];
        assert_mentions(load_error(&including), &[parts, &["part.conf:3"]].concat());
    }
}

#[tokio::test]
async fn error_for_misspelt_key_under_root_suggests_closest_key() {
    let table = [
        ("airside.actr.deployment {}", "\"actor\""),
        ("airside.actor.deploymnet {}", "\"deployment\""),
        ("airside.actor.default-dispacher.type = Dispatcher", "\"default-dispatcher\""),
        ("airside.actor.default-mailbox.capacity = 1", "-capacity\""),
        ("airside.actor.deployment./a.nr-of-instance = 1", "\"nr-of-instances\""),
        ("airside.actor.deployment./a.resizer.uper-bound = 1", "\"upper-bound\""),
        ("airside.actor.deployment./a.cluster.enable = on", "\"enabled\""),
        ("airside.actor.deployment./a.pool-dispatcher.througput = 1", "\"throughput\""),
        ("airside.actor.default-dispatcher.througput = 1", "\"throughput\""),
        ("airside = 1", "block"),
    ];
    for (text, part) in table {
        assert_mentions(load_error(&[("app.conf", text)]), &["app.conf:1", part]);
    }
}

#[tokio::test]
async fn toml_error_names_file_and_key_or_line() {
    let table: [(_, &[_]); 3] = [
        ("[mine]\ntype = 'Dispatcher'\nthroughput = 'lots'", &["mine.throughput", "lots"]),
        ("[mine]\ntype = 'Dispatcher'\nthrougput = 1", &["\"throughput\""]),
        ("[mine]\ntype = 'Dispatcher'\nthroughput = lots", &["line 3"]),
    ];
    for (text, parts) in table {
        assert_mentions(load_error(&[("app.toml", text)]), &[parts, &["app.toml"]].concat());
    }
}

#[tokio::test]
async fn syntax_error_names_file_and_line() {
    let table = [
        "a { b = 1 }\n}\nc = 2",
        "a = 1\nb {\nc = 2",
        "a = 1\n]\nc = 2",
        "a = 1\nb = 2 ]\nc = 2",
        "a = 1\nb = [1,\n2",
        "a = 1\nb = \"open\nc = 2",
        "a = 1\nb = \"\"\"open\nc = 2",
        "a = 1\nb = 2 c = 3",
        "a = 1\n# old Mac\rb = 2\r",
        "a = 1\nb:2 c:3",
        "a = 1\nb = # forgotten\nc=3",
        "a {\nb = [1\n}",
        "a = 1\nb：2",
        "a = 1\nb = ${nowhere}",
        "a = 1\nb = ${b}",
        "a = 1\ninclude required(\"absent\")",
        "a = 1\ninclude \"app.conf\"",
    ];
    for text in table {
        assert_mentions(load_error(&[("app.conf", text)]), &["app.conf:2"]);
        let including = [("top.conf", "include \"app.conf\""), ("app.conf", text)];
        assert_mentions(load_error(&including), &["app.conf:2"]);
    }
}

#[test]
fn error_for_unreadable_file_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let contents = [("latin.conf", b"# gr\xf6\xdfe".to_vec()), ("big.conf", vec![b' '; 2 << 20])];
    for (name, bytes) in &contents {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    for (name, part) in [("latin.conf", "UTF-8"), ("big.conf", "1 MiB"), ("no.conf", "read")] {
        assert_mentions(Config::load(folder.path().join(name)).unwrap_err(), &[name, part]);
    }
}

#[test]
fn very_deep_nesting_is_rejected_without_stack_overflow() {
    let depth = 50_000;
    let chain: String = (0..5_000).map(|link| format!("a{link} = ${{a{}}}\n", link + 1)).collect();
    let texts = [
        format!("{}{}", "a {".repeat(depth), "}".repeat(depth)),
        format!("a = {}{}", "[".repeat(depth), "]".repeat(depth)),
        format!("{}a = 1", "a.".repeat(depth)),
        chain,
    ];
    for text in &texts {
        assert_mentions(load(&[("app.conf", text)]).unwrap_err(), &["app.conf"]);
    }
    for text in &texts[1..3] {
        assert_mentions(load(&[("app.toml", text)]).unwrap_err(), &["app.toml"]);
    }
}

#[test]
fn exponentially_growing_substitutions_are_rejected_before_expansion() {
    let table = [
        ("a0 = x", "aNEXT = ${aLAST}${aLAST}"),
        ("a0 = []", "aNEXT = [${aLAST}, ${aLAST}]"),
        ("a0 {}", "aNEXT { left = ${aLAST}, right = ${?aLAST} }"),
        ("a0.b = x", "aNEXT.b = ${cLAST.b}${cLAST.b}, cLAST = ${aLAST}"),
        ("a40 = x", "aLAST = ${aNEXT}${aNEXT}"),
        ("a = x", "a = ${a}${a}"),
    ];
    for (first, line) in table {
        let numbered =
            |n: u32| line.replace("LAST", &n.to_string()).replace("NEXT", &(n + 1).to_string());
        let lines: Vec<_> = (0..40).map(numbered).collect();
        let text = format!("{first}\n{}", lines.join("\n"));
        assert_mentions(load_error(&[("app.conf", &text)]), &["app.conf:", "4 MiB"]);
        let including = [("app.conf", "inner { include \"part.conf\" }"), ("part.conf", &text)];
        assert_mentions(load_error(&including), &["part.conf:", "4 MiB"]);
    }
    assert_mentions(start_error(&"a += 1\n".repeat(50_000)), &["1000 substitutions"]);
}

#[test]
fn values_and_blocks_can_be_extended_many_times() {
    let config = Config::parse(&format!("path = x\n{}", "path = ${path}x\n".repeat(100))).unwrap();
    assert_eq!(config.get("path").unwrap(), Some("x".repeat(101)));
    let derived_blocks: String =
        (0..200).map(|n| format!("d{} = ${{d{n}}} {{ throughput = {n} }}\n", n + 1)).collect();
    let config = Config::parse(&format!("d0.type = Dispatcher\n{derived_blocks}"));
    assert_eq!(config.unwrap().get("d200.type").unwrap(), Some("Dispatcher".to_owned()));
}

#[tokio::test]
async fn key_without_effect_logs_one_warning() {
    let table = [
        ("akka.jvm-shutdown-hooks = off", "airside.jvm-shutdown-hooks"),
        ("akka.actor.allow-java-serialization = on", "actor.allow-java-serialization"),
        ("jvm { type = Dispatcher, shutdown-timeout = 1s }", "jvm.shutdown-timeout"),
        ("airsdie.actor {}", "airsdie"),
        ("fork-join-executor.parallelism-max = 1", " fork-join-executor: not read"),
        ("akka.actor.deployment.default.pool-dispatcher.throughput = 1", "default.pool-dispatcher"),
        ("akka.actor.deployment./far.remote = \"akka://x\"", "/far.remote"),
        ("unpicked.thread-pool-executor.fixed-pool-size = 1", "unpicked.thread-pool-executor"),
        ("affine.executor = affinity-pool-executor", "affine.executor"),
    ];
    for (text, key) in table {
        threaded_system(text);
        assert_eq!(logs::count(&["WARN", "config text:1", key]), 1, "{text}");
    }
}

#[tokio::test]
async fn block_that_may_belong_to_application_is_validated_on_first_use() {
    let system = threaded_system(
        "database { type = postgres }
         vague { througput = 1 }
         tardy { throughput = 1, shutdown-timeout = 1s }
         prompt { type = Dispatcher, shutdown-timeout = 1s }",
    );
    let spawn = |name| system.spawn(name, worker().with_dispatcher(name));
    assert_mentions(spawn("database").unwrap_err(), &["config text:1", "PinnedDispatcher"]);
    assert_mentions(spawn("vague").unwrap_err(), &["config text:2", "\"throughput\""]);
    for name in ["tardy", "prompt"] {
        spawn(name).unwrap();
        assert_eq!(logs::count(&[&format!("{name}.shutdown-timeout")]), 1, "{name}");
    }
}

/// The fragments from which random config texts are built.
const SYNTAX_PIECES: &[&str] = &[
    "{", "}", "[", "]", "=", ":", "+=", ",", ".", "\n", "\r\n", " ", "\"", "\"\"\"", "#", "//",
    "\\", "${a}", "${?b}", "${", "a", "b", "a = 1\n", "null", "\"\"", "include", "名", "\u{feff}",
    "\0",
];

/// The keys that are set to random values.
const KEYS: &[&str] = &[
    "airside.log-dead-letters",
    "airside.log-dead-letters-suspend-duration",
    "airside.actor.blocked-warning-after",
    "airside.actor.default-dispatcher",
    "airside.actor.default-mailbox.mailbox-capacity",
    "airside.actor.default-mailbox.mailbox-push-timeout-time",
    "airside.actor.default-mailbox.stash-capacity",
    "airside.actor.default-dispatcher.type",
    "airside.actor.default-dispatcher.throughput",
    "airside.actor.default-dispatcher.throughput-deadline-time",
    "airside.actor.default-dispatcher.thread-pool-executor.keep-alive-time",
    "airside.actor.default-dispatcher.fork-join-executor.parallelism-factor",
    "airside.actor.deployment./a.within",
    "airside.actor.deployment./a.routees.paths",
    "airside.actor.deployment./a.resizer.rampup-rate",
];

/// Generates numbers and durations of any size, and some unusual strings.
fn value() -> impl Strategy<Value = String> {
    let unusual = ["", "NaN", "inf", "-inf", "on", "-", "1e999", "1e308d", "NaNs", "名", "\0"];
    prop_oneof![
        "-?[0-9]{1,24}(\\.[0-9]{1,3})?(e-?[0-9]{1,3})? ?(ns|us|ms|s|m|h|d|名)?",
        prop::sample::select(unusual.map(String::from).to_vec()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        cases: test_size(300, 100_000),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_rejected_or_parsed_to_its_last_line(
        pieces in prop::collection::vec(prop::sample::select(SYNTAX_PIECES), 0..10),
    ) {
        if let Ok(config) = Config::parse(&format!("first = 1\n{}\nlast = 2", pieces.concat())) {
            prop_assert_eq!((config.get("first"), config.get("last")), (Ok(Some(1)), Ok(Some(2))));
        }
    }

    #[test]
    fn any_value_is_accepted_or_error_names_its_key(
        key in prop::sample::select(KEYS),
        value in value(),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _entered = runtime.enter();
        match try_start(Config::default().with(key, value), Extensions::new()) {
            Ok(system) => {
                system.spawn("a", worker()).unwrap();
            }
            Err(error) => assert_mentions(error, &["override", key]),
        }
    }
}
