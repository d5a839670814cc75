//! Starting, signalling and reading node processes.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use integration_tests::{Api, until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// Returns a command for the binary. It does not inherit the environment of the tests.
pub(crate) fn airside(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_builtin-node"));
    command.args(arguments).env_clear();
    command
}

/// Runs `command`, and returns its exit code, standard output and standard error.
pub(crate) fn run_to_end(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Returns an address that a node can bind later, and again after a restart.
///
/// The port is below the ephemeral range, so only another run of these tests could take it. The
/// process id makes each run start at a different port.
pub(crate) fn free_address() -> String {
    static PORTS_TRIED: AtomicU32 = AtomicU32::new(0);
    for _ in 0..1000 {
        let offset = std::process::id() * 199 + PORTS_TRIED.fetch_add(1, Ordering::Relaxed);
        let address = format!("127.0.0.1:{}", 10_000 + offset % 20_000);
        if UdpSocket::bind(&address).is_ok() {
            return address;
        }
    }
    panic!("found no free port");
}

/// Returns the flag that deploys a cluster pool with at most two routees on each node.
pub(crate) fn pool_flag(name: &str, strategy: &str, size: usize) -> String {
    format!(
        "--set=airside.actor.deployment./{name} {{ kind = echo, router = {strategy}, \
         nr-of-instances = {size}, cluster {{ enabled = on, max-nr-of-instances-per-node = 2 }} }}"
    )
}

/// A running node. It is killed when this is dropped.
pub(crate) struct Process {
    child: Child,
    log: NamedTempFile,
    pub address: String,
    pub api: Api,
}

impl Process {
    /// Starts a node. It listens on free ports, unless `flags` name other ports.
    pub(crate) fn start(flags: &[&str]) -> Self {
        Self::start_with(flags, &[])
    }

    pub(crate) fn start_with(flags: &[&str], environment: &[(&str, &str)]) -> Self {
        let mut command = airside(&[]);
        command.envs(environment.iter().copied());
        Self::start_command(command, flags)
    }

    /// Starts a node that may have at most `limit` file descriptors.
    pub(crate) fn start_with_descriptors(limit: usize, flags: &[&str]) -> Self {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#)]);
        command.arg(airside(&[]).get_program()).env_clear();
        Self::start_command(command, flags)
    }

    /// Starts a node with `command`, which runs an `airside` binary.
    pub(crate) fn start_command(mut command: Command, flags: &[&str]) -> Self {
        let free = ["--set=airside.remote.bind=127.0.0.1:0", "--set=airside.http.bind=127.0.0.1:0"];
        let log = NamedTempFile::new().unwrap();
        command.args(["run", "--exit-with-stdin"]).args(free).args(flags);
        command.stderr(log.reopen().unwrap());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let addresses =
            line.trim().strip_prefix("up at ").and_then(|rest| rest.split_once(", http://"));
        let Some((address, http)) = addresses else {
            panic!("{:?}: {}", child.wait(), std::fs::read_to_string(&log).unwrap());
        };
        let api = Api::new(&http.replace("0.0.0.0", "127.0.0.1"));
        Self { child, log, address: address.to_owned(), api }
    }

    /// Starts a node at a fixed `address`, with `seeds` as its seed nodes.
    pub(crate) fn member(address: &str, seeds: &[String], flags: &[&str]) -> Self {
        Self::start(&[&["--bind", address, "--seed", &seeds.join(",")], flags].concat())
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub(crate) fn id(&self) -> i32 {
        self.child.id().try_into().unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id()), signal).unwrap();
    }

    /// Sends `signal` and waits for the process to end. Returns the exit code, if there is one.
    pub(crate) fn stop_with(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        until("the node ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the log of {}:\n{}", self.address, self.log());
        }
    }
}

/// Starts a cluster in which every node is a seed, and returns the nodes and their addresses.
/// Only the first node gets `first_flags`.
pub(crate) fn cluster(size: usize, first_flags: &[&str]) -> (Vec<Process>, Vec<String>) {
    let seeds: Vec<_> = (0..size).map(|_| free_address()).collect();
    let mut nodes = Vec::new();
    for (index, address) in seeds.iter().enumerate() {
        let flags = if index == 0 { first_flags } else { &[] };
        nodes.push(Process::member(address, &seeds, flags));
    }
    until("the cluster forms", || nodes.iter().all(|node| node.api.has_members_up(size)));
    (nodes, seeds)
}

/// Stops the client threads, even if the test panics. Otherwise their scope would never end.
pub(crate) struct StopLoadOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopLoadOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
