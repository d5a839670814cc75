//! A customer's money, in cents. Its id is the customer's name.

use airside::{Durable, DurableContext, Failure, RemoteMessage, ReplyTo, State};
use serde::{Deserialize, Serialize};

use crate::order::{Order, OrderMessage};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WalletRequest {
    pub top_up: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum WalletMessage {
    /// The reply is the balance.
    Request(WalletRequest, ReplyTo<u64>),
    Charge {
        order: String,
        cost: u64,
    },
}

impl RemoteMessage for WalletMessage {
    const NAME: &'static str = "marketplace.wallet";
}

pub(crate) struct Wallet;

impl Durable for Wallet {
    const NAME: &'static str = "wallet";
    type Message = WalletMessage;
    type State = u64;
    type Event = ();

    async fn handle(
        &mut self,
        message: WalletMessage,
        balance: &mut State<u64>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match message {
            WalletMessage::Request(WalletRequest { top_up }, reply) => {
                if top_up > 0 {
                    **balance += u64::from(top_up);
                }
                reply.send(**balance);
            }
            WalletMessage::Charge { order, cost } if cost <= **balance => {
                **balance -= cost;
                ctx.send::<Order>(&order, OrderMessage::Charged)?;
            }
            WalletMessage::Charge { order, .. } => {
                ctx.send::<Order>(&order, OrderMessage::Declined)?
            }
        }
        Ok(())
    }
}
