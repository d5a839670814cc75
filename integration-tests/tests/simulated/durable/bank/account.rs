//! The bank's entities and its projection.

use std::collections::BTreeMap;

use airside::{
    Durable, DurableContext, Failure, Projection, RemoteMessage, ReplyTo, State, StoredEvent,
};
use serde::{Deserialize, Serialize};

use crate::harness::millis;

/// What a transfer costs.
pub(super) const FEE: i64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Balance,
    Deposit(i64),
    /// Deposits the amount after so many milliseconds, through the reminder of that name.
    DepositLater {
        name: String,
        amount: i64,
        delay: u64,
    },
    /// Cancels that reminder. It is refused if the reminder has fired.
    CancelDeposit {
        name: String,
    },
    Transfer {
        to: String,
        amount: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) is_accepted: bool,
    /// How often the balance has changed.
    pub(super) bookings: usize,
    pub(super) balance: i64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum AccountMessage {
    Request(Request, ReplyTo<Receipt>),
    /// `number` counts the transfers from that account to this one.
    Credit {
        from: String,
        number: u32,
        amount: i64,
    },
    LaterDeposit {
        name: String,
        amount: i64,
    },
}

impl RemoteMessage for AccountMessage {
    const NAME: &'static str = "bank.account";
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct AccountState {
    balance: i64,
    bookings: usize,
    sent: BTreeMap<String, u32>,
    received: BTreeMap<String, u32>,
    later_deposits: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum AccountEvent {
    Balance(i64),
    /// A message came twice or out of order, or a reminder fired that should not have.
    Violation(String),
}

pub(super) struct Account;

fn book(
    state: &mut AccountState,
    amount: i64,
    ctx: &mut DurableContext<Account>,
) -> Result<(), Failure> {
    state.balance += amount;
    state.bookings += 1;
    ctx.emit(&AccountEvent::Balance(state.balance))
}

fn remove_later_deposit(state: &mut AccountState, name: &str) -> bool {
    state.later_deposits.extract_if(.., |later| later == name).count() == 1
}

fn handle_request(
    request: Request,
    state: &mut State<AccountState>,
    ctx: &mut DurableContext<Account>,
) -> Result<bool, Failure> {
    match request {
        Request::Balance => {}
        Request::Deposit(amount) => book(state, amount, ctx)?,
        Request::DepositLater { name, amount, delay } => {
            state.later_deposits.push(name.clone());
            ctx.remind(
                &name,
                millis(delay),
                AccountMessage::LaterDeposit { name: name.clone(), amount },
            )?;
        }
        Request::CancelDeposit { name } => {
            ctx.cancel_reminder(&name);
            return Ok(remove_later_deposit(state, &name));
        }
        Request::Transfer { amount, .. } if state.balance < amount + FEE => return Ok(false),
        Request::Transfer { to, amount } => {
            book(state, -amount - FEE, ctx)?;
            let number = state.sent.entry(to.clone()).or_default();
            *number += 1;
            ctx.send::<Account>(
                &to,
                AccountMessage::Credit { from: ctx.id().into(), number: *number, amount },
            )?;
            ctx.send_to_singleton::<Fees>(FeesMessage::Add(FEE))?;
        }
    }
    Ok(true)
}

impl Durable for Account {
    const NAME: &'static str = "account";
    type Message = AccountMessage;
    type State = AccountState;
    type Event = AccountEvent;

    async fn handle(
        &mut self,
        message: AccountMessage,
        state: &mut State<AccountState>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match message {
            AccountMessage::Request(request, reply) => {
                let is_accepted = handle_request(request, state, ctx)?;
                reply.send(Receipt {
                    is_accepted,
                    bookings: state.bookings,
                    balance: state.balance,
                });
                Ok(())
            }
            AccountMessage::Credit { from, number, amount } => {
                let last = state.received.insert(from.clone(), number).unwrap_or(0);
                if number != last + 1 {
                    ctx.emit(&AccountEvent::Violation(format!(
                        "transfer {number} from {from} came after {last}"
                    )))?;
                }
                book(state, amount, ctx)
            }
            AccountMessage::LaterDeposit { name, amount } => {
                if !remove_later_deposit(state, &name) {
                    ctx.emit(&AccountEvent::Violation(format!("the reminder {name} was not set")))?;
                }
                book(state, amount, ctx)
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum FeesMessage {
    Add(i64),
    Total(ReplyTo<i64>),
}

impl RemoteMessage for FeesMessage {
    const NAME: &'static str = "bank.fees";
}

pub(super) struct Fees;

impl Durable for Fees {
    const NAME: &'static str = "fees";
    const SINGLETON: bool = true;
    type Message = FeesMessage;
    type State = i64;
    type Event = ();

    async fn handle(
        &mut self,
        message: FeesMessage,
        total: &mut State<i64>,
        _: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match message {
            FeesMessage::Add(fee) => **total += fee,
            FeesMessage::Total(reply) => reply.send(**total),
        }
        Ok(())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Statements {
    /// Each account's balance after each of its bookings.
    pub(super) balances: BTreeMap<String, Vec<i64>>,
    pub(super) violations: Vec<String>,
}

pub(super) struct Auditor;

impl Projection for Auditor {
    const NAME: &'static str = "auditor";
    type Source = Account;
    type View = Statements;

    async fn apply(
        &mut self,
        stored: StoredEvent<AccountEvent>,
        view: &mut Statements,
    ) -> Result<(), Failure> {
        match stored.event {
            AccountEvent::Balance(balance) => {
                view.balances.entry(stored.id).or_default().push(balance)
            }
            AccountEvent::Violation(what) => view.violations.push(format!("{}: {what}", stored.id)),
        }
        Ok(())
    }
}
