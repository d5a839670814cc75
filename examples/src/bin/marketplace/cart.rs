//! A customer's cart. Its id is the customer's name.

use std::collections::BTreeMap;

use airside::{Durable, DurableContext, Failure, RemoteMessage, ReplyTo, State};
use serde::{Deserialize, Serialize};

use crate::order::{Order, OrderMessage};

/// Quantities by product.
pub(crate) type Items = BTreeMap<String, u32>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CartRequest {
    Add { product: String, quantity: u16 },
    CheckOut,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CartReply {
    pub items: Items,
    /// The id of the order that a checkout has started.
    pub order: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CartMessage(pub CartRequest, pub ReplyTo<CartReply>);

impl RemoteMessage for CartMessage {
    const NAME: &'static str = "marketplace.cart";
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CartState {
    items: Items,
    orders: u64,
}

pub(crate) struct Cart;

impl Durable for Cart {
    const NAME: &'static str = "cart";
    type Message = CartMessage;
    type State = CartState;
    type Event = ();

    async fn handle(
        &mut self,
        CartMessage(request, reply): CartMessage,
        cart: &mut State<CartState>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        let mut order = None;
        match request {
            CartRequest::Add { product, quantity } => {
                // A stored message that passes one of Airside's limits would fail at every attempt.
                if quantity == 0 || !(1..=100).contains(&product.len()) || cart.items.len() >= 1000
                {
                    return Err("a cart takes 1,000 products, each with a quantity and a name of up to 100 bytes".into());
                }
                let in_cart = cart.items.entry(product).or_default();
                *in_cart = in_cart.saturating_add(quantity.into());
            }
            CartRequest::CheckOut if cart.items.is_empty() => {}
            CartRequest::CheckOut => {
                cart.orders += 1;
                let customer = ctx.id().to_owned();
                let id = order.insert(format!("{customer}-{}", cart.orders));
                let items = std::mem::take(&mut cart.items);
                ctx.send::<Order>(id, OrderMessage::Place { customer, items })?;
            }
        }
        reply.send(CartReply { items: cart.items.clone(), order });
        Ok(())
    }
}
