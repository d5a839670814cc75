//! The HTTP API of a node whose actors do not keep up.

use std::net::TcpListener;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use airside::{Actor, Config, Context, Failure, Node, Props, RemoteMessage, ReplyTo};
use integration_tests::{Api, RawClient, until};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

#[derive(serde::Serialize, serde::Deserialize)]
struct Job(String, ReplyTo<u64>);

impl RemoteMessage for Job {
    const NAME: &'static str = "test.job";
}

/// An actor that takes a permit for each job, and answers with the number of jobs so far.
struct Worker {
    permits: Arc<Semaphore>,
    handled: u64,
}

impl Actor for Worker {
    type Message = Job;

    async fn handle(&mut self, job: Job, _: &mut Context<Self>) -> Result<(), Failure> {
        self.permits.acquire().await?.forget();
        self.handled += 1;
        job.1.send(self.handled);
        Ok(())
    }
}

/// A node on a runtime with one worker thread. It serves `/ask/quick`, and `/ask/stuck`, which
/// finishes no job until `unstick` is called.
struct TestNode {
    runtime: Runtime,
    node: Node,
    api: Api,
    permits: Arc<Semaphore>,
}

impl TestNode {
    fn start(http_settings: &str) -> Self {
        let config = Config::parse(&format!("airside.http {{ {http_settings} }}")).unwrap();
        let config = config.with("airside.remote.bind", "127.0.0.1:0");
        let config = config.with("airside.http.bind", "127.0.0.1:0");
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let node = runtime.block_on(Node::builder(config).start()).unwrap();
        let permits = Arc::new(Semaphore::new(0));
        for (name, permits) in [("stuck", permits.clone()), ("quick", Semaphore::new(1000).into())]
        {
            let props = Props::new(move || Worker { permits: permits.clone(), handled: 0 });
            node.serve(name, &node.system().spawn(name, props).unwrap(), Job);
        }
        let api = Api::new(&node.http_address().unwrap().to_string());
        Self { runtime, node, api, permits }
    }

    fn unstick(&self) {
        self.permits.add_permits(1_000_000);
    }

    /// Sends a job of `size` bytes to the stuck actor.
    fn post(&self, size: usize) -> RawClient {
        let body = json!("x".repeat(size - 2)).to_string();
        RawClient::connect(&self.api.address).post("/ask/stuck", &body)
    }

    #[track_caller]
    fn wait_for(&self, metric: &str, value: usize) {
        until(metric, || self.metric(metric) == value);
    }

    fn metric(&self, metric: &str) -> usize {
        self.api.metric(&format!("airside_{metric}")).unwrap() as usize
    }

    /// Gives the stuck actor one job to work on and `count` jobs in its mailbox. Then all the
    /// clients hang up.
    fn abandon(&self, count: usize, size: usize) {
        let depth = || {
            let activity = self.api.json("/dashboard/activity");
            let dispatchers = activity["dispatchers"].as_object().unwrap().values();
            dispatchers.map(|load| load["depth"].as_u64().unwrap() as usize).sum::<usize>()
        };
        let first = self.post(2);
        until("the actor has a job", || depth() == 1);
        self.wait_for("http_pending_requests", 0);
        let clients: Vec<_> = (0..count).map(|_| self.post(size)).collect();
        until("the jobs are in the mailbox", || depth() == 1 + count);
        drop((first, clients));
        self.wait_for("http_connections", 1);
    }
}

#[track_caller]
fn assert_refused(mut client: RawClient) {
    let head = client.read_head();
    assert!(head.starts_with("503") && head.contains("retry-after: 1"), "{head}");
}

#[test]
fn requests_count_until_the_actor_takes_them_although_their_clients_have_gone() {
    for (settings, size) in [("max-pending-requests = 20", 10), ("max-pending-size = 4MB", 200_000)]
    {
        let node = TestNode::start(settings);
        node.abandon(10, size);
        assert_eq!(node.metric("http_pending_bytes"), 10 * size);
        assert_refused(node.post(size));
        assert_eq!(node.metric("http_refused_total"), 1);
        assert_eq!(node.api.post("/ask/quick", &json!("")), (200, json!(1)));
        node.unstick();
        node.wait_for("http_pending_requests", 0);
        assert_eq!(node.api.post("/ask/stuck", &json!("")), (200, json!(12)));
    }
}

