//! The marketplace on a simulated cluster, whose store and nodes fail.

use std::time::Duration;

use airside::testkit::{Simulation, StoreConditions};
use airside::{Config, DurableEntities, Node, RemoteMessage, ReplyTo};
use tokio::time::sleep;

use crate::Marketplace;
use crate::cart::{CartMessage, CartRequest};
use crate::order::{OrderMessage, OrderRequest, OrderStatus, OrderUpdate, TIME_TO_PAY};
use crate::stock::{StockMessage, StockRequest};
use crate::wallet::{WalletMessage, WalletRequest};

const NODES: [&str; 2] = ["10.0.0.1:2551", "10.0.0.2:2551"];
const TIMEOUT: Duration = Duration::from_secs(5);

async fn start(sim: &Simulation, address: &str) -> Marketplace {
    let config = Config::default().with_list("airside.cluster.voters", [NODES[0]]);
    Marketplace::host(&sim.start(address, Node::builder(config)).await.unwrap()).unwrap()
}

/// A client that gives each request a key, and repeats it until it is answered.
struct Client {
    market: Marketplace,
    requests: std::cell::Cell<u64>,
}

impl Client {
    async fn ask<M: RemoteMessage, T: Send + 'static>(
        &self,
        entities: &DurableEntities<M>,
        id: &str,
        request: impl Fn(ReplyTo<T>) -> M,
    ) -> T {
        let key = self.requests.replace(self.requests.get() + 1).to_string();
        loop {
            if let Ok(reply) = entities.ask_once(id, &key, &request, TIMEOUT).await {
                return reply;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn stock(&self, product: &str, add: u32) -> u64 {
        let request = |reply| StockMessage::Request(StockRequest { add, price: Some(100) }, reply);
        self.ask(&self.market.stock, product, request).await.available
    }

    async fn wallet(&self, customer: &str, top_up: u32) -> u64 {
        self.ask(&self.market.wallets, customer, |reply| {
            WalletMessage::Request(WalletRequest { top_up }, reply)
        })
        .await
    }

    /// Orders a tea and so many `cups`, and tries to pay once they are reserved.
    async fn buy(&self, customer: &str, cups: u16) -> String {
        for (product, quantity) in [("tea", 1), ("cup", cups)] {
            let add =
                |reply| CartMessage(CartRequest::Add { product: product.into(), quantity }, reply);
            self.ask(&self.market.carts, customer, add).await;
        }
        let check_out = |reply| CartMessage(CartRequest::CheckOut, reply);
        let order = self.ask(&self.market.carts, customer, check_out).await.order.unwrap();
        let pay = |reply| OrderMessage::Request(OrderRequest::Pay, reply);
        while let OrderStatus::Unknown | OrderStatus::Reserving =
            self.ask(&self.market.orders, &order, pay).await
        {}
        order
    }

    async fn status(&self, order: &str) -> OrderStatus {
        self.ask(&self.market.orders, order, |reply| {
            OrderMessage::Request(OrderRequest::Status, reply)
        })
        .await
    }
}

#[test]
fn no_product_and_no_cent_is_lost_while_a_node_crashes_and_the_store_fails() {
    Simulation::run(0..3, async |sim| {
        let client = Client { market: start(&sim, NODES[0]).await, requests: Default::default() };
        start(&sim, NODES[1]).await;
        sim.set_store_conditions(
            StoreConditions::default().with_failures(0.1).with_lost_answers(0.1),
        );
        client.stock("tea", 10).await;
        client.stock("cup", 5).await;
        client.wallet("ann", 1000).await;
        client.wallet("bob", 150).await;

        let shopping = async {
            [client.buy("ann", 2).await, client.buy("bob", 1).await, client.buy("ann", 3).await]
        };
        let crashing = async {
            sleep(Duration::from_millis(30 + 100 * sim.seed())).await;
            sim.kill(NODES[1]);
        };
        let ([paid, too_dear, too_many], ()) = tokio::join!(biased; shopping, crashing);
        sleep(Duration::from_secs(30)).await;
        assert_eq!(client.status(&paid).await, OrderStatus::Paid);
        assert_eq!(client.status(&too_dear).await, OrderStatus::Declined);
        assert_eq!(client.status(&too_many).await, OrderStatus::SoldOut);
        assert_eq!([client.stock("tea", 0).await, client.stock("cup", 0).await], [8, 2]);

        let unwanted = client.buy("cy", 1).await;
        let cancel = |reply| OrderMessage::Request(OrderRequest::Cancel, reply);
        while client.ask(&client.market.orders, &unwanted, cancel).await != OrderStatus::Cancelled {
        }
        assert_eq!(client.ask(&client.market.orders, &paid, cancel).await, OrderStatus::Paid);

        sleep(TIME_TO_PAY).await;
        assert_eq!(client.status(&too_dear).await, OrderStatus::Expired);
        assert_eq!([client.stock("tea", 0).await, client.stock("cup", 0).await], [9, 3]);
        assert_eq!([client.wallet("ann", 0).await, client.wallet("bob", 0).await], [700, 150]);
        let sold = client.market.best_sellers.view(TIMEOUT).await.unwrap();
        assert_eq!(Vec::from_iter(sold), [("cup".into(), 2), ("tea".into(), 1)]);
    });
}

#[test]
fn a_customer_on_another_node_sees_each_status_of_an_order() {
    Simulation::run([0], async |sim| {
        let client = Client { market: start(&sim, NODES[0]).await, requests: Default::default() };
        let config = Config::default().with_list("airside.cluster.seeds", [NODES[0]]);
        let front = sim.start(NODES[1], Node::builder(config)).await.unwrap();
        let mut updates = front.topic::<OrderUpdate>("orders/ann").subscribe().await.unwrap();
        client.stock("tea", 1).await;
        client.stock("cup", 1).await;
        client.wallet("ann", 200).await;
        let order = client.buy("ann", 1).await;
        for status in
            [OrderStatus::Reserving, OrderStatus::Unpaid, OrderStatus::Charging, OrderStatus::Paid]
        {
            let update = updates.next().await.unwrap().unwrap();
            assert_eq!((&update.order, update.status), (&order, status));
        }
    });
}
