//! What every contestant shares.
//!
//! A contestant is a program that takes the name of a workload, runs it once, checks its count,
//! and prints each result as a line of `NAME NUMBER`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// One thread sends the numbers below this to one actor.
pub const TELLS: u64 = 5_000_000;
/// Round trips between two actors.
pub const PINGPONG_ROUNDS: u64 = 1_000_000;
/// Requests in sequence from a task.
pub const ASKS: u64 = 200_000;
pub const RING_ACTORS: usize = 1000;
pub const RING_TOKENS: u64 = 100;
/// For each token.
pub const RING_HOPS: u64 = 50_000;
/// Actors that are started, and then each asked once.
pub const SPAWNS: u64 = 200_000;
/// Messages of `PAYLOAD` bytes to an actor in another process.
pub const REMOTE_TELLS: u64 = 2_000_000;
pub const PAYLOAD: usize = 100;
/// Remote requests in sequence, after `WARM_UP` that are not timed.
pub const ROUND_TRIPS: usize = 20_000;
pub const WARM_UP: usize = 2000;

/// The sum of the numbers below `count`.
pub const fn sum_below(count: u64) -> u64 {
    count * (count - 1) / 2
}

/// The workload, and the number of threads: two unless the second argument says otherwise.
pub fn arguments() -> (String, usize) {
    let mut arguments = std::env::args().skip(1);
    let workload = arguments.next().expect("the first argument is a workload");
    (workload, arguments.next().map_or(2, |it| it.parse().expect("a number of threads")))
}

/// Runs `work` as a task of a new runtime with `threads` workers.
pub fn on_tokio(threads: usize, work: impl Future<Output = ()> + Send + 'static) {
    let mut builder = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.worker_threads(threads).enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(work)).unwrap();
    // Tearing down is not measured, and is slow for some.
    std::mem::forget(runtime);
}

pub fn report(name: &str, value: f64) {
    println!("{name} {value}");
}

/// Reports `count` things done since `start`, per second.
pub fn report_rate(name: &str, count: u64, start: Instant) {
    report(name, count as f64 / start.elapsed().as_secs_f64());
}

pub fn report_round_trips(mut times: Vec<Duration>) {
    assert_eq!(times.len(), WARM_UP + ROUND_TRIPS);
    let timed = &mut times[WARM_UP..];
    timed.sort();
    let micros = |percent: usize| timed[timed.len() * percent / 100].as_secs_f64() * 1e6;
    report("remote-p50-us", micros(50));
    report("remote-p99-us", micros(99));
}

/// The resident memory of this process, in bytes.
pub fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0
}

/// The tell workload: `add` sends a number to a counter, and `total` asks it for their sum.
pub async fn tells(
    threads: usize,
    add: impl Fn(u64) + Send + 'static,
    total: impl Future<Output = u64>,
) {
    let (producer, start) = (move || (0..TELLS).for_each(add), Instant::now());
    match threads {
        1 => producer(),
        _ => tokio::task::spawn_blocking(producer).await.unwrap(),
    }
    assert_eq!(total.await, sum_below(TELLS));
    report_rate("tell", TELLS, start);
}

/// The ask workload: `get` asks a counter that stands at 1.
pub async fn asks<F: Future<Output = u64>>(get: impl Fn() -> F) {
    let (mut sum, start) = (0, Instant::now());
    for _ in 0..ASKS {
        sum += get().await;
    }
    assert_eq!(sum, ASKS);
    report_rate("ask", ASKS, start);
}

/// The spawn workload: `spawn` starts the nth counter at 1, and `get` asks one.
pub async fn spawns<C, F: Future<Output = C>>(
    spawn: impl Fn(u64) -> F,
    get: impl AsyncFn(&C) -> u64,
) {
    let (before, start) = (resident_bytes(), Instant::now());
    let (mut counters, mut sum) = (Vec::with_capacity(SPAWNS as usize), 0);
    for number in 0..SPAWNS {
        counters.push(spawn(number).await);
    }
    for counter in &counters {
        sum += get(counter).await;
    }
    assert_eq!(sum, SPAWNS);
    report_rate("spawn", SPAWNS, start);
    report("idle-bytes", (resident_bytes() - before) / SPAWNS as f64);
    // Tearing down is not measured.
    std::mem::forget(counters);
}

/// This program again, as the other end of a remote workload.
pub struct Server {
    child: Child,
    /// The first line that it printed.
    pub address: String,
}

impl Server {
    pub fn start(workload: &str, threads: usize) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([workload, &threads.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut child, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { child, address: line.trim().to_owned() }
    }

    /// In the server: announces `address`, and serves until the client has gone.
    pub async fn announce(address: &str) {
        println!("{address}");
        let _ = tokio::task::spawn_blocking(|| std::io::stdin().lines().count()).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
