//! A PostgreSQL server of a test's own, and what only that store can meet.

use std::process::Command;

use integration_tests::until;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use super::{balance, deposit, post};
use crate::process::{Process, airside, free_address, run_to_end};

pub(super) struct Postgres {
    folder: TempDir,
    port: String,
}

fn free_port() -> String {
    free_address().rsplit(':').next().unwrap().to_owned()
}

impl Postgres {
    pub(super) fn create() -> Self {
        let server = Self { folder: tempdir().unwrap(), port: free_port() };
        server.start();
        server
    }

    fn control(&self, action: &str, port: &str) -> bool {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/postgres"));
        script.arg(action).arg(self.folder.path()).arg(port).status().unwrap().success()
    }

    pub(super) fn start(&self) {
        assert!(self.control("start", &self.port));
    }

    pub(super) fn crash(&self) {
        assert!(self.control("crash", ""));
    }

    pub(super) fn url(&self) -> String {
        let authority = self.folder.path().join("ca.pem");
        let query = format!("sslmode=verify-full&sslrootcert={}", authority.display());
        format!("postgres://airside:hunter2@localhost:{}/postgres?{query}", self.port)
    }

    /// Starts pgbouncer, and returns the URL that goes through it.
    pub(super) fn start_pooler(&self) -> String {
        let port = free_port();
        assert!(self.control("pool", &port));
        format!("postgres://airside:hunter2@localhost:{port}/postgres")
    }

    /// Runs a shell command in the server's folder.
    fn shell(&self, command: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", command])
                .current_dir(&self.folder)
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.control("stop", "");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_that_has_lost_commits_stops_the_shard_loudly_until_it_is_adopted() {
    let server = Postgres::create();
    let folder = tempdir().unwrap();
    let flags = ["--standalone", folder.path().to_str().unwrap(), "--store", &server.url()];
    let mut node = Process::start(&flags);
    balance(&node.api, "ann");
    deposit(&node.api, "ann", 1);
    server.crash();
    server.shell("cp -a data backup");
    server.start();
    assert_eq!(deposit(&node.api, "ann", 2), 3);

    // This is what a failover to an asynchronous standby does.
    server.crash();
    server.shell("rm -r data && mv backup data");
    server.start();
    for _ in 0..2 {
        let (status, answer) = post(&node.api, "ann", None, &json!({"op": "deposit", "amount": 4}));
        assert!(
            status >= 500 && answer.to_string().contains("the store has lost confirmed commits"),
            "{answer}"
        );
    }
    until("the error is logged", || {
        node.log().contains("ERROR the store has lost confirmed commits")
    });
    assert!(!node.log().contains("hunter2"));

    node.stop_with(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(run_to_end(&mut airside(&["store", "adopt", "--store", &server.url()])).0, 0);
    assert_eq!(balance(&Process::start(&flags).api, "ann"), 1);
}
