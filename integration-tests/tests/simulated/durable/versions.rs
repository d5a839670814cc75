//! A type that changes while its entities are stored.

use std::marker::PhantomData;

use airside::testkit::Simulation;
use airside::{
    AskError, Codec, Durable, DurableContext, DurableEntities, ErrorKind, Failure, Node,
    RemoteMessage, ReplyTo, State, Stored,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::cluster::one_voter;
use crate::harness::*;
use crate::logs::{assert_logged, take_log};

#[derive(Serialize, Deserialize)]
enum Request<S> {
    /// Adds a cent, and replies with the state as JSON.
    Touch(ReplyTo<String>),
    /// Sets a reminder, whose message is of the newest kind.
    Remind(ReplyTo<()>),
    Stored(S),
}

impl<S: Serialize + DeserializeOwned + Send + 'static> RemoteMessage for Request<S> {
    const NAME: &'static str = "request";
    const CODEC: Codec = Codec::Cbor;
}

/// The shapes of a wallet's state and stored messages, in one release of a program.
trait Shape: Serialize + DeserializeOwned + Default + Send + 'static {
    type Stored: Serialize + DeserializeOwned + Send + 'static;
    const NEWEST: Self::Stored;

    fn touch(&mut self);
    fn apply(&mut self, stored: Self::Stored);

    fn upgrade(stored: Stored<'_>) -> Result<Self, Failure> {
        stored.decode()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Old {
    cents: u32,
}

#[derive(Serialize, Deserialize)]
enum OldStored {
    Cents,
}

impl Shape for Old {
    type Stored = OldStored;
    const NEWEST: OldStored = OldStored::Cents;

    fn touch(&mut self) {
        self.cents += 1;
    }

    fn apply(&mut self, _: OldStored) {
        self.cents += 100;
    }
}

/// The state has a further field, and the messages have a further variant.
#[derive(Default, Serialize, Deserialize)]
struct New {
    cents: u32,
    #[serde(default)]
    points: u32,
}

#[derive(Serialize, Deserialize)]
enum NewStored {
    Cents,
    Points,
}

impl Shape for New {
    type Stored = NewStored;
    const NEWEST: NewStored = NewStored::Points;

    fn touch(&mut self) {
        self.cents += 1;
        self.points += 1;
    }

    fn apply(&mut self, stored: NewStored) {
        match stored {
            NewStored::Cents => self.cents += 100,
            NewStored::Points => self.points += 100,
        }
    }
}

/// The state has nothing in common with the old one.
#[derive(Default, Serialize, Deserialize)]
struct Reshaped(Vec<u32>);

impl Shape for Reshaped {
    type Stored = OldStored;
    const NEWEST: OldStored = OldStored::Cents;

    fn touch(&mut self) {
        self.0.push(1);
    }

    fn apply(&mut self, _: OldStored) {}

    fn upgrade(stored: Stored<'_>) -> Result<Self, Failure> {
        assert_eq!(stored.version(), 1);
        Ok(Self(vec![stored.decode::<Old>()?.cents]))
    }
}

struct Wallet<S, const VERSION: u32, const NEWEST: u32 = VERSION>(PhantomData<S>);

impl<S: Shape, const VERSION: u32, const NEWEST: u32> Durable for Wallet<S, VERSION, NEWEST> {
    const NAME: &'static str = "wallet";
    const VERSION: u32 = VERSION;
    const NEWEST_READABLE: u32 = NEWEST;
    type Message = Request<S::Stored>;
    type State = S;
    type Event = ();

    async fn handle(
        &mut self,
        request: Self::Message,
        state: &mut State<S>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match request {
            Request::Touch(reply) => {
                state.touch();
                reply.send(serde_json::to_string(&**state)?);
            }
            Request::Remind(reply) => {
                ctx.remind("later", secs(20), Request::Stored(S::NEWEST))?;
                reply.send(());
            }
            Request::Stored(stored) => state.apply(stored),
        }
        Ok(())
    }

    fn upgrade_state(stored: Stored<'_>) -> Result<S, Failure> {
        S::upgrade(stored)
    }
}

/// A node that runs one release of the program, and is the only host.
struct Release<S: Shape>(Node, DurableEntities<Request<S::Stored>>);

impl<S: Shape> Release<S> {
    async fn start<const VERSION: u32, const NEWEST: u32>(sim: &Simulation) -> Self {
        let config = one_voter().with("airside.durable.max-attempts", 1);
        let node = sim.start(&addr(1), Node::builder(config)).await.unwrap();
        let wallets = node.durable(|| Wallet::<S, VERSION, NEWEST>(PhantomData)).unwrap();
        Self(node, wallets)
    }

    async fn touch(&self, id: &str) -> Result<String, AskError> {
        self.1.get(id).ask(Request::Touch, LONG).await
    }

    async fn assert_refuses(&self, id: &str, cause: &str) {
        let error = self.touch(id).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Storage, false));
        assert!(error.to_string().contains(cause), "{error}");
    }

    async fn set_reminder(&self, id: &str) {
        self.1.get(id).ask(Request::Remind, LONG).await.unwrap();
    }

    async fn stop(self) {
        self.0.leave().await.unwrap();
    }
}

