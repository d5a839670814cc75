//! A marketplace on durable entities: carts, a checkout across stock and wallet, and best sellers.
//!
//! ```sh
//! marketplace run --standalone data
//! marketplace ask stock --entity tea '{"add": 10, "price": 300}'
//! marketplace ask wallet --entity ann '{"top_up": 1000}'
//! marketplace ask cart --entity ann '{"add": {"product": "tea", "quantity": 2}}'
//! marketplace ask cart --entity ann '"check_out"'      # answers with the order ann-1
//! marketplace subscribe orders/ann                     # in another terminal: live updates
//! marketplace ask order --entity ann-1 '"pay"'
//! marketplace ask order --entity ann-1 '"status"'
//! marketplace store show best-sellers --standalone data
//! ```
//!
//! The cart starts an order, which reserves each product and then waits to be paid from the
//! customer's wallet. An order that is cancelled, or not paid in time, gives its products back. Each
//! step is a stored message, so it takes effect exactly once, whichever node crashes. An order publishes
//! each new status to its customer's topic, once that status is committed.

mod best_sellers;
mod cart;
mod order;
mod stock;
#[cfg(test)]
mod tests;
mod wallet;

use std::process::ExitCode;

use airside::{App, DurableEntities, Failure, Node, ProjectionRef};

use crate::best_sellers::BestSellers;
use crate::cart::{Cart, CartMessage};
use crate::order::{Order, OrderMessage, OrderUpdate};
use crate::stock::{Stock, StockMessage};
use crate::wallet::{Wallet, WalletMessage};

/// One node's handles to the marketplace.
struct Marketplace {
    carts: DurableEntities<CartMessage>,
    orders: DurableEntities<OrderMessage>,
    stock: DurableEntities<StockMessage>,
    wallets: DurableEntities<WalletMessage>,
    #[cfg_attr(not(test), expect(dead_code, reason = "the command line reads the stored view"))]
    best_sellers: ProjectionRef<BestSellers>,
}

impl Marketplace {
    fn host(node: &Node) -> Result<Self, Failure> {
        Ok(Self {
            carts: node.durable(|| Cart)?,
            orders: node.durable(|| Order)?,
            stock: node.durable(|| Stock)?,
            wallets: node.durable(|| Wallet)?,
            best_sellers: node.projection(|| BestSellers)?,
        })
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    App::new()
        .on_start(async |node| {
            let market = Marketplace::host(&node)?;
            node.serve_entities(&market.carts, CartMessage);
            node.serve_entities(&market.orders, OrderMessage::Request);
            node.serve_entities(&market.stock, StockMessage::Request);
            node.serve_entities(&market.wallets, WalletMessage::Request);
            node.serve_topics_read_only::<OrderUpdate>("orders/");
            Ok(())
        })
        .run()
        .await
}
