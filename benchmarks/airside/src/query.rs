//! How long other work waits while `GET /actors` visits a million actors.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use airside::{Failure, Node};
use tokio::task::{JoinHandle, spawn_blocking};
use workloads::*;

use crate::local::get;
use crate::remote::config;
use crate::variants::counter;

const ACTORS: usize = 1_000_000;

fn list_actors(address: SocketAddr) -> std::io::Result<String> {
    let mut connection = TcpStream::connect(address)?;
    write!(connection, "GET /actors HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")?;
    let mut response = String::new();
    connection.read_to_string(&mut response)?;
    Ok(response)
}

/// Starts, asks and stops one actor after another until `task` ends, and reports how long each took.
async fn work_beside<T>(node: &Node, row: &str, task: JoinHandle<T>) -> Result<T, Failure> {
    let began = Instant::now();
    let mut times = Vec::new();
    while !task.is_finished() {
        let start = Instant::now();
        let actor = node.system().spawn("short-lived", counter())?;
        get(&actor).await;
        actor.stop().await;
        times.push(start.elapsed());
    }
    report(&format!("query:{row}:ms"), began.elapsed().as_secs_f64() * 1e3);
    times.sort();
    for (column, index) in [("p99-us", times.len() * 99 / 100), ("max-us", times.len() - 1)] {
        report(&format!("query:{row}:{column}"), times[index].as_secs_f64() * 1e6);
    }
    Ok(task.await?)
}

pub async fn latency() -> Result<(), Failure> {
    let node = Node::builder(config().with("airside.http.bind", "127.0.0.1:0")).start().await?;
    let address = node.http_address().ok_or("the node has no HTTP address")?;
    let props = counter();
    for number in 0..ACTORS {
        get(&node.system().spawn(&number.to_string(), props.clone())?).await;
    }
    let pause = spawn_blocking(|| std::thread::sleep(Duration::from_millis(500)));
    work_beside(&node, "no-query", pause).await?;
    let query = spawn_blocking(move || list_actors(address));
    let response = work_beside(&node, "during-a-query", query).await??;
    assert!(response.contains(r#""unanswered":[]"#), "{response}");
    // Tearing down is not measured.
    std::mem::forget(node);
    Ok(())
}
