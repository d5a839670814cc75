//! Tests of the shard hooks, on a real node that is its own voter.

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::util::Observable;
use airside_core::{
    Actor, ActorSystem, Config, Context, Failure, Props, RemoteMessage, ReplyTo, StopReason,
};
use airside_remote::OsPlatform;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::entity_header::{SHARDS, shard_of};
use super::hooks::{LocalEntities, ShardHooks};
use crate::{Cluster, ClusterSettings};

const ID: &str = "a";
const LONG: Duration = Duration::from_secs(60);

/// What has happened in the shard of `ID`, and how many hooks of all shards have begun.
#[derive(Default)]
struct Steps {
    of_shard: Vec<&'static str>,
    starts: u16,
    stops: u16,
}

/// Serves as the hooks and as the entity.
#[derive(Clone, Default)]
struct Recorder(Arc<Observable<Steps>>);

impl Recorder {
    /// Records a step that takes time, so that anything which does not wait for it comes first.
    async fn slow_step(&self, shard: u16, step: &'static str) {
        if shard == shard_of(ID, SHARDS) {
            tokio::time::sleep(Duration::from_millis(200)).await;
            self.0.update(|steps| steps.of_shard.push(step));
        }
    }
}

impl ShardHooks<Ping> for Recorder {
    fn start(&self, shard: u16, _: u64, _: LocalEntities<Ping>) -> BoxFuture<'_, ()> {
        self.0.update(|steps| steps.starts += 1);
        Box::pin(self.slow_step(shard, "start hook"))
    }

    fn stop(&self, shard: u16, _: u64) -> BoxFuture<'_, ()> {
        self.0.update(|steps| {
            steps.stops += 1;
            if shard == shard_of(ID, SHARDS) {
                steps.of_shard.push("stop hook begins");
            }
        });
        Box::pin(self.slow_step(shard, "stop hook ends"))
    }
}

#[derive(Serialize, Deserialize)]
struct Ping(ReplyTo<()>);

impl RemoteMessage for Ping {
    const NAME: &'static str = "test.ping";
}

impl Actor for Recorder {
    type Message = Ping;

    async fn handle(&mut self, Ping(reply): Ping, _: &mut Context<Self>) -> Result<(), Failure> {
        self.0.update(|steps| steps.of_shard.push("message"));
        reply.send(());
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.slow_step(shard_of(ID, SHARDS), "entity stopped").await;
    }
}

#[tokio::test]
async fn every_granted_shard_runs_its_hooks_before_its_first_message_and_after_its_last_entity() {
    let folder = tempfile::tempdir().unwrap();
    let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = Config::default()
        .with("airside.remote.bind", address)
        .with("airside.cluster.voters", address)
        .with("airside.cluster.data-dir", folder.path().display());
    let system = ActorSystem::start("test", Config::default()).unwrap();
    let settings = ClusterSettings::read(&config).unwrap();
    let platform = Arc::new(OsPlatform::start(&settings.remote).await.unwrap());
    let cluster =
        Cluster::join(platform, None, system, settings, Default::default()).await.unwrap();

    let recorder = Recorder::default();
    let entity = recorder.clone();
    let props = Props::new(move || entity.clone()).into();
    let hooks = Arc::new(recorder.clone());
    let sharding = cluster.sharding().unwrap();
    sharding.host("t", SHARDS, props, hooks, None).unwrap();
    let entities = sharding.entity_refs("t").unwrap();
    entities.get(ID).ask(Ping, LONG).await.unwrap();
    cluster.leave(LONG).await;

    recorder.0.read(|steps| {
        let expected =
            ["start hook", "message", "entity stopped", "stop hook begins", "stop hook ends"];
        assert_eq!(steps.of_shard, expected);
        assert_eq!((steps.starts, steps.stops), (SHARDS, SHARDS));
    });
}
