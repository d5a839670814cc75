//! The stock of one product. Its id is the product's name.

use airside::{Durable, DurableContext, Failure, RemoteMessage, ReplyTo, State};
use serde::{Deserialize, Serialize};

use crate::order::{Order, OrderMessage};

/// Adds to the stock and sets the price in cents. Without either, it only reads. A product is not
/// for sale until it has a price.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StockRequest {
    pub add: u32,
    pub price: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StockLevel {
    pub available: u64,
    pub price: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum StockMessage {
    Request(StockRequest, ReplyTo<StockLevel>),
    Reserve { order: String, quantity: u32 },
    Release { quantity: u32 },
}

impl RemoteMessage for StockMessage {
    const NAME: &'static str = "marketplace.stock";
}

pub(crate) struct Stock;

impl Durable for Stock {
    const NAME: &'static str = "stock";
    type Message = StockMessage;
    type State = StockLevel;
    type Event = ();

    async fn handle(
        &mut self,
        message: StockMessage,
        stock: &mut State<StockLevel>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match message {
            StockMessage::Request(StockRequest { add, price }, reply) => {
                if add > 0 || price.is_some() {
                    stock.available += u64::from(add);
                    stock.price = price.unwrap_or(stock.price);
                }
                reply.send(**stock);
            }
            StockMessage::Reserve { order, quantity } => {
                match stock.available.checked_sub(quantity.into()).filter(|_| stock.price > 0) {
                    Some(rest) => {
                        stock.available = rest;
                        let cost = u64::from(quantity) * u64::from(stock.price);
                        ctx.send::<Order>(
                            &order,
                            OrderMessage::Reserved { product: ctx.id().into(), quantity, cost },
                        )?;
                    }
                    None => ctx.send::<Order>(&order, OrderMessage::SoldOut)?,
                }
            }
            StockMessage::Release { quantity } => stock.available += u64::from(quantity),
        }
        Ok(())
    }
}
