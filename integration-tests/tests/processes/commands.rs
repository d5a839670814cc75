//! The commands besides `run`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use integration_tests::until;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::mistakes::new_secret;
use crate::process::{Process, airside, run_to_end};

const CONFIG: &str = r#"
Shop {
  writers {
    type = Dispatcher
    executor = "thread-pool-executor"
    thread-pool-executor.fixed-pool-size = 3
    throughput = 7
    mailbox-capacity = 50
  }
  akka.actor.deployment {
    /picker { router = random, nr-of-instances = 5 }
  }
}
"#;

/// Runs `check-config` on a file called `shop.conf` that holds `text`.
fn check(text: &str, flags: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shop.conf"), text).unwrap();
    let arguments = [&["check-config", "shop.conf", "--section", "Shop"], flags].concat();
    run_to_end(airside(&arguments).current_dir(&folder))
}

#[test]
fn check_config_gives_the_same_report_for_equivalent_files() {
    let expected = json!({
        "dispatchers": {"writers": {
            "type": "Dispatcher", "executor": "thread-pool-executor", "threads": 3,
            "throughput": 7, "mailbox": "bounded", "capacity": 50
        }},
        "mailboxes": {},
        "routers": {"/picker": {"strategy": "random", "instances": 5, "cluster": false}},
        "warnings": []
    });
    for text in [
        CONFIG.to_owned(),
        format!("\u{feff}{}", CONFIG.replace('\n', "\r\n")),
        CONFIG.replace('=', ":"),
        CONFIG.replace("= 7", "= \"7\" # 每个线程处理的消息数"),
        CONFIG.replace("= 7", "= ${seven}") + "seven = 7",
    ] {
        let (code, report, errors) = check(&text, &["--json"]);
        assert_eq!(code, 0, "{errors}");
        assert_eq!(serde_json::from_str(&report).ok(), Some(expected.clone()), "{errors}");
    }
    let (_, report, _) = check(CONFIG, &["--set", "writers.throughput=9", "--json"]);
    assert!(report.contains("\"throughput\": 9"));
}

#[test]
fn check_config_exits_2_and_names_the_file_and_the_mistake() {
    for (text, words) in [
        (CONFIG.replace("= 7", "= lots"), "throughput"),
        (CONFIG.replace("throughput", "througput"), "\"throughput\""),
        (CONFIG.replace("\"thread-pool-executor\"", "steam"), "steam"),
        (CONFIG.to_owned() + "}", ":14"),
        (CONFIG.replacen('}', "", 1), "shop.conf:"),
        (CONFIG.to_owned() + "include required(\"absent.conf\")", "absent.conf"),
    ] {
        let (code, _, errors) = check(&text, &[]);
        assert_eq!(code, 2, "{errors}");
        assert!(errors.contains("shop.conf"), "{errors}");
        assert!(errors.contains(words), "{errors}");
    }
}

#[test]
fn check_config_warns_of_a_non_loopback_address_without_a_secret() {
    let bind = "--set=airside.remote.bind=0.0.0.0:2551";
    let secret = format!("--set=airside.remote.secret={}", new_secret().trim());
    for (flags, warnings) in [(&[bind][..], 1), (&[bind, &secret], 0)] {
        let (code, _, errors) = check(CONFIG, flags);
        assert_eq!(code, 0, "{errors}");
        assert_eq!(errors.matches("cluster secret").count(), warnings, "{errors}");
    }
}

#[test]
fn a_node_runs_from_a_config_section_and_the_client_commands_show_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CONFIG).unwrap();
    let node = Process::start(&[
        "--config",
        file.path().to_str().unwrap(),
        "--section",
        "Shop",
        "--role",
        "a\tb",
    ]);
    assert_eq!(node.api.count_answers("picker", 200).len(), 5);

    let client = |words: &[&str]| {
        run_to_end(&mut airside(&[words, &["--http", &node.api.address]].concat()))
    };
    let members = client(&["members"]).1;
    assert_eq!(members.lines().count(), 2, "{members}");
    assert!(members.contains(&node.address), "{members}");
    assert!(members.contains("a\\tb"), "{members}");
    assert_eq!(client(&["routers"]).1.matches("random").count(), 5);
    assert_eq!(
        serde_json::from_str::<Value>(&client(&["members", "--json"]).1).unwrap(),
        node.api.json("/members")
    );
    assert!(client(&["ask", "picker", r#"{"text": "hello"}"#]).1.contains("\"text\": \"hello\""));
    assert_eq!(client(&["ask", "nobody", "{}"]).0, 1);
    assert_eq!(client(&["ask", "picker", "{"]).0, 2);
}

fn pid_in(line: &str) -> Option<Pid> {
    line.split_once("pid ").map(|(_, pid)| Pid::from_raw(pid.parse().unwrap()))
}

#[test]
fn the_demo_shows_every_strategy_and_leaves_no_process() {
    let (code, shown, errors) = run_to_end(&mut airside(&["demo"]));
    assert_eq!(code, 0, "{shown}");
    assert_eq!(errors.as_str(), "", "{shown}");
    for strategy in ["round-robin", "random", "smallest-mailbox", "broadcast", "scatter-gather"] {
        assert!(shown.contains(&format!("\n{strategy}: ")), "{shown}");
    }
    assert!(shown.contains(" has 75 on node ") && shown.contains("105 in all, of 105"), "{shown}");
    let pids: Vec<_> = shown.lines().filter_map(pid_in).collect();
    assert_eq!(pids.len(), 3);
    assert!(pids.iter().all(|pid| kill(*pid, None).is_err()));
}

#[test]
fn an_interrupted_demo_leaves_no_process() {
    let mut demo = airside(&["demo"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let pids: Vec<_> = lines.filter_map(|line| pid_in(&line.unwrap())).take(3).collect();
    kill(Pid::from_raw(demo.id().try_into().unwrap()), Signal::SIGINT).unwrap();
    until("the demo ends", || demo.try_wait().unwrap().is_some());
    assert_eq!(demo.wait().unwrap().code(), Some(1));
    assert_eq!(pids.len(), 3);
    assert!(pids.iter().all(|pid| kill(*pid, None).is_err()));
}
