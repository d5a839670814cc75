//! The workloads of topics on core NATS, over plain TCP. Each process has one connection.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use async_nats::{Client, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use workloads::topics::{Publisher, SUBSCRIBER_NODES, Shape};
use workloads::{PAYLOAD, Server};

struct NatsServer(Child);

impl NatsServer {
    /// Starts a server on a free port, and also returns its address.
    fn start() -> (Self, String) {
        let mut command = Command::new("nats-server");
        command.args(["--addr", "127.0.0.1", "--port", "-1"]).stderr(Stdio::piped());
        let mut server = Self(command.spawn().expect("nats-server is on the PATH"));
        let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("connections on ")?.1.to_owned()));
        std::thread::spawn(|| log.count());
        (server, address.unwrap())
    }
}

impl Drop for NatsServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct NatsPublisher {
    client: Client,
    acks: Subscriber,
}

impl Publisher for NatsPublisher {
    async fn publish(&mut self) {
        self.client.publish("bench", Bytes::from_static(&[7; PAYLOAD])).await.unwrap();
    }

    async fn next_ack(&mut self) -> u64 {
        u64::from_le_bytes(self.acks.next().await.unwrap().payload[..].try_into().unwrap())
    }
}

/// Waits until the server has handled all that `client` has sent, by making a round trip.
async fn wait_for_server(client: &Client) {
    client.request("nobody", Bytes::new()).await.unwrap_err();
}

async fn publish(workload: &str, threads: usize) {
    let (_server, address) = NatsServer::start();
    let client = async_nats::connect(&address).await.unwrap();
    let acks = client.subscribe("acks").await.unwrap();
    wait_for_server(&client).await;
    let role = format!("subscribe {workload} {address}");
    let _subscribers = [(); SUBSCRIBER_NODES].map(|()| Server::start(&role, threads));
    workloads::topics::run(workload, NatsPublisher { client, acks }).await;
}

async fn subscribe(workload: &str, address: &str) {
    let client = async_nats::connect(address).await.unwrap();
    let Shape { subscribers, step } = Shape::of(workload);
    for _ in 0..subscribers {
        let (mut messages, client) = (client.subscribe("bench").await.unwrap(), client.clone());
        tokio::spawn(async move {
            for steps in 1u64.. {
                for _ in 0..step {
                    assert_eq!(messages.next().await.unwrap().payload.len(), PAYLOAD);
                }
                client.publish("acks", steps.to_le_bytes().to_vec().into()).await.unwrap();
            }
        });
    }
    wait_for_server(&client).await;
    Server::announce(address).await;
}

fn main() {
    let (workload, threads) = workloads::arguments();
    workloads::on_tokio(threads, async move {
        match workload.split(' ').collect::<Vec<_>>()[..] {
            ["subscribe", workload, address] => subscribe(workload, address).await,
            _ => publish(&workload, threads).await,
        }
    });
}
