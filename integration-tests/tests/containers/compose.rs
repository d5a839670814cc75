//! The cluster that the project's compose file describes.

use std::process::Command;

use integration_tests::{Api, until};
use serde_json::json;

/// A compose project, which is taken down with its volumes when this is dropped.
struct Project(String);

fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

impl Project {
    /// Runs `docker compose`, or the program that the variable `COMPOSE` names.
    fn compose(&self, arguments: &[&str]) -> Result<String, String> {
        let program = std::env::var("COMPOSE").unwrap_or("docker compose".into());
        let mut words = program.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(["--project-name", &self.0]).args(arguments);
        command.envs(["SEED1_PORT", "SEED2_PORT", "SEED3_PORT"].map(|name| (name, "0")));
        output_of(command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")))
    }

    /// Returns the output of `docker inspect --format template` for each container of `services`.
    fn inspect(&self, services: &[&str], template: &str) -> Vec<String> {
        let ids = self.compose(&[&["ps", "--all", "--quiet"], services].concat()).unwrap();
        let mut command = Command::new("docker");
        command.args(["inspect", "--format", template]).args(ids.lines());
        output_of(&mut command).unwrap().lines().map(str::to_owned).collect()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = self.compose(&["down", "--volumes", "--timeout", "1"]);
    }
}

#[test]
#[ignore = "needs Docker with Compose, and the image from docker/build-image"]
fn the_compose_file_gives_a_cluster_that_grows_and_shrinks() {
    const NODES: [&str; 4] = ["seed1", "seed2", "seed3", "worker"];
    let project = Project(format!("airside-test-{:08x}", fastrand::u32(..)));
    project.compose(&["up", "--detach"]).unwrap();
    let api = Api::new(&project.compose(&["port", "seed1", "8558"]).unwrap());
    assert!(api.address.starts_with("127.0.0.1:"), "{}", api.address);
    let has_nodes = |nodes| api.has_members_up(nodes) && api.routees("jobs").len() == 2 * nodes;
    until("there are three seeds and a worker", || has_nodes(4));
    let health = || project.inspect(&NODES, "{{.State.Health.Status}} {{.Config.User}}");
    until("all are healthy, and none is root", || health() == ["healthy 65532:65532"; 4]);

    project.compose(&["up", "--detach", "--scale", "worker=3"]).unwrap();
    until("there are three workers", || has_nodes(6));
    assert_eq!(api.count_answers("jobs", 120).into_values().collect::<Vec<_>>(), [10; 12]);

    until("all have shards", || api.shard_owners() == 6);

    project.compose(&["stop", "worker"]).unwrap();
    assert_eq!(project.inspect(&["worker"], "{{.State.ExitCode}}"), ["0"; 3]);
    until("the workers have gone", || has_nodes(3));
    let log = project.compose(&["logs", "seed1"]).unwrap();
    assert_eq!(log.matches("member is leaving").count(), 3, "{log}");
    assert!(!log.contains("unreachable"), "{log}");

    let fence = |api: &Api| api.post("/entities/counter/a", &json!({})).1["fence"].as_u64();
    let before = fence(&api).unwrap();
    let account =
        |api: &Api, request| api.post("/entities/account/ann", &request).1["balance"].as_u64();
    assert_eq!(account(&api, json!({"op": "deposit", "amount": 5})), Some(5));
    project.compose(&["down"]).unwrap();
    project.compose(&["up", "--detach"]).unwrap();
    let api = Api::new(&project.compose(&["port", "seed1", "8558"]).unwrap());
    until("a counter answers", || fence(&api).is_some());
    assert!(fence(&api) > Some(before), "the voters' volumes should keep the fencing number");
    until("the account has its money", || account(&api, json!({"op": "balance"})) == Some(5));
}

#[test]
#[ignore = "needs Docker with Compose"]
fn the_override_file_gives_every_node_the_postgres_store() {
    let project = Project(format!("airside-test-{:08x}", fastrand::u32(..)));
    let files = ["--file", "docker-compose.yml", "--file", "docker-compose.postgres.yml"];
    let merged = project.compose(&[&files[..], &["config"]].concat()).unwrap();
    assert_eq!(merged.matches("AIRSIDE_STORE: postgres://airside").count(), 4, "{merged}");
    assert_eq!(merged.matches("condition: service_healthy").count(), 4, "{merged}");
}
