//! The remote workloads on ractor_cluster, over plain TCP.

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, pg};
use ractor_cluster::{NodeServer, NodeServerMessage, RactorClusterMessage};
use workloads::*;

const GROUP: &str = "sinks";
const POLL: Duration = Duration::from_millis(10);

#[derive(RactorClusterMessage)]
enum SinkMessage {
    Take(Vec<u8>),
    #[rpc]
    Echo(Vec<u8>, RpcReplyPort<Vec<u8>>),
    #[rpc]
    Total(RpcReplyPort<u64>),
}

/// An actor that counts the bytes that it receives.
struct Sink;

impl Actor for Sink {
    type Msg = SinkMessage;
    type State = u64;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<SinkMessage>,
        (): (),
    ) -> Result<u64, ActorProcessingErr> {
        pg::join(GROUP.to_owned(), vec![myself.get_cell()]);
        Ok(0)
    }

    async fn handle(
        &self,
        _: ActorRef<SinkMessage>,
        message: SinkMessage,
        total: &mut u64,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            SinkMessage::Take(bytes) => *total += bytes.len() as u64,
            SinkMessage::Echo(bytes, reply) => reply.send(bytes)?,
            SinkMessage::Total(reply) => reply.send(*total)?,
        }
        Ok(())
    }
}

async fn node(name: &str) -> (ActorRef<NodeServerMessage>, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server =
        NodeServer::new(port, "cookie".into(), name.into(), "localhost".into(), None, None);
    let server = server.with_listen_addr(Ipv4Addr::LOCALHOST.into());
    let (node, _) = Actor::spawn(None, server, ()).await.unwrap();
    (node, port)
}

async fn connect(server: &Server) -> ActorRef<SinkMessage> {
    ractor_cluster::client_connect(&node("client").await.0, server.address.as_str()).await.unwrap();
    loop {
        match pg::get_members(&GROUP.to_owned()).pop() {
            Some(sink) => return sink.into(),
            None => tokio::time::sleep(POLL).await,
        }
    }
}

async fn tell(sink: ActorRef<SinkMessage>) {
    let start = Instant::now();
    for _ in 0..REMOTE_TELLS {
        sink.cast(SinkMessage::Take(vec![7; PAYLOAD])).unwrap();
        tokio::task::coop::consume_budget().await;
    }
    assert_eq!(
        sink.call(SinkMessage::Total, None).await.unwrap().unwrap(),
        REMOTE_TELLS * PAYLOAD as u64
    );
    report_rate("remote-tell", REMOTE_TELLS, start);
}

async fn ask(sink: ActorRef<SinkMessage>) {
    let mut times = Vec::new();
    for _ in 0..WARM_UP + ROUND_TRIPS {
        let start = Instant::now();
        let echoed = sink.call(|reply| SinkMessage::Echo(vec![7; PAYLOAD], reply), None).await;
        times.push(start.elapsed());
        assert_eq!(echoed.unwrap().unwrap().len(), PAYLOAD);
    }
    report_round_trips(times);
}

fn main() {
    let (workload, threads) = arguments();
    on_tokio(threads, async move {
        if workload == "serve" {
            let (_node, port) = node("server").await;
            Actor::spawn(None, Sink, ()).await.unwrap();
            return Server::announce(&format!("127.0.0.1:{port}")).await;
        }
        let server = Server::start("serve", threads);
        match workload.as_str() {
            "remote-tell" => tell(connect(&server).await).await,
            "remote-ask" => ask(connect(&server).await).await,
            other => panic!("there is no workload {other}"),
        }
    });
}
