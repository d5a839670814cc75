//! A client of a node's HTTP API that knows only its documented JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{EventStream, TIMEOUT};

/// A client of one node's HTTP API.
#[derive(Clone)]
pub struct Api {
    /// The address of the API, as `HOST:PORT`.
    pub address: String,
    agent: ureq::Agent,
}

/// A routee, as `/routers` lists it.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Routee {
    /// The address of the routee's node.
    pub node: String,
    /// The routee's path on that node.
    pub path: String,
    /// The number of messages that are in the routee's mailbox or being handled.
    pub depth: u64,
    /// The number of messages that the routee has taken from its mailbox.
    pub handled: u64,
}

impl Api {
    /// Creates a client of the API at `address`.
    pub fn new(address: &str) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self {
            address: address.to_owned(),
            agent: config.timeout_global(Some(TIMEOUT)).build().into(),
        }
    }

    /// Sends a GET, and returns the status and the body. The status is 0 if nothing answers.
    pub fn get(&self, path: &str) -> (u16, String) {
        status_and_body(self.agent.get(format!("http://{}{path}", self.address)).call())
    }

    /// Sends a POST with `headers`, and returns the status and the body, like [`Api::get`].
    pub fn post_with(&self, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let mut request = self.agent.post(format!("http://{}{path}", self.address));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        status_and_body(request.send(body))
    }

    /// Sends a POST, and returns the status and the JSON answer. Other text becomes a JSON string.
    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        let (status, text) = self.post_with(path, &[], &body.to_string());
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// Subscribes to the topic at `path`, and returns the events after `subscribed`.
    #[track_caller]
    pub fn subscribe(&self, path: &str) -> EventStream {
        let response = self.agent.get(format!("http://{}{path}", self.address)).call().unwrap();
        let mut events = EventStream::new(response.into_body());
        assert_eq!(events.next().unwrap().0, "subscribed");
        events
    }

    /// Sends an echo request, which must succeed. Returns the node and the routee that answered.
    #[track_caller]
    pub fn ask(&self, router: &str, sleep_ms: u64) -> (String, String) {
        let (status, answer) =
            self.post(&format!("/ask/{router}"), &json!({"text": "hi", "sleep_ms": sleep_ms}));
        assert_eq!(status, 200, "{answer}");
        assert_eq!(&answer["text"], &json!("hi"), "{answer}");
        (answer["node"].as_str().unwrap().to_owned(), answer["routee"].as_str().unwrap().to_owned())
    }

    /// Sends `count` echo requests, and counts the answers by node and routee.
    #[track_caller]
    pub fn count_answers(&self, router: &str, count: usize) -> BTreeMap<(String, String), usize> {
        let mut counts = BTreeMap::new();
        for _ in 0..count {
            *counts.entry(self.ask(router, 0)).or_default() += 1;
        }
        counts
    }

    /// Returns the JSON at `path`, or null if the answer is not JSON.
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).1).unwrap_or_default()
    }

    /// Returns the value of the first metric whose line starts with `series`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").1;
        let line = text.lines().find(|line| line.starts_with(series))?;
        let (_, value) = line.rsplit_once(' ')?;
        value.parse().ok()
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

    /// Counts the nodes that own shards of the first entity type. Returns 0 while any shard moves.
    pub fn shard_owners(&self) -> usize {
        let owners = self.json("/shards")["types"][0]["owners"].clone();
        let owners = BTreeMap::<String, usize>::deserialize(owners).unwrap_or_default();
        if owners.values().sum::<usize>() == 256 { owners.len() } else { 0 }
    }

    /// The routees of the router at `/name`.
    pub fn routees(&self, name: &str) -> Vec<Routee> {
        let routers = self.json("/routers")["routers"].as_array().cloned().unwrap_or_default();
        let router = routers.iter().find(|router| router["path"] == format!("/{name}"));
        router.map(|router| Vec::deserialize(&router["routees"]).unwrap()).unwrap_or_default()
    }
}

fn status_and_body(
    response: Result<ureq::http::Response<ureq::Body>, ureq::Error>,
) -> (u16, String) {
    match response {
        Ok(mut response) => {
            let status = response.status().as_u16();
            (status, response.body_mut().read_to_string().unwrap_or_default())
        }
        Err(error) => (0, error.to_string()),
    }
}
