//! The demo's durable entities: money that is on a node when that node is killed.

use serde::Deserialize;
use serde_json::{Value, json};

use super::POLL_INTERVAL;
use super::counters::wait_for_owners;
use crate::cli::exit::{CliError, print_line};
use crate::cli::http_client::HttpClient;

const DEPOSIT: u64 = 100;
const TRANSFER: u64 = 30;
const LATER_DEPOSIT: u64 = 5;
const DELAY_SECONDS: u64 = 3;

#[derive(Deserialize)]
struct AccountReply {
    balance: u64,
    node: String,
}

/// The ids of two accounts.
pub(super) struct Accounts {
    /// This account runs on the node that will be killed.
    payer: String,
    payee: String,
}

async fn ask(client: &HttpClient, id: &str, request: Value) -> Result<AccountReply, CliError> {
    client.post(&["entities", "account", id], request.to_string()).await
}

async fn balance(client: &HttpClient, id: &str) -> Result<AccountReply, CliError> {
    ask(client, id, json!({"op": "balance"})).await
}

/// Returns the id of an account that runs at `address`.
async fn account_on(client: &HttpClient, address: &str) -> Result<String, CliError> {
    let mut number = 1;
    while balance(client, &format!("account-{number}")).await?.node != address {
        number += 1;
    }
    Ok(format!("account-{number}"))
}

/// Books on an account of the last node.
pub(super) async fn show_bookings(
    client: &HttpClient,
    addresses: &[String],
) -> Result<Accounts, CliError> {
    wait_for_owners(client, addresses.len()).await?;
    let payer = account_on(client, &addresses[addresses.len() - 1]).await?;
    let payee = account_on(client, &addresses[0]).await?;
    ask(client, &payer, json!({"op": "deposit", "amount": DEPOSIT})).await?;
    ask(
        client,
        &payer,
        json!({"op": "deposit", "amount": LATER_DEPOSIT, "after_ms": DELAY_SECONDS * 1000}),
    )
    .await?;
    ask(client, &payer, json!({"op": "transfer", "to": payee, "amount": TRANSFER})).await?;
    print_line(format_args!(
        "\ndurable entities: {payer} runs on node {}\n  it gets {DEPOSIT}, sets a reminder to get \
         {LATER_DEPOSIT} more in {DELAY_SECONDS} s, and sends {TRANSFER} to {payee}",
        addresses.len()
    ));
    Ok(Accounts { payer, payee })
}

/// Shows the balances after the last node was killed, once the reminder and the transfer are booked.
pub(super) async fn show_balances(
    client: &HttpClient,
    accounts: &Accounts,
    addresses: &[String],
) -> Result<(), CliError> {
    let Accounts { payer, payee } = accounts;
    loop {
        let (paid, received) = (balance(client, payer).await?, balance(client, payee).await?);
        let total = paid.balance + received.balance;
        if total >= DEPOSIT + LATER_DEPOSIT {
            let number = addresses.iter().take_while(|address| **address != paid.node).count() + 1;
            print_line(format_args!(
                "{payer} has {} on node {number}, and {payee} has {}: {total} in all, of {} paid in.",
                paid.balance,
                received.balance,
                DEPOSIT + LATER_DEPOSIT
            ));
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
