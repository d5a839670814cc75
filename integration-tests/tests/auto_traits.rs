//! The auto traits of a node's types and futures, which a private change could remove unnoticed.

use std::error::Error;
use std::fmt::Debug;
use std::time::Duration;

use airside::testkit::{Conditions, Simulation, StoreConditions};
use airside::*;

fn assert_send_sync<T: Send + Sync + Debug + 'static>() {}
fn assert_error<T: Error + Send + Sync + 'static>() {}
fn assert_send<T: Send>(_: T) {}

#[tokio::test]
async fn public_types_are_send_and_sync_and_futures_are_send() {
    assert_send_sync::<(Node, NodeBuilder, Member, Status, RemoteKind<u8>, Simulation, Conditions)>(
    );
    assert_send_sync::<(Entities<u8>, Entity, EntityProps<FnActor<u8, u8>>)>();
    assert_send_sync::<(
        DurableEntities<u8>,
        DurableSingleton<u8>,
        DurableProps<u8>,
        StoreConditions,
    )>();
    assert_send_sync::<(Topic<u8>, Subscription<u8>, ServiceKey<u8>, Listing<u8>)>();
    assert_send_sync::<(Presence<u8>, PresenceGuard, Changes<Present<u8>>, Change<Present<u8>>)>();
    assert_error::<Gap>();
    assert_error::<TopicError>();
    assert_error::<StartError>();
    assert_error::<LeaveError>();

    let builder = Node::builder(Config::default().with("airside.remote.bind", "127.0.0.1:0"));
    assert_send((App::new().run(), builder.clone().start()));
    let node = builder.start().await.unwrap();
    assert_send((node.members_up(1, Duration::MAX), node.lookup::<u8>("", "", Duration::MAX)));
    let (topic, presence) = (node.topic::<u8>("a"), node.presence::<u8>("a"));
    assert_send((topic.send(0), topic.subscribe(), presence.join("a", 0), presence.list()));
    tokio::spawn(async move { node.leave().await }).await.unwrap().unwrap();
}
