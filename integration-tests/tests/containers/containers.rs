//! Starting nodes in containers, and disconnecting them.

use integration_tests::{Api, until};
use testcontainers::bollard::Docker;
use testcontainers::bollard::models::{
    HostConfig, NetworkConnectRequest, NetworkDisconnectRequest, PortBinding,
};
use testcontainers::core::WaitFor;
use testcontainers::core::client::docker_client_instance;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

pub(crate) const NODES: usize = 3;

/// Containers on a Docker network of their own. They are removed when this value is dropped.
pub(crate) struct Containers {
    pub nodes: Vec<ContainerAsync<GenericImage>>,
    /// The API of the first node, which has the routers.
    pub front: Api,
    pub docker: Docker,
    network: String,
}

fn publish_on_loopback(config: &mut HostConfig) {
    let binding = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: None };
    config.port_bindings = Some([("8558/tcp".to_owned(), Some(vec![binding]))].into());
    config.publish_all_ports = Some(false);
}

async fn api_of(node: &ContainerAsync<GenericImage>) -> Api {
    Api::new(&format!("127.0.0.1:{}", node.get_host_port_ipv4(8558).await.unwrap()))
}

impl Containers {
    /// Starts nodes that advertise their container names, and waits until the cluster is complete.
    pub(crate) async fn start() -> Self {
        let network = format!("airside-test-{:08x}", fastrand::u32(..));
        let secret: String = (0..64).map(|_| fastrand::digit(16)).collect();
        let mut nodes = Vec::new();
        for index in 0..NODES {
            let advertise = format!("--advertise={network}-{index}:2551");
            let seed = format!("--seed={network}-0:2551");
            let mut command = vec!["run".to_owned(), advertise, seed];
            if index == 0 {
                command.push("--config=/routers.conf".to_owned());
            }
            let node = GenericImage::new("airside", "local")
                .with_wait_for(WaitFor::message_on_stdout("up at"))
                .with_cmd(command)
                .with_container_name(format!("{network}-{index}"))
                .with_network(&network)
                .with_env_var("AIRSIDE_SECRET", &secret)
                .with_env_var("AIRSIDE__HTTP__ALLOW_POSTS_WITHOUT_TOKEN", "on")
                .with_host_config_modifier(publish_on_loopback);
            nodes.push(node.start().await.unwrap());
        }
        let front = api_of(&nodes[0]).await;
        let docker = docker_client_instance().await.unwrap();
        let containers = Self { nodes, front, docker, network };
        containers.wait_until_complete().await;
        containers
    }

    /// Waits until every node sees all members up, and every router has two routees on each node.
    pub(crate) async fn wait_until_complete(&self) {
        for node in &self.nodes {
            let api = api_of(node).await;
            until("a node sees all members", || api.has_members_up(NODES));
        }
        for router in ["jobs", "random", "least-busy", "everyone", "fastest"] {
            until("a router has all its routees", || self.front.routees(router).len() == 2 * NODES);
        }
    }

    pub(crate) fn address(&self, index: usize) -> String {
        format!("{}-{index}:2551", self.network)
    }

    pub(crate) async fn disconnect(&self, index: usize) {
        let request =
            NetworkDisconnectRequest { container: self.nodes[index].id().into(), force: None };
        self.docker.disconnect_network(&self.network, request).await.unwrap();
    }

    pub(crate) async fn reconnect(&self, index: usize) {
        let request = NetworkConnectRequest {
            container: self.nodes[index].id().into(),
            endpoint_config: None,
        };
        self.docker.connect_network(&self.network, request).await.unwrap();
    }
}
