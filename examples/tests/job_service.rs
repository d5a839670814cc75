//! Runs the job-service example as a process.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

#[test]
fn job_is_answered_over_http() {
    let flags = ["--bind=127.0.0.1:0", "--http=127.0.0.1:0", "--set=jobs.bind=127.0.0.1:0"];
    let mut command = Command::new(env!("CARGO_BIN_EXE_job-service"));
    command.args(["run", "--exit-with-stdin"]).args(flags).env_clear();
    let mut service =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(service.stdout.take().unwrap()).lines();
    let url = lines.next().unwrap().unwrap().replace("taking jobs at ", "");
    let post = |job| ureq::post(&url).config().proxy(None).build().send_json(job);

    let receipt: Value =
        post(json!({"primes_below": 1000})).unwrap().body_mut().read_json().unwrap();
    assert_eq!(receipt["primes"], 168);
    assert!(matches!(post(json!({"primes_below": 1u64 << 40})), Err(ureq::Error::StatusCode(400))));
    service.wait().unwrap();
}
