//! The built-in accounts, on real stores.

mod bank;
mod commands;
mod postgres;
mod standalone;

use integration_tests::{Api, until};
use serde_json::{Value, json};

/// Sends a request to the account `id`, and returns the status and the answer.
fn post(api: &Api, id: &str, key: Option<&str>, request: &Value) -> (u16, Value) {
    let headers = Vec::from_iter(key.map(|key| ("Idempotency-Key", key)));
    let (status, text) =
        api.post_with(&format!("/entities/account/{id}"), &headers, &request.to_string());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

fn try_balance(api: &Api, id: &str) -> Option<u64> {
    post(api, id, None, &json!({"op": "balance"})).1["balance"].as_u64()
}

/// Waits until the account answers, and returns its balance.
fn balance(api: &Api, id: &str) -> u64 {
    let mut balance = None;
    until("the account answers", || {
        balance = try_balance(api, id);
        balance.is_some()
    });
    balance.unwrap()
}

fn deposit(api: &Api, id: &str, amount: u64) -> u64 {
    let (status, answer) = post(api, id, None, &json!({"op": "deposit", "amount": amount}));
    assert_eq!(status, 200, "{answer}");
    answer["balance"].as_u64().unwrap()
}
