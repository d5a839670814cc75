//! The demo's child processes.

use std::net::UdpSocket;
use std::process::Stdio;

use airside_remote::Secret;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::cli::exit::CliError;
use crate::cli::http_client::HttpClient;

/// Finds `count` free UDP addresses. Voters have to know each other's ports before they start, so
/// they cannot bind port 0.
pub(super) fn free_addresses(count: usize) -> Result<Vec<String>, CliError> {
    let sockets = (0..count).map(|_| UdpSocket::bind("127.0.0.1:0"));
    let sockets = sockets.collect::<Result<Vec<_>, _>>().map_err(CliError::failed)?;
    sockets
        .iter()
        .map(|socket| Ok(socket.local_addr().map_err(CliError::failed)?.to_string()))
        .collect()
}

/// A node in a child process. It also exits if the demo is killed, because its standard input then
/// closes.
pub(super) struct DemoNode {
    child: Child,
    pub(super) pid: u32,
    pub(super) client: HttpClient,
}

impl DemoNode {
    pub(super) async fn start(secret: &Secret, flags: &[String]) -> Result<Self, CliError> {
        let cannot_start = |error| CliError::failed(format_args!("cannot start a node: {error}"));
        let mut command = Command::new(std::env::current_exe().map_err(cannot_start)?);
        command.args(["run", "--http=127.0.0.1:0", "--exit-with-stdin"]).args(flags);
        // The environment may hold settings for a real cluster, which the demo must not join.
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("AIRSIDE_") {
                command.env_remove(name);
            }
        }
        command.env("AIRSIDE_SECRET", secret.reveal()).env("RUST_LOG", "error");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot_start)?;
        let mut line = String::new();
        if let Some(output) = child.stdout.take() {
            BufReader::new(output).read_line(&mut line).await.map_err(cannot_start)?;
        }
        let addresses =
            line.trim().strip_prefix("up at ").and_then(|rest| rest.split_once(", http://"));
        let (_, http) =
            addresses.ok_or_else(|| CliError::failed("a node exited while it was starting"))?;
        let client = HttpClient::new(http.parse().map_err(CliError::failed)?, None);
        Ok(Self { pid: child.id().unwrap_or_default(), child, client })
    }

    pub(super) async fn kill(&mut self) {
        // This fails only if the process has already exited.
        let _ = self.child.kill().await;
    }
}
