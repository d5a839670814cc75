//! An order, which leads the checkout through the stock and the wallet.

use std::time::Duration;

use airside::{Durable, DurableContext, Failure, RemoteMessage, ReplyTo, State};
use serde::{Deserialize, Serialize};

use crate::cart::Items;
use crate::stock::{Stock, StockMessage};
use crate::wallet::{Wallet, WalletMessage};

pub(crate) const TIME_TO_PAY: Duration = Duration::from_secs(15 * 60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OrderRequest {
    Status,
    Pay,
    /// Gives up an order that has not been paid.
    Cancel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OrderStatus {
    /// The order does not exist, or its first message has not arrived yet.
    #[default]
    Unknown,
    Reserving,
    Unpaid,
    Charging,
    /// The wallet had too little money. The order can be paid again.
    Declined,
    Paid,
    SoldOut,
    Cancelled,
    Expired,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum OrderMessage {
    Request(OrderRequest, ReplyTo<OrderStatus>),
    Place { customer: String, items: Items },
    Reserved { product: String, quantity: u32, cost: u64 },
    SoldOut,
    Charged,
    Declined,
    Expire,
}

impl RemoteMessage for OrderMessage {
    const NAME: &'static str = "marketplace.order";
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OrderState {
    status: OrderStatus,
    customer: String,
    products: usize,
    reserved: Items,
    cost: u64,
}

/// What an order publishes to `orders/CUSTOMER` when its status has changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OrderUpdate {
    pub order: String,
    pub status: OrderStatus,
}

impl RemoteMessage for OrderUpdate {
    const NAME: &'static str = "marketplace.order-update";
}

/// The event of an order that was paid.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sold(pub Items);

pub(crate) struct Order;

impl Durable for Order {
    const NAME: &'static str = "order";
    type Message = OrderMessage;
    type State = OrderState;
    type Event = Sold;

    async fn handle(
        &mut self,
        message: OrderMessage,
        order: &mut State<OrderState>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        let id = ctx.id().to_owned();
        let status_before = order.status;
        match (message, order.status) {
            (OrderMessage::Place { customer, items }, _) => {
                **order = OrderState {
                    status: OrderStatus::Reserving,
                    customer,
                    products: items.len(),
                    ..OrderState::default()
                };
                for (product, quantity) in items {
                    ctx.send::<Stock>(
                        &product,
                        StockMessage::Reserve { order: id.clone(), quantity },
                    )?;
                }
                ctx.remind("expire", TIME_TO_PAY, OrderMessage::Expire)?;
            }
            (OrderMessage::Reserved { product, quantity, cost }, OrderStatus::Reserving) => {
                order.reserved.insert(product, quantity);
                order.cost = order.cost.saturating_add(cost);
                if order.reserved.len() == order.products {
                    order.status = OrderStatus::Unpaid;
                }
            }
            (OrderMessage::Reserved { product, quantity, .. }, _) => {
                ctx.send::<Stock>(&product, StockMessage::Release { quantity })?;
            }
            (OrderMessage::SoldOut, OrderStatus::Reserving) => {
                cancel(order, OrderStatus::SoldOut, ctx)?
            }
            (
                OrderMessage::Request(OrderRequest::Pay, reply),
                OrderStatus::Unpaid | OrderStatus::Declined,
            ) => {
                order.status = OrderStatus::Charging;
                ctx.send::<Wallet>(
                    &order.customer,
                    WalletMessage::Charge { order: id, cost: order.cost },
                )?;
                reply.send(order.status);
            }
            (
                OrderMessage::Request(OrderRequest::Cancel, reply),
                OrderStatus::Reserving | OrderStatus::Unpaid | OrderStatus::Declined,
            ) => {
                cancel(order, OrderStatus::Cancelled, ctx)?;
                reply.send(order.status);
            }
            (OrderMessage::Request(_, reply), status) => reply.send(status),
            (OrderMessage::Charged, _) => {
                order.status = OrderStatus::Paid;
                ctx.cancel_reminder("expire");
                ctx.emit(&Sold(order.reserved.clone()))?;
            }
            (OrderMessage::Declined, _) => order.status = OrderStatus::Declined,
            // The wallet's answer decides whether the order has been paid in time.
            (OrderMessage::Expire, OrderStatus::Charging) => {
                ctx.remind("expire", Duration::from_secs(1), OrderMessage::Expire)?
            }
            (OrderMessage::Expire, _) => cancel(order, OrderStatus::Expired, ctx)?,
            (OrderMessage::SoldOut, _) => {}
        }
        if order.status != status_before {
            let update = OrderUpdate { order: ctx.id().to_owned(), status: order.status };
            ctx.publish(&format!("orders/{}", order.customer), &update)?;
        }
        Ok(())
    }
}

/// Gives the reserved products back.
fn cancel(
    order: &mut OrderState,
    status: OrderStatus,
    ctx: &mut DurableContext<Order>,
) -> Result<(), Failure> {
    order.status = status;
    ctx.cancel_reminder("expire");
    for (product, quantity) in std::mem::take(&mut order.reserved) {
        ctx.send::<Stock>(&product, StockMessage::Release { quantity })?;
    }
    Ok(())
}
