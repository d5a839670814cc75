//! A mistake in the flags or the config gives one clear error message.

use std::net::{TcpListener, UdpSocket};

use integration_tests::until;

use crate::process::{Process, airside, free_address, run_to_end};

/// Checks that `run` with `flags` exits with `code` and one error that contains all of `words`.
#[track_caller]
fn assert_run_fails(flags: &[&str], code: i32, words: &[&str]) {
    let free =
        ["run", "--set=airside.remote.bind=127.0.0.1:0", "--set=airside.http.bind=127.0.0.1:0"];
    let (exit, _, errors) = run_to_end(airside(&[&free, flags].concat()).env("RUST_LOG", "error"));
    assert_eq!(exit, code, "{errors}");
    assert_eq!(errors.matches("error:").count(), 1, "{errors}");
    assert!(words.iter().all(|word| errors.contains(word)), "{errors}");
    assert!(!errors.contains("panic"), "{errors}");
}

pub(crate) fn new_secret() -> String {
    run_to_end(&mut airside(&["keygen"])).1
}

#[test]
fn the_error_for_a_port_in_use_names_the_address() {
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp_address = udp.local_addr().unwrap().to_string();
    let tcp_address = tcp.local_addr().unwrap().to_string();
    assert_run_fails(&["--bind", &udp_address], 1, &["UDP", &udp_address, "in use"]);
    assert_run_fails(&["--http", &tcp_address], 1, &["TCP", &tcp_address, "in use"]);
}

#[test]
fn a_bad_config_or_flag_exits_2() {
    assert_run_fails(&["--config", "no-such.conf"], 2, &["no-such.conf", "cannot read"]);
    assert_run_fails(&["--seed", "no-port"], 2, &["no-port", "HOST:PORT"]);
    assert_run_fails(&["--set", "airside.cluster.sedes=[]"], 2, &["sedes", "\"seeds\""]);
    assert_run_fails(&["--set", "airside.remote.secret=hunter2"], 2, &["airside keygen"]);
    assert_run_fails(
        &["--set", "airside.remote.secret-file=no-such"],
        2,
        &["no-such", "cannot read"],
    );
    assert_run_fails(&["--bind", "0.0.0.0:0"], 2, &["loopback", "AIRSIDE_SECRET"]);
}

#[test]
fn the_error_for_an_unknown_kind_lists_the_known_kinds() {
    let entry = "--set=airside.actor.deployment./jobs { kind = ecco, router = random }";
    assert_run_fails(&[entry], 2, &["/jobs", "\"ecco\"", "\"echo\""]);
}

#[test]
fn a_node_with_the_wrong_secret_cannot_join_and_is_reported_once() {
    let right = new_secret();
    let wrong = new_secret();
    let seed = Process::start_with(&[], &[("AIRSIDE_SECRET", &right)]);
    let outsider = Process::start_with(&["--seed", &seed.address], &[("AIRSIDE_SECRET", &wrong)]);
    let member = Process::start_with(&["--seed", &seed.address], &[("AIRSIDE_SECRET", &right)]);
    until("both nodes report the wrong secret", || {
        [&seed, &outsider].iter().all(|node| node.log().contains("same cluster secret"))
    });
    until("the node with the right secret joins", || {
        seed.api.has_members_up(2) && member.api.has_members_up(2)
    });
    assert!(outsider.api.has_members_up(1));
    for log in [seed.log(), outsider.log()] {
        assert_eq!(log.matches("WARN").count(), 1, "{log}");
        assert!(!log.contains(right.trim()));
        assert!(!log.contains(wrong.trim()));
    }
}

#[test]
fn a_secret_file_may_have_a_byte_order_mark_and_windows_line_ends() {
    let secret = new_secret();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}\r\n\r\n", secret.trim().to_uppercase())).unwrap();
    let seed = Process::start_with(&[], &[("AIRSIDE_SECRET", &secret)]);
    let other = Process::start_with(
        &["--seed", &seed.address],
        &[("AIRSIDE_SECRET_FILE", file.path().to_str().unwrap())],
    );
    until("the nodes join", || other.api.has_members_up(2));
}

#[test]
fn a_list_of_voters_is_the_same_in_a_flag_a_variable_and_an_override() {
    let voters = [free_address(), free_address(), free_address()];
    let spellings = [voters.join(","), voters.join(" "), format!("{voters:?}")];
    for list in &spellings {
        let nodes = [
            Process::start(&["--voter", list]),
            Process::start(&["--set", &format!("airside.cluster.voters={list}")]),
            Process::start_with(&[], &[("AIRSIDE__CLUSTER__VOTERS", list)]),
        ];
        for node in nodes {
            assert_eq!(node.api.json("/shards")["voters"].as_array().unwrap().len(), 3, "{list}");
        }
    }
}

#[test]
fn a_wrong_field_id_or_method_is_refused_with_an_error_in_json() {
    let folder = tempfile::tempdir().unwrap();
    let node = Process::start(&["--standalone", folder.path().to_str().unwrap()]);
    let post = |path, body| node.api.post_with(path, &[], body);
    for (response, status, word) in [
        (post("/entities/counter/a", r#"{"Add": 5}"#), 400, "Add"),
        (post("/entities/counter/jos%E9", "{}"), 400, "UTF-8"),
        (post("/ask/jos%E9", "{}"), 400, "UTF-8"),
        (post("/topics/jos%E9", "{}"), 400, "UTF-8"),
        (node.api.get("/entities/counter/a"), 405, "method"),
    ] {
        let body: serde_json::Value = serde_json::from_str(&response.1).unwrap();
        assert!(
            response.0 == status && body["error"].as_str().unwrap().contains(word),
            "{response:?}"
        );
    }
}

#[test]
fn check_config_shows_mailboxes_and_roles_and_leaves_the_programs_own_blocks_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "database.type = postgres
        small { mailbox-type = bounded, mailbox-capacity = 77 }
        akka.actor.deployment./jobs { router = random, cluster { enabled = on, use-role = gpu } }";
    std::fs::write(&file, text).unwrap();
    let mut command = airside(&["check-config", file.path().to_str().unwrap()]);
    let (code, output, errors) = run_to_end(command.env("AIRSIDE_SECERT", "x"));
    let has_row =
        |words: [&str; 2]| output.lines().any(|row| words.iter().all(|it| row.contains(it)));
    assert!(code == 0 && has_row(["small", "77"]) && has_row(["/jobs", "gpu"]), "{output}{errors}");
    assert!(errors.contains("did you mean AIRSIDE_SECRET?"), "{errors}");
}
