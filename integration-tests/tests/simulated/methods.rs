//! Actors whose messages are methods, as routees, entities and durable entities on other nodes.

use airside::testkit::{Simulation, StoreConditions, round_trip};
use airside::{
    Actor, ActorRef, CallError, Codec, Config, Context, Durable, DurableContext, Entity,
    EntityProps, Failure, Node, Props, RemoteMessage, ReplyTo, Router, Spread, State, messages,
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::harness::*;

struct Pricer;

#[messages(remote)]
impl Actor for Pricer {
    fn price(&self, item: String, ctx: &mut Context<Self>) -> (usize, String) {
        (item.len(), ctx.node().unwrap_or_default().to_owned())
    }
}

struct Basket {
    pricers: ActorRef<PricerMessage>,
    total: usize,
}

#[messages(name = "test.basket", codec = Cbor)]
impl Actor for Basket {
    async fn add(&mut self, item: String, #[serde(default)] _note: u8) -> Result<usize, Failure> {
        self.total += self.pricers.price(item).await?.0;
        Ok(self.total)
    }
}

struct Wallet;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Overdrawn(u64);

#[messages]
impl Durable for Wallet {
    const NAME: &'static str = "wallet";
    type State = u64;
    type Event = ();

    #[tell]
    fn credit(&mut self, cents: u64, balance: &mut State<u64>) {
        **balance += cents;
    }

    fn pay(
        &mut self,
        to: String,
        cents: u64,
        balance: &mut State<u64>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<Result<u64, Overdrawn>, Failure> {
        let Some(rest) = balance.checked_sub(cents) else { return Ok(Err(Overdrawn(**balance))) };
        **balance = rest;
        ctx.send::<Self>(&to, WalletMessage::Credit { cents })?;
        Ok(Ok(rest))
    }

    fn balance(&self, balance: &State<u64>) -> u64 {
        **balance
    }
}

async fn start_nodes(sim: &Simulation) -> [Node; 2] {
    let config = Config::default().with_list("airside.cluster.voters", [addr(0)]);
    let builder = Node::builder(config).kind("pricer", Props::new(|| Pricer));
    [sim.start(&addr(0), builder.clone()).await, sim.start(&addr(1), builder).await]
        .map(Result::unwrap)
}

#[test]
fn an_entity_on_another_node_calls_a_cluster_pool_that_its_factory_was_given() {
    Simulation::run([0], async |sim| {
        let [client, host] = start_nodes(&sim).await;
        let router = Router::round_robin(1).with_spread(Spread::default().without_local());
        let pricers = host.spawn_kind("pricers", "pricer", router).unwrap();
        pricers.routees_ready(1, LONG).await.unwrap();
        assert_eq!(pricers.price("tea".into()).await.unwrap(), (3, addr(0)));

        let open = async |_: Entity, pricers| Ok(Basket { pricers, total: 0 });
        host.entities("basket", EntityProps::new_with(pricers, open)).unwrap();
        let basket: ActorRef<BasketMessage> = client.remote_entities("basket").unwrap().get("ann");
        assert_eq!(basket.add("tea".into(), 0).await.unwrap(), 3);
        assert_eq!(basket.add("milk".into(), 0).await.unwrap(), 7);
    });
}

#[test]
fn a_durable_method_is_applied_once_for_its_key_across_a_crash_on_a_slow_store() {
    Simulation::run(0..3, async |sim| {
        sim.set_store_conditions(StoreConditions::default().with_latency(millis(20), millis(200)));
        let [client, host] = start_nodes(&sim).await;
        host.durable(|| Wallet).unwrap();
        let wallets = client.remote_durable::<Wallet>().unwrap();
        wallets.get("ann").credit(100).unwrap();
        let pay = |key| wallets.get_once("ann", key).pay("bob".into(), 70);
        assert_eq!(pay("first").await.unwrap(), 30);

        sim.kill(&addr(1));
        sleep(secs(10)).await;
        client.durable(|| Wallet).unwrap();
        assert_eq!(pay("first").await.unwrap(), 30);
        assert!(matches!(pay("second").await, Err(CallError::Refused(Overdrawn(30)))));
        sleep(secs(5)).await;
        assert_eq!(wallets.get("bob").balance().await.unwrap(), 70);
    });
}

#[derive(Serialize, Deserialize, RemoteMessage)]
struct Plain(serde_json::Value);

#[derive(Serialize, Deserialize, RemoteMessage)]
#[message(name = "test.cache", codec = Cbor)]
#[serde(bound = "")]
enum Cache<T: RemoteMessage> {
    Put(T),
    Get(ReplyTo<Option<T>>),
}

#[test]
fn the_name_and_codec_are_those_of_the_options_or_else_the_defaults() {
    fn wire<M: RemoteMessage>() -> (&'static str, Codec) {
        (M::NAME, M::CODEC)
    }
    assert_eq!(wire::<PricerMessage>(), ("PricerMessage", Codec::Bincode));
    assert_eq!(wire::<BasketMessage>(), ("test.basket", Codec::Cbor));
    assert_eq!(wire::<WalletMessage>(), ("wallet", Codec::Bincode));
    assert_eq!(wire::<Plain>(), ("Plain", Codec::Bincode));
    assert_eq!(wire::<Cache<u8>>(), ("test.cache", Codec::Cbor));
}

#[test]
fn a_method_is_stored_under_its_name_in_camel_case_with_the_names_of_its_parameters() {
    let stored = serde_json::to_string(&WalletMessage::Credit { cents: 5 }).unwrap();
    assert_eq!(stored, r#"{"Credit":{"cents":5}}"#);
}

#[test]
fn a_round_trip_finds_a_type_that_its_codec_cannot_carry() {
    assert!(matches!(round_trip(&Cache::Put(7_u8)), Ok(Cache::Put(7))));
    let error = round_trip(&Plain(serde_json::json!({ "a": 1 }))).map(drop).unwrap_err();
    assert!(error.to_string().contains("serde_json::Value"), "{error}");
}
