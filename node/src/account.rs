//! The built-in durable type `account`, for trying out durable entities.

use std::time::Duration;

use airside_core::{Codec, Failure, RemoteMessage, ReplyTo};
use airside_durable::{Durable, DurableContext, State};
use serde::{Deserialize, Serialize};

use crate::node::Node;

/// With this limit, it takes millions of the largest deposits to overflow a balance.
const MAX_AMOUNT: u64 = 1_000_000_000_000;

/// The body of a POST. Amounts are in cents.
#[derive(Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields)]
enum AccountRequest {
    Balance {},
    Deposit { amount: u64, after_ms: Option<u64> },
    Transfer { to: String, amount: u64 },
}

#[derive(Serialize, Deserialize)]
struct AccountReply {
    balance: u64,
    /// The node that the account runs on.
    node: String,
    /// Why the request has had no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum AccountMessage {
    Request(AccountRequest, ReplyTo<AccountReply>),
    /// The stored message of a transfer, and the reminder of a later deposit.
    Credit(u64),
}

impl RemoteMessage for AccountMessage {
    const NAME: &'static str = "airside.account";
    const CODEC: Codec = Codec::Cbor;
}

#[derive(Default, Serialize, Deserialize)]
struct AccountState {
    balance: u64,
    /// How many later deposits there have been. It gives each reminder a name of its own.
    later_deposits: u64,
}

struct Account;

impl Durable for Account {
    const NAME: &'static str = "account";
    type Message = AccountMessage;
    type State = AccountState;
    type Event = ();

    async fn handle(
        &mut self,
        message: AccountMessage,
        state: &mut State<AccountState>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        let (request, reply) = match message {
            AccountMessage::Request(request, reply) => (request, reply),
            AccountMessage::Credit(amount) => return credit(state, amount),
        };
        let mut refused = None;
        match request {
            AccountRequest::Deposit { amount, .. } | AccountRequest::Transfer { amount, .. }
                if amount > MAX_AMOUNT =>
            {
                refused = Some(format!("an amount is at most {MAX_AMOUNT}"));
            }
            AccountRequest::Transfer { to, .. } if to.is_empty() => {
                refused = Some("the id of the receiver is empty".to_owned());
            }
            AccountRequest::Balance {} => {}
            AccountRequest::Deposit { amount, after_ms: None } => credit(state, amount)?,
            AccountRequest::Deposit { amount, after_ms: Some(millis) } => {
                state.later_deposits += 1;
                let name = format!("deposit-{}", state.later_deposits);
                ctx.remind(&name, Duration::from_millis(millis), AccountMessage::Credit(amount))?;
            }
            AccountRequest::Transfer { to, amount } => match state.balance.checked_sub(amount) {
                Some(rest) => {
                    state.balance = rest;
                    ctx.send::<Account>(&to, AccountMessage::Credit(amount))?;
                }
                None => refused = Some("the balance is too low".to_owned()),
            },
        }
        reply.send(AccountReply { balance: state.balance, node: ctx.node().to_owned(), refused });
        Ok(())
    }
}

fn credit(state: &mut AccountState, amount: u64) -> Result<(), Failure> {
    state.balance = state.balance.checked_add(amount).ok_or("the balance is too large")?;
    Ok(())
}

/// Hosts and serves accounts, if the node has a store.
pub(crate) async fn start(node: Node) -> Result<(), Failure> {
    if node.durable_runtime().is_some() {
        let accounts = node.durable(|| Account)?;
        node.serve_entities(&accounts, AccountMessage::Request);
    }
    Ok(())
}
