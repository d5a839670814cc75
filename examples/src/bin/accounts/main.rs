//! Bank accounts as entities, with balances in SQLite that survive a move to another node.
//!
//! ```sh
//! accounts run --voter 127.0.0.1:2551 --data-dir data
//! accounts run --voter 127.0.0.1:2551 --bind 127.0.0.1:2552
//! accounts ask accounts --entity alice '{"amount": 100}'
//! ```
//!
//! The nodes share the file `accounts.sqlite`, so they must run on one machine. For several
//! machines, use a database server with the same two SQL statements.

mod account;
mod ledger;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use airside::App;

#[tokio::main]
async fn main() -> ExitCode {
    App::new()
        .on_start(async |node| {
            let ledger = ledger::Ledger::open("accounts.sqlite".as_ref())?;
            node.serve_entities(&node.entities("accounts", account::props(ledger))?, account::Book);
            Ok(())
        })
        .run()
        .await
}
