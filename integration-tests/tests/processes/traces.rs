//! The traces that nodes export over OTLP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use integration_tests::until;
use nix::sys::signal::Signal;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

use crate::process::{Process, airside, free_address, run_to_end};

/// A collector that keeps the spans which it gets.
struct Collector {
    url: String,
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Collector {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let spans = Arc::<Mutex<Vec<Span>>>::default();
        let kept = spans.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let _ = Self::serve(stream.unwrap(), &kept);
            }
        });
        Self { url, spans }
    }

    fn serve(stream: TcpStream, spans: &Mutex<Vec<Span>>) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        for resource in ExportTraceServiceRequest::decode(&body[..])?.resource_spans {
            spans.lock().unwrap().extend(resource.scope_spans.into_iter().flat_map(|it| it.spans));
        }
        reader
            .get_mut()
            .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
    }

    /// Returns the spans whose trace id consists of `byte`, in the order of their start.
    fn trace(&self, byte: u8) -> Vec<Span> {
        let mut spans = self.spans.lock().unwrap().clone();
        spans.retain(|span| span.trace_id == [byte; 16]);
        spans.sort_by_key(|span| span.start_time_unix_nano);
        spans
    }
}

fn node_of(span: &Span) -> &str {
    let attribute = span.attributes.iter().find(|attribute| attribute.key == "node").unwrap();
    let Some(StringValue(node)) = &attribute.value.as_ref().unwrap().value else {
        panic!("{span:?}")
    };
    node
}

#[test]
fn a_transfer_is_one_trace_on_three_nodes_and_an_unsampled_or_idle_cluster_exports_nothing() {
    let collector = Collector::start();
    let folder = tempfile::tempdir().unwrap();
    let store = format!("sqlite:{}", folder.path().join("entities.sqlite").display());
    let addresses: Vec<_> = (0..3).map(|_| free_address()).collect();
    let variables =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url), ("OTEL_BSP_SCHEDULE_DELAY", "100")];
    let start = |address: &String| {
        let data = folder.path().join(address.replace(':', "-")).display().to_string();
        let flags =
            ["--bind", address, "--voter", &addresses[0], "--data-dir", &data, "--store", &store];
        Process::start_with(&flags, &variables)
    };
    let mut nodes: Vec<_> = addresses.iter().map(start).collect();
    until("every node has shards", || nodes.iter().all(|node| node.api.shard_owners() == 3));

    let post = |id: &str, request: serde_json::Value, byte: u8, flags: &str| {
        let parent = format!("00-{}-{}-{flags}", format!("{byte:02x}").repeat(16), "cd".repeat(8));
        let headers = [("traceparent", &*parent), ("tracestate", "a=1"), ("tracestate", "b=2")];
        let path = format!("/entities/account/{id}");
        let (status, answer) = nodes[0].api.post_with(&path, &headers, &request.to_string());
        assert_eq!(status, 200, "{answer}");
        answer
    };
    let account_on = |address: &str| {
        let deposit = |id: &String| post(id, json!({"op": "deposit", "amount": 5}), 1, "00");
        (0..).map(|id| id.to_string()).find(|id| deposit(id).contains(address)).unwrap()
    };
    let (payer, payee) = (account_on(&addresses[1]), account_on(&addresses[2]));
    post(&payer, json!({"op": "transfer", "to": payee, "amount": 3}), 2, "01");
    until("the trace has three spans", || collector.trace(2).len() == 3);

    let spans = collector.trace(2);
    assert_eq!(spans.iter().map(node_of).collect::<Vec<_>>(), addresses);
    assert_eq!(spans[0].name, "POST /entities/account");
    let mut parent = &[0xcd; 8][..];
    for span in &spans {
        assert_eq!((&span.parent_span_id[..], &*span.trace_state), (parent, "a=1,b=2"));
        parent = &span.span_id;
    }
    for node in nodes.iter_mut().rev() {
        assert_eq!(node.stop_with(Signal::SIGTERM), Some(0));
    }
    let all = collector.spans.lock().unwrap();
    assert_eq!(all.len(), 3, "{all:#?}");
}

#[test]
fn a_node_that_leaves_sends_its_last_spans() {
    let collector = Collector::start();
    let variables =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url), ("OTEL_BSP_SCHEDULE_DELAY", "600000")];
    let mut node =
        Process::start_with(&["--set=airside.actor.deployment./jobs.router=random"], &variables);
    node.api.ask("jobs", 0);
    node.stop_with(Signal::SIGTERM);
    let spans = collector.spans.lock().unwrap();
    let mut names: Vec<_> = spans.iter().map(|span| &*span.name).collect();
    names.sort_unstable();
    assert_eq!(names, ["POST /ask/jobs", "echo"]);
}

#[test]
fn a_variable_that_cannot_be_followed_is_named() {
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "127.0.0.1:4318"),
    ] {
        let mut command = airside(&["run"]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1").env(name, value);
        let (code, _, error) = run_to_end(&mut command);
        assert!(code == 2 && error.contains(name), "{error}");
    }
}
