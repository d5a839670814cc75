//! A client of a node's HTTP API that knows only its documented JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::TIMEOUT;

/// One node's API.
#[derive(Clone)]
pub struct Api {
    /// As `HOST:PORT`.
    pub address: String,
    agent: ureq::Agent,
}

/// A routee, as `/routers` lists it.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Routee {
    /// Its node's address.
    pub node: String,
    /// Its path there.
    pub path: String,
    /// Its messages that are queued or running.
    pub depth: u64,
    /// The messages that it has taken.
    pub handled: u64,
}

impl Api {
    /// The API at `address`.
    pub fn new(address: &str) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self {
            address: address.to_owned(),
            agent: config.timeout_global(Some(TIMEOUT)).build().into(),
        }
    }

    /// The status and body of a GET. The status is 0 if nothing answers.
    pub fn get(&self, path: &str) -> (u16, String) {
        outcome(self.agent.get(format!("http://{}{path}", self.address)).call())
    }

    /// As `get`, for a POST with these headers.
    pub fn post_with(&self, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let request = self.agent.post(format!("http://{}{path}", self.address));
        outcome(
            headers.iter().fold(request, |it, (name, value)| it.header(*name, *value)).send(body),
        )
    }

    /// The status and JSON answer of a POST.
    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        let (status, text) = self.post_with(path, &[], &body.to_string());
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// The node and routee that answer an echo request, which must succeed.
    #[track_caller]
    pub fn ask(&self, router: &str, sleep_ms: u64) -> (String, String) {
        let (status, answer) =
            self.post(&format!("/ask/{router}"), &json!({"text": "hi", "sleep_ms": sleep_ms}));
        assert_eq!((status, &answer["text"]), (200, &json!("hi")), "{answer}");
        (answer["node"].as_str().unwrap().to_owned(), answer["routee"].as_str().unwrap().to_owned())
    }

    /// How many of `count` requests each routee answers.
    #[track_caller]
    pub fn count_answers(&self, router: &str, count: usize) -> BTreeMap<(String, String), usize> {
        let mut counts = BTreeMap::new();
        (0..count).for_each(|_| *counts.entry(self.ask(router, 0)).or_default() += 1);
        counts
    }

    /// The JSON at `path`, or null.
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).1).unwrap_or_default()
    }

    /// The status of each member, by address.
    pub fn members(&self) -> BTreeMap<String, String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let members = self.json("/members")["members"].as_array().cloned().unwrap_or_default();
        members.iter().map(|member| (text(&member["address"]), text(&member["status"]))).collect()
    }

    /// Whether there are exactly `count` members, and all are up.
    pub fn has_members_up(&self, count: usize) -> bool {
        let members = self.members();
        members.len() == count && members.values().all(|status| status == "up")
    }

    /// How many nodes own shards of the first entity type. It is 0 while any shard moves.
    pub fn shard_owners(&self) -> usize {
        let owners = self.json("/shards")["types"][0]["owners"].clone();
        let owners = BTreeMap::<String, usize>::deserialize(owners).unwrap_or_default();
        if owners.values().sum::<usize>() == 256 { owners.len() } else { 0 }
    }

    /// The routees of the router at `/name`.
    pub fn routees(&self, name: &str) -> Vec<Routee> {
        let routers = self.json("/routers")["routers"].as_array().cloned().unwrap_or_default();
        let router = routers.iter().find(|router| router["path"] == format!("/{name}"));
        router.map(|it| Vec::deserialize(&it["routees"]).unwrap()).unwrap_or_default()
    }
}

fn outcome(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> (u16, String) {
    match response {
        Ok(mut it) => (it.status().as_u16(), it.body_mut().read_to_string().unwrap_or_default()),
        Err(error) => (0, error.to_string()),
    }
}
