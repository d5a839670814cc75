//! A bank under random faults of its nodes, its network and its store.
//!
//! Customers repeat each request with its key until it is answered. In the end every account must
//! have what the answers add up to, and every answer must be a line of the account's statement.

mod account;
mod branch;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use airside::testkit::Simulation;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use self::account::{AccountMessage, FEE, FeesMessage, Receipt, Request};
use self::branch::Bank;
use crate::chaos::schedule::seeds;
use crate::harness::*;

const ACCOUNTS: usize = 8;
const CUSTOMERS: u64 = 6;

fn account_id(number: usize) -> String {
    format!("account-{number}")
}

/// What the customers have been told.
#[derive(Default)]
struct Records {
    balances: BTreeMap<String, i64>,
    fees: i64,
    receipts: Vec<(String, Receipt)>,
}

struct Customer<'a> {
    bank: &'a Bank,
    records: &'a RefCell<Records>,
    random: fastrand::Rng,
}

impl Customer<'_> {
    /// Repeats `request` at one branch after another, and returns whether it was accepted.
    async fn request(&mut self, id: &str, request: Request) -> bool {
        let key = self.random.u64(..).to_string();
        loop {
            let accounts = self.bank.branch(self.random.usize(..)).accounts;
            let message = |reply| AccountMessage::Request(request.clone(), reply);
            let receipt = match request {
                Request::Balance => accounts.get(id).ask(message, secs(1)).await,
                _ => accounts.ask_once(id, &key, message, secs(1)).await,
            };
            sleep(millis(self.random.u64(1..100))).await;
            if let Ok(receipt) = receipt {
                self.records.borrow_mut().receipts.push((id.to_owned(), receipt));
                return receipt.is_accepted;
            }
        }
    }

    fn expect(&self, id: &str, amount: i64) {
        *self.records.borrow_mut().balances.entry(id.to_owned()).or_default() += amount;
    }

    async fn do_business(&mut self) {
        let [id, to] = [(); 2].map(|()| account_id(self.random.usize(..ACCOUNTS)));
        let amount = self.random.i64(1..100);
        match self.random.u8(..8) {
            0 => drop(self.request(&id, Request::Balance).await),
            1 => {
                self.request(&id, Request::Deposit(3 * amount)).await;
                self.expect(&id, 3 * amount);
            }
            2 | 3 => {
                let (name, delay) =
                    (self.random.u64(..).to_string(), self.random.u64(..300).pow(2) / 30);
                self.request(&id, Request::DepositLater { name: name.clone(), amount, delay })
                    .await;
                let is_cancelled =
                    self.random.bool() && self.request(&id, Request::CancelDeposit { name }).await;
                self.expect(&id, if is_cancelled { 0 } else { amount });
            }
            _ => {
                if self.request(&id, Request::Transfer { to: to.clone(), amount }).await {
                    self.expect(&id, -amount - FEE);
                    self.expect(&to, amount);
                    self.records.borrow_mut().fees += FEE;
                }
            }
        }
    }
}

/// Runs the customers through the faults of one seed, and audits the bank.
async fn run_trial(sim: &Simulation) {
    let bank = Bank::start(sim).await;
    let records = RefCell::new(Records::default());
    let is_open = Cell::new(true);
    let customers = (0..CUSTOMERS).map(async |number| {
        let random = fastrand::Rng::with_seed(sim.seed() * CUSTOMERS + number);
        let mut customer = Customer { bank: &bank, records: &records, random };
        while is_open.get() {
            customer.do_business().await;
        }
    });
    let faults = async {
        bank.suffer_faults().await;
        sleep(secs(3)).await;
        is_open.set(false);
    };
    let business = async { tokio::join!(biased; join_all(customers), faults) };
    timeout(LONG, business).await.expect("every request is answered in the end");

    // This is longer than any reminder, late call or postponement.
    sleep(secs(12)).await;
    audit(&bank, records.into_inner()).await;
    assert_eq!((sim.stored_messages(), sim.stored_dead_letters()), (0, 0));
}

async fn audit(bank: &Bank, records: Records) {
    let branch = bank.branch(0);
    let statements = branch.auditor.view(LONG).await.unwrap();
    assert_eq!(statements.violations, [""; 0]);
    assert_eq!(branch.fees.ask(FeesMessage::Total, LONG).await.unwrap(), records.fees);
    let statement_of =
        |id: &str| [&[0][..], statements.balances.get(id).map_or(&[][..], Vec::as_slice)].concat();
    for id in (0..ACCOUNTS).map(account_id) {
        let account = branch.accounts.get(&id);
        // The next instance has what the store has.
        account.stop().await;
        let last = account
            .ask(|reply| AccountMessage::Request(Request::Balance, reply), LONG)
            .await
            .unwrap();
        assert_eq!(
            last.balance,
            records.balances.get(&id).copied().unwrap_or(0),
            "the balance of {id}"
        );
        assert_eq!(statement_of(&id)[last.bookings..], [last.balance], "the statement of {id}");
    }
    for (id, receipt) in &records.receipts {
        assert_eq!(
            statement_of(id).get(receipt.bookings),
            Some(&receipt.balance),
            "a receipt of {id}"
        );
    }
    assert!(records.receipts.len() >= CUSTOMERS as usize);
}

#[test]
fn under_random_faults_a_bank_balances_to_the_cent() {
    Simulation::run(seeds(), async |sim| run_trial(&sim).await);
}

#[test]
fn a_seed_replays_every_datagram_and_commit_of_the_bank() {
    let mut runs = Vec::new();
    Simulation::run([1, 1], async |sim| {
        run_trial(&sim).await;
        runs.push((sim.fingerprint(), sim.store_commits()));
    });
    assert!(runs.windows(2).all(|pair| pair[0] == pair[1]), "{runs:?}");
}
