//! The account entity and its messages.

use airside::{Actor, Context, Entity, EntityProps, Failure, RemoteMessage, ReplyTo};
use serde::{Deserialize, Serialize};

use crate::ledger::Ledger;

/// A deposit or a withdrawal.
#[derive(Serialize, Deserialize)]
pub(crate) struct Booking {
    /// The amount to add to the balance. It is negative for a withdrawal.
    pub amount: i64,
}

/// The reply to a booking: whether it was made, and the balance afterwards.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub booked: bool,
    pub balance: i64,
}

/// Asks an account to make a booking.
#[derive(Serialize, Deserialize)]
pub(crate) struct Book(pub Booking, pub ReplyTo<Receipt>);

impl RemoteMessage for Book {
    const NAME: &'static str = "accounts.book";
}

/// The entity for one account. It keeps the balance in memory and saves each change.
pub(crate) struct Account {
    entity: Entity,
    ledger: Ledger,
    balance: i64,
}

/// Returns the props of an account. SQLite calls block, so accounts use the blocking dispatcher.
pub(crate) fn props(ledger: Ledger) -> EntityProps<Account> {
    let open = async |entity: Entity, ledger: Ledger| {
        Ok(Account { balance: ledger.take_over(&entity)?, entity, ledger })
    };
    EntityProps::new_with(ledger, open)
        .with_dispatcher("airside.actor.default-blocking-io-dispatcher")
}

impl Actor for Account {
    type Message = Book;

    async fn handle(
        &mut self,
        Book(booking, reply): Book,
        _: &mut Context<Self>,
    ) -> Result<(), Failure> {
        let balance = self.balance.checked_add(booking.amount).filter(|balance| *balance >= 0);
        if let Some(balance) = balance {
            self.ledger.save(&self.entity, balance)?;
            self.balance = balance;
        }
        reply.send(Receipt { booked: balance.is_some(), balance: self.balance });
        Ok(())
    }
}
