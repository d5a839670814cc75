//! The workload sizes and helpers that all benchmark programs share.
//!
//! Each program takes the name of a workload, runs it once, checks that no message was lost, and
//! prints each result as a line of `NAME NUMBER`.

pub mod big;
pub mod durable;
pub mod skynet;
pub mod topics;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// The number of messages that one thread sends to one actor.
pub const TELLS: u64 = 5_000_000;
/// The number of round trips between two actors.
pub const PINGPONG_ROUNDS: u64 = 1_000_000;
/// The number of asks that one task makes, one after another.
pub const ASKS: u64 = 200_000;
pub const RING_ACTORS: usize = 1000;
pub const RING_TOKENS: u64 = 100;
/// The number of hops that each token makes.
pub const RING_HOPS: u64 = 50_000;
/// The number of actors that are started, and then each asked once.
pub const SPAWNS: u64 = 200_000;
/// The number of messages of `PAYLOAD` bytes that are sent to an actor in another process.
pub const REMOTE_TELLS: u64 = 2_000_000;
pub const PAYLOAD: usize = 100;
/// The number of timed remote asks, made one after another. `WARM_UP` untimed asks come first.
pub const ROUND_TRIPS: usize = 20_000;
pub const WARM_UP: usize = 2000;

/// The sum of the numbers below `count`.
pub const fn sum_below(count: u64) -> u64 {
    count * (count - 1) / 2
}

/// Returns the workload and the number of threads from the command line. The default is two
/// threads.
pub fn arguments() -> (String, usize) {
    let mut arguments = std::env::args().skip(1);
    let workload = arguments.next().expect("the first argument is a workload");
    (workload, arguments.next().map_or(2, |threads| threads.parse().expect("a number of threads")))
}

/// Runs `work` as a task of a new runtime with `threads` workers.
pub fn on_tokio(threads: usize, work: impl Future<Output = ()> + Send + 'static) {
    let mut builder = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.worker_threads(threads).enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(work)).unwrap();
    // Tearing down is not measured, and it is slow in some of the libraries.
    std::mem::forget(runtime);
}

pub fn report(name: &str, value: f64) {
    println!("{name} {value}");
}

/// Reports the rate per second of `count` operations that began at `start`.
pub fn report_rate(name: &str, count: u64, start: Instant) {
    report(name, count as f64 / start.elapsed().as_secs_f64());
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn report_round_trips(times: Vec<Duration>) {
    report_percentiles("remote", times);
}

/// Reports `NAME-p50-us` and `NAME-p99-us` of the times after the warm-up.
pub fn report_percentiles(name: &str, mut times: Vec<Duration>) {
    assert_eq!(times.len(), WARM_UP + ROUND_TRIPS);
    let timed = &mut times[WARM_UP..];
    timed.sort();
    let micros = |percent: usize| timed[timed.len() * percent / 100].as_secs_f64() * 1e6;
    report(&format!("{name}-p50-us"), micros(50));
    report(&format!("{name}-p99-us"), micros(99));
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
    let producer = move || (0..TELLS).for_each(add);
    let start = Instant::now();
    match threads {
        1 => producer(),
        _ => tokio::task::spawn_blocking(producer).await.unwrap(),
    }
    assert_eq!(total.await, sum_below(TELLS));
    report_rate("tell", TELLS, start);
}

/// The ask workload: `get` asks a counter whose value is 1.
pub async fn asks<F: Future<Output = u64>>(get: impl Fn() -> F) {
    let mut sum = 0;
    let start = Instant::now();
    for _ in 0..ASKS {
        sum += get().await;
    }
    assert_eq!(sum, ASKS);
    report_rate("ask", ASKS, start);
}

/// The spawn workload: `spawn` starts the nth counter with the value 1, and `get` asks a counter
/// for its value.
pub async fn spawns<C, F: Future<Output = C>>(
    spawn: impl Fn(u64) -> F,
    get: impl AsyncFn(&C) -> u64,
) {
    let before = resident_bytes();
    let start = Instant::now();
    let mut counters = Vec::with_capacity(SPAWNS as usize);
    let mut sum = 0;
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

/// A child process that runs this same program as the other end of a remote workload.
pub struct Server {
    child: Child,
    /// The first line that the child printed.
    pub address: String,
}

impl Server {
    pub fn start(workload: &str, threads: usize) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([workload, &threads.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { child, address: line.trim().to_owned() }
    }

    /// Returns the id of the child process.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Called in the child process. Prints `address`, and waits until the parent closes standard
    /// input.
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
