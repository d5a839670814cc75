//! A cluster of scripted entities. Its first node is the only voter, hosts none, and sends the asks.

use std::sync::Arc;
use std::time::Duration;

use airside::testkit::{Simulation, StoreConditions};
use airside::{AskError, Config, DurableEntities, DurableProps, Node};
use tokio::time::{Instant, sleep};

use super::scripted::{Outside, Script, Scripted, Step};
use crate::harness::*;

pub(super) fn one_voter() -> Config {
    Config::default().with_list("airside.cluster.voters", [addr(0)])
}

pub(super) fn latency(time: Duration) -> StoreConditions {
    StoreConditions::default().with_latency(time, time)
}

pub(super) fn outage() -> StoreConditions {
    StoreConditions::default().with_failures(1.0)
}

pub(super) fn send(id: &str, steps: impl Into<Vec<Step>>) -> Step {
    Step::Send(id.into(), steps.into())
}

pub(super) fn remind(name: &str, delay: Duration, steps: impl Into<Vec<Step>>) -> Step {
    Step::Remind(name.into(), delay.as_millis() as u64, steps.into())
}

pub(super) struct DurableCluster {
    pub(super) sim: Simulation,
    pub(super) config: Config,
    pub(super) props: DurableProps<Scripted>,
    pub(super) outside: Arc<Outside>,
    pub(super) client: Node,
    pub(super) entities: DurableEntities<Script>,
}

impl DurableCluster {
    /// Starts the client, and no host.
    pub(super) async fn without_hosts(sim: &Simulation, config: Config) -> Self {
        let outside = Arc::<Outside>::default();
        let shared = outside.clone();
        let props = DurableProps::new(move || Scripted::new(shared.clone()));
        let client = sim.start(&addr(0), Node::builder(config.clone())).await.unwrap();
        let entities = client.remote_durable::<Scripted>().unwrap();
        Self { sim: sim.clone(), config, props, outside, client, entities }
    }

    /// Starts the client and the hosts from 1 to `hosts`.
    pub(super) async fn start_with(sim: &Simulation, config: Config, hosts: usize) -> Self {
        let cluster = Self::without_hosts(sim, config).await;
        for index in 1..=hosts {
            cluster.start_host(index).await;
        }
        sleep(secs(3)).await;
        cluster
    }

    pub(super) async fn start(sim: &Simulation, hosts: usize) -> Self {
        Self::start_with(sim, one_voter(), hosts).await
    }

    pub(super) async fn start_host(&self, index: usize) -> Node {
        let node = self.sim.start(&addr(index), Node::builder(self.config.clone())).await.unwrap();
        node.durable(self.props.clone()).unwrap();
        node
    }

    pub(super) fn tell(&self, id: &str, steps: impl Into<Vec<Step>>) {
        self.entities.get(id).tell(Script(steps.into(), None)).unwrap();
    }

    pub(super) async fn ask(
        &self,
        id: &str,
        steps: impl Into<Vec<Step>>,
    ) -> Result<Vec<u32>, AskError> {
        self.entities.get(id).ask(|reply| Script(steps.into(), Some(reply)), LONG).await
    }

    pub(super) async fn ask_once(
        &self,
        id: &str,
        key: &str,
        steps: impl Into<Vec<Step>>,
    ) -> Result<Vec<u32>, AskError> {
        self.entities.ask_once(id, key, |reply| Script(steps.into(), Some(reply)), LONG).await
    }

    /// Returns the numbers of `id`. A read is safe to repeat, so this outlasts a move.
    pub(super) async fn numbers(&self, id: &str) -> Vec<u32> {
        let start = Instant::now();
        loop {
            match self.ask(id, []).await {
                Ok(numbers) => return numbers,
                Err(error) => assert!(start.elapsed() < secs(60), "{error}"),
            }
            sleep(millis(100)).await;
        }
    }

    /// Returns the address of the node that `id` runs on.
    pub(super) async fn node_of(&self, id: &str) -> String {
        self.numbers(id).await;
        self.outside.nodes_of(id).pop().unwrap()
    }

    /// Returns the id of an entity that runs on the node at `index`.
    pub(super) async fn id_on(&self, index: usize) -> String {
        for id in (0..100).map(|number| format!("e{number}")) {
            if self.node_of(&id).await == addr(index) {
                return id;
            }
        }
        panic!("no entity runs on node {index}");
    }

    pub(super) async fn wait_until_delivered(&self) {
        within(secs(30), "the stored messages are handled", || self.sim.stored_messages() == 0)
            .await;
    }
}