#[test]
fn a_refusal_needs_only_the_head_and_reaches_a_client_that_sends_its_whole_body_first() {
    let node = TestNode::start("max-pending-requests = 2, max-body-size = 32MiB");
    node.abandon(1, 2);
    let head = "POST /ask/stuck HTTP/1.1\r\nContent-Length: 10\r\n\r\n";
    assert_refused(RawClient::connect(&node.api.address).send(head));
    // This body is larger than the buffers of both sockets.
    assert_refused(node.post(16 << 20));
}

#[test]
fn a_body_of_undeclared_length_is_refused_when_it_passes_the_limit() {
    let node = TestNode::start("max-pending-size = 2000, max-body-size = 1000");
    node.abandon(1, 900);
    let head = "POST /ask/stuck HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nff\r\n";
    assert_refused(RawClient::connect(&node.api.address).send(head).send(&" ".repeat(0xff)));
    assert_eq!(node.metric("http_pending_bytes"), 900);
}

#[test]
fn a_flood_from_clients_that_give_up_leaves_little_work_behind() {
    for size in [10, 200_000] {
        let node = TestNode::start("");
        node.abandon(64, size);
        let started_at = Instant::now();
        for _ in 0..10 {
            let refused_before = node.metric("http_refused_total");
            let clients: Vec<_> = (0..100).map(|_| node.post(size)).collect();
            until("requests are refused", || node.metric("http_refused_total") > refused_before);
            drop(clients);
            node.wait_for("http_connections", 1);
        }
        // Of the thousand requests, only one trial in each second has reached the mailbox.
        let backlog = node.metric("http_pending_requests");
        assert!(backlog <= 64 + 1 + started_at.elapsed().as_secs() as usize, "{backlog}");

        let mut patient = node.post(size);
        node.wait_for("http_pending_requests", backlog + 1);
        node.unstick();
        assert_eq!(patient.read_status(), 200);
        assert_eq!(node.metric("http_pending_bytes"), 0);
    }
}

#[test]
fn a_flood_from_clients_that_give_up_leaves_little_work_for_an_actor_on_another_node() {
    let worker = TestNode::start("");
    let permits = worker.permits.clone();
    let props = Props::new(move || Worker { permits: permits.clone(), handled: 0 });
    let far = worker.node.system().spawn("far", props).unwrap();
    worker.node.expose(&far);
    let front = TestNode::start("");
    let lookup = front.node.lookup(worker.node.address(), "/far", Duration::from_secs(60));
    front.node.serve("stuck", &front.runtime.block_on(lookup).unwrap(), Job);

    let clients: Vec<_> = (0..128).map(|_| front.post(10)).collect();
    until("the jobs are in the mailbox", || far.depth() == 128);
    drop(clients);
    front.wait_for("http_connections", 1);
    let started_at = Instant::now();
    for _ in 0..10 {
        let refused_before = front.metric("http_refused_total");
        let clients: Vec<_> = (0..100).map(|_| front.post(10)).collect();
        until("requests are refused", || front.metric("http_refused_total") > refused_before);
        drop(clients);
        front.wait_for("http_connections", 1);
    }
    assert!(far.depth() <= 128 + 1 + started_at.elapsed().as_secs() as usize, "{}", far.depth());
    worker.unstick();
    assert_eq!(front.post(10).read_status(), 200);
}

#[test]
fn the_probes_answer_and_asks_time_out_while_user_code_blocks_every_thread() {
    let TestNode { runtime: _runtime, node, api, .. } = TestNode::start("ask-timeout = 100ms");
    let barrier = Arc::new(Barrier::new(2));
    let held = barrier.clone();
    let props = Props::new(|| Worker { permits: Semaphore::new(1).into(), handled: 0 });
    node.serve("blocking", &node.system().spawn("blocking", props).unwrap(), move |text, reply| {
        held.wait();
        held.wait();
        Job(text, reply)
    });
    let _client = RawClient::connect(&api.address).post("/ask/blocking", "\"\"");
    barrier.wait();
    let paths = ["/health/live", "/health/ready", "/members", "/routers", "/shards", "/metrics"];
    let statuses = paths.map(|path| api.get(path).0);
    let ask_status = api.post("/ask/quick", &json!("")).0;
    barrier.wait();
    assert_eq!((statuses, ask_status), ([200; 6], 504));
}

#[test]
fn the_port_is_free_once_the_node_has_left_or_its_runtime_has_ended() {
    let left = TestNode::start("");
    left.runtime.block_on(left.node.leave()).unwrap();
    TcpListener::bind(&left.api.address).unwrap();

    let TestNode { runtime, node: _node, api, .. } = TestNode::start("");
    drop(runtime);
    until("the port is free", || TcpListener::bind(&api.address).is_ok());
}