/// Upgrades to the version `V`, goes back to the old release, and upgrades again.
async fn upgrade_and_go_back<const V: u32>(sim: &Simulation, cause: &str) {
    sim.start(&addr(0), Node::builder(one_voter())).await.unwrap();
    let old = Release::<Old>::start::<1, 1>(sim).await;
    old.touch("a").await.unwrap();
    old.set_reminder("a").await;
    old.stop().await;

    let new = Release::<New>::start::<V, V>(sim).await;
    assert_eq!(new.touch("a").await.unwrap(), r#"{"cents":2,"points":1}"#);
    new.set_reminder("b").await;
    new.stop().await;

    take_log();
    let old = Release::<Old>::start::<1, 1>(sim).await;
    old.assert_refuses("a", cause).await;
    sleep(secs(60)).await;
    assert_eq!(old.touch("b").await.unwrap(), r#"{"cents":1}"#);
    assert_logged(&["a stored message waits for a node that can read it", "cannot be loaded"]);
    old.stop().await;

    let new = Release::<New>::start::<V, V>(sim).await;
    sleep(secs(10)).await;
    assert_eq!(new.touch("a").await.unwrap(), r#"{"cents":103,"points":2}"#);
    assert_eq!(new.touch("b").await.unwrap(), r#"{"cents":2,"points":101}"#);
    assert_eq!(sim.stored_dead_letters(), 0);
}

#[test]
fn an_old_node_drops_no_field_and_no_message_of_a_newer_version() {
    Simulation::run([0], async |sim| {
        upgrade_and_go_back::<2>(&sim, "this node reads versions up to 1").await
    });
}

#[test]
fn an_old_node_drops_no_field_and_no_message_even_if_the_version_was_not_raised() {
    Simulation::run([0], async |sim| {
        upgrade_and_go_back::<1>(&sim, r#"the unknown field "points""#).await
    });
}

#[test]
fn a_state_that_cannot_be_decoded_is_not_overwritten_and_an_upgrade_hook_reads_it() {
    Simulation::run([0], async |sim| {
        sim.start(&addr(0), Node::builder(one_voter())).await.unwrap();
        let old = Release::<Old>::start::<1, 1>(&sim).await;
        old.touch("a").await.unwrap();
        old.stop().await;
        let careless = Release::<Reshaped>::start::<1, 1>(&sim).await;
        careless.assert_refuses("a", "cannot read a stored").await;
        assert_eq!(careless.touch("b").await.unwrap(), "[1]");
        careless.stop().await;
        assert_eq!(
            Release::<Reshaped>::start::<2, 2>(&sim).await.touch("a").await.unwrap(),
            "[1,1]"
        );
    });
}

#[test]
fn a_release_that_can_read_the_next_version_takes_its_entities_back() {
    Simulation::run([0], async |sim| {
        sim.start(&addr(0), Node::builder(one_voter())).await.unwrap();
        let next = Release::<New>::start::<2, 2>(&sim).await;
        next.touch("a").await.unwrap();
        next.stop().await;
        let prepared = Release::<New>::start::<1, 2>(&sim).await;
        assert_eq!(prepared.touch("a").await.unwrap(), r#"{"cents":2,"points":2}"#);
    });
}
