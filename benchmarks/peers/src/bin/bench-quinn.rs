//! The remote workloads on plain quinn, with no actors and with frames batched into 64 KB writes.
//!
//! The results are an upper bound for an actor system that uses quinn.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Instant;

use quinn::rustls::RootCertStore;
use quinn::rustls::pki_types::PrivatePkcs8KeyDer;
use quinn::{
    ClientConfig, Endpoint, EndpointConfig, RecvStream, SendStream, ServerConfig, TokioRuntime,
};
use workloads::*;

// A frame is one byte for its kind (`TAKE`, `ECHO` or `TOTAL`), a four-byte length, and a payload.
const TAKE: u8 = 0;
const ECHO: u8 = 1;
const TOTAL: u8 = 2;
const HEADER_BYTES: usize = 5;
const WRITE_BYTES: usize = 64 << 10;

fn endpoint(server: Option<ServerConfig>) -> Endpoint {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let options = socket2::SockRef::from(&socket);
    options.set_recv_buffer_size(4 << 20).and(options.set_send_buffer_size(4 << 20)).unwrap();
    Endpoint::new(EndpointConfig::default(), server, socket, Arc::new(TokioRuntime)).unwrap()
}

fn push_frame(kind: u8, out: &mut Vec<u8>) {
    out.push(kind);
    out.extend((PAYLOAD as u32).to_le_bytes());
    out.extend([7; PAYLOAD]);
}

async fn answer(endpoint: Endpoint) {
    let connection = endpoint.accept().await.unwrap().await.unwrap();
    let (mut send, mut receive) = connection.accept_bi().await.unwrap();
    let mut buffer = vec![0; WRITE_BYTES];
    let mut filled = 0;
    let mut total = 0u64;
    while let Ok(Some(read)) = receive.read(&mut buffer[filled..]).await {
        filled += read;
        let mut rest = &buffer[..filled];
        while let Some(([kind, length @ ..], after)) = rest.split_first_chunk::<HEADER_BYTES>()
            && let Some((payload, after)) =
                after.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            match *kind {
                TAKE => total += payload.len() as u64,
                ECHO => send.write_all(payload).await.unwrap(),
                _ => send.write_all(&total.to_le_bytes()).await.unwrap(),
            }
            rest = after;
        }
        let used = filled - rest.len();
        buffer.copy_within(used..filled, 0);
        filled -= used;
    }
}

async fn serve() {
    let certified = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(certified.signing_key.serialize_der());
    let endpoint = endpoint(Some(
        ServerConfig::with_single_cert(vec![certified.cert.der().clone()], key.into()).unwrap(),
    ));
    let announcement =
        format!("{} {}", endpoint.local_addr().unwrap(), hex::encode(certified.cert.der()));
    tokio::spawn(answer(endpoint));
    Server::announce(&announcement).await;
}

async fn connect(server: &Server) -> (SendStream, RecvStream) {
    let (address, certificate) = server.address.split_once(' ').unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(hex::decode(certificate).unwrap().into()).unwrap();
    let config = ClientConfig::with_root_certificates(Arc::new(roots)).unwrap();
    let connecting =
        endpoint(None).connect_with(config, address.parse::<SocketAddr>().unwrap(), "localhost");
    connecting.unwrap().await.unwrap().open_bi().await.unwrap()
}

async fn tell(mut send: SendStream, mut receive: RecvStream) {
    let mut out = Vec::new();
    let mut total = [0; 8];
    let start = Instant::now();
    for _ in 0..REMOTE_TELLS {
        push_frame(TAKE, &mut out);
        if out.len() >= WRITE_BYTES {
            send.write_all(&out).await.unwrap();
            out.clear();
        }
    }
    push_frame(TOTAL, &mut out);
    send.write_all(&out).await.unwrap();
    receive.read_exact(&mut total).await.unwrap();
    assert_eq!(u64::from_le_bytes(total), REMOTE_TELLS * PAYLOAD as u64);
    report_rate("remote-tell", REMOTE_TELLS, start);
}

async fn ask(mut send: SendStream, mut receive: RecvStream) {
    let mut request = Vec::new();
    let mut times = Vec::new();
    push_frame(ECHO, &mut request);
    for _ in 0..WARM_UP + ROUND_TRIPS {
        let start = Instant::now();
        let mut echoed = [0; PAYLOAD];
        send.write_all(&request).await.unwrap();
        receive.read_exact(&mut echoed).await.unwrap();
        times.push(start.elapsed());
        assert_eq!(echoed, [7; PAYLOAD]);
    }
    report_round_trips(times);
}

fn main() {
    let (workload, threads) = arguments();
    on_tokio(threads, async move {
        if workload == "serve" {
            return serve().await;
        }
        let server = Server::start("serve", threads);
        let (send, receive) = connect(&server).await;
        match workload.as_str() {
            "remote-tell" => tell(send, receive).await,
            "remote-ask" => ask(send, receive).await,
            other => panic!("there is no workload {other}"),
        }
    });
}
