//! A bank on three real nodes, whose customers repeat each request until it is answered.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use integration_tests::{Api, until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::postgres::Postgres;
use super::{post, try_balance};
use crate::process::{Process, StopLoadOnDrop, airside, free_address, run_to_end};

const ACCOUNTS: usize = 30;
const CUSTOMERS: u64 = 6;

/// What the nodes and the customers share.
struct Bank {
    addresses: Vec<String>,
    /// The store of each node.
    stores: [String; 3],
    folder: TempDir,
    apis: RwLock<Vec<Api>>,
    /// What each account must have, by the answers so far.
    expected: Mutex<[i64; ACCOUNTS]>,
    answered: AtomicUsize,
    is_closed: AtomicBool,
    /// This is set if the test has ended, so that no customer waits for ever.
    is_over: AtomicBool,
}

impl Bank {
    fn start_node(&self, index: usize) -> Process {
        let data_dir = self.folder.path().join(index.to_string());
        let node = Process::start(&[
            &format!("--bind={}", self.addresses[index]),
            &format!("--voter={}", self.addresses.join(",")),
            &format!("--data-dir={}", data_dir.display()),
            &format!("--store={}", self.stores[index]),
            "--set=airside.cluster.lease=2s",
            "--set=airside.http.ask-timeout=500ms",
        ]);
        let mut apis = self.apis.write().unwrap();
        apis.resize(3, node.api.clone());
        apis[index] = node.api.clone();
        node
    }

    /// Repeats `request` at one node after another, and returns whether it was accepted.
    fn request(&self, id: usize, request: &Value, random: &mut fastrand::Rng) -> bool {
        let key = random.u64(..).to_string();
        while !self.is_over.load(Relaxed) {
            let api = self.apis.read().unwrap()[random.usize(..3)].clone();
            match post(&api, &id.to_string(), Some(&key), request) {
                (200, answer) => {
                    self.answered.fetch_add(1, Relaxed);
                    return answer["refused"].is_null();
                }
                (status, answer) => assert!([0, 503, 504].contains(&status), "{status} {answer}"),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        false
    }

    fn run_customer(&self, number: u64) {
        let mut random = fastrand::Rng::with_seed(number);
        while !self.is_closed.load(Relaxed) && !self.is_over.load(Relaxed) {
            let (id, to, amount) =
                (random.usize(..ACCOUNTS), random.usize(..ACCOUNTS), random.i64(1..100));
            let (request, bookings) = match random.u8(..4) {
                0 => (json!({"op": "deposit", "amount": amount}), vec![(id, amount)]),
                1 => (
                    json!({"op": "deposit", "amount": amount, "after_ms": random.u64(..1500)}),
                    vec![(id, amount)],
                ),
                _ => (
                    json!({"op": "transfer", "to": to.to_string(), "amount": amount}),
                    vec![(id, -amount), (to, amount)],
                ),
            };
            if self.request(id, &request, &mut random) {
                for (id, amount) in bookings {
                    self.expected.lock().unwrap()[id] += amount;
                }
            }
        }
    }

    fn wait_for_business(&self) {
        let before = self.answered.load(Relaxed);
        until("requests are answered", || self.answered.load(Relaxed) > before + 100);
    }

    /// Kills each node, freezes each node, and kills all of them.
    fn suffer_faults(&self, nodes: &mut [Process], shares_a_file: bool) {
        for (index, victim) in nodes.iter_mut().enumerate() {
            self.wait_for_business();
            victim.stop_with(Signal::SIGKILL);
            self.wait_for_business();
            *victim = self.start_node(index);
            until("every node has shards", || victim.api.shard_owners() == 3);
        }
        self.wait_for_business();
        let survivor = nodes[1].api.clone();
        nodes[0].signal(Signal::SIGSTOP);
        until("the shards have moved", || survivor.shard_owners() == 2);
        // A process that is frozen in a write to SQLite blocks the other writers.
        if !shares_a_file {
            until("every account answers", || self.balances(&survivor).iter().all(Option::is_some));
        }
        nodes[0].signal(Signal::SIGCONT);
        self.wait_for_business();

        for node in &*nodes {
            node.signal(Signal::SIGKILL);
        }
        for (index, node) in nodes.iter_mut().enumerate() {
            node.stop_with(Signal::SIGKILL);
            *node = self.start_node(index);
        }
        self.wait_for_business();
    }

    fn balances(&self, api: &Api) -> Vec<Option<i64>> {
        (0..ACCOUNTS).map(|id| try_balance(api, &id.to_string()).map(u64::cast_signed)).collect()
    }
}

/// Runs the bank through the faults of its nodes, and then through `store_fault`.
fn run_bank(stores: [String; 3], store_fault: impl FnOnce()) {
    let bank = &Bank {
        addresses: (0..3).map(|_| free_address()).collect(),
        stores,
        folder: tempdir().unwrap(),
        apis: RwLock::default(),
        expected: Mutex::new([0; ACCOUNTS]),
        answered: AtomicUsize::new(0),
        is_closed: AtomicBool::new(false),
        is_over: AtomicBool::new(false),
    };
    let mut nodes: Vec<_> = (0..3).map(|index| bank.start_node(index)).collect();
    std::thread::scope(|scope| {
        let _stop = StopLoadOnDrop(&bank.is_over);
        let customers = Vec::from_iter(
            (0..CUSTOMERS).map(|number| scope.spawn(move || bank.run_customer(number))),
        );
        bank.suffer_faults(&mut nodes, bank.stores[0].starts_with("sqlite"));
        store_fault();
        bank.wait_for_business();
        bank.is_closed.store(true, Relaxed);
        until("every request is answered", || {
            customers.iter().all(|customer| customer.is_finished())
        });
    });
    let expected = bank.expected.lock().unwrap().map(Some);
    until("every account has what the answers add up to", || {
        bank.balances(&nodes[0].api) == expected
    });
    let backlog =
        || run_to_end(&mut airside(&["store", "messages", "--json", "--store", &bank.stores[0]])).1;
    until("no stored message is left", || backlog().trim() == "[]");
    assert_eq!(bank.balances(&nodes[1].api), expected);
}

#[test]
fn a_bank_on_sqlite_balances_after_each_node_and_all_nodes_were_killed_and_one_was_frozen() {
    let folder = tempdir().unwrap();
    let store = format!("sqlite:{}", folder.path().join("bank.sqlite").display());
    run_bank([store.clone(), store.clone(), store], || {});
}

#[test]
#[ignore = "needs PostgreSQL and pgbouncer"]
fn a_bank_on_postgres_balances_after_the_same_faults_and_a_crash_of_the_database() {
    let server = Postgres::create();
    run_bank([server.url(), server.url(), server.start_pooler()], || {
        server.crash();
        server.start();
    });
}
