//! Accounts on a simulated cluster.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{AskError, Config, Entities, ErrorKind, Node};
use tokio::time::sleep;

use crate::account::{Book, Booking, props};
use crate::ledger::Ledger;

const VOTER: &str = "10.0.0.1:2551";
const FIRST: &str = "10.0.0.2:2551";
const SECOND: &str = "10.0.0.3:2551";

async fn start(sim: &Simulation, address: &str) -> Node {
    let config = Config::default().with_list("airside.cluster.voters", [VOTER]);
    sim.start(address, Node::builder(config)).await.unwrap()
}

/// Starts a node that hosts accounts.
async fn host(sim: &Simulation, address: &str, ledger: &Ledger) -> Entities<Book> {
    start(sim, address).await.entities("accounts", props(ledger.clone())).unwrap()
}

/// Books `amount` on Alice's account, and returns the balance afterwards.
async fn book(accounts: &Entities<Book>, amount: i64) -> Result<i64, AskError> {
    let alice = accounts.get("alice");
    let timeout = Duration::from_secs(20);
    Ok(alice.ask(|reply| Book(Booking { amount }, reply), timeout).await?.balance)
}

#[test]
fn balance_survives_node_crash() {
    Simulation::run(0..3, async |sim| {
        let ledger = Ledger::open(":memory:".as_ref()).unwrap();
        start(&sim, VOTER).await;
        assert_eq!(book(&host(&sim, FIRST, &ledger).await, 100).await.unwrap(), 100);
        sim.kill(FIRST);
        let accounts = host(&sim, SECOND, &ledger).await;
        assert_eq!(book(&accounts, -30).await.unwrap(), 70);
        assert_eq!(book(&accounts, -71).await.unwrap(), 70);
    });
}

#[test]
fn fence_rejects_write_from_stale_owner() {
    Simulation::run(0..3, async |sim| {
        let ledger = Ledger::open(":memory:".as_ref()).unwrap();
        start(&sim, VOTER).await;
        let stale = host(&sim, FIRST, &ledger).await;
        book(&stale, 100).await.unwrap();
        // With its lease clock stopped, the first node does not notice that its lease expires.
        sim.stop_lease_clock(FIRST);
        sim.partition(&[FIRST], &[VOTER, SECOND]);
        let accounts = host(&sim, SECOND, &ledger).await;
        sleep(Duration::from_secs(10)).await;

        assert_eq!(book(&accounts, -100).await.unwrap(), 0);
        assert_eq!(book(&stale, -100).await.unwrap_err().kind(), ErrorKind::Failed);
    });
}
