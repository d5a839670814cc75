//! The demo's child processes.

use std::net::UdpSocket;
use std::process::Stdio;

use airside_remote::Secret;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::cli::exit::CliError;
use crate::cli::http_client::HttpClient;

/// Voters have to know each other's ports before they start.
pub(super) fn free_addresses(count: usize) -> Result<Vec<String>, CliError> {
    let sockets = (0..count).map(|_| UdpSocket::bind("127.0.0.1:0"));
    let sockets = sockets.collect::<Result<Vec<_>, _>>().map_err(CliError::failed)?;
    sockets.iter().map(|it| Ok(it.local_addr().map_err(CliError::failed)?.to_string())).collect()
}

/// It also ends if the demo is killed, because its standard input then closes.
pub(super) struct DemoNode {
    child: Child,
    pub(super) pid: u32,
    pub(super) api: HttpClient,
}

impl DemoNode {
    pub(super) async fn start(secret: &Secret, flags: &[String]) -> Result<Self, CliError> {
        let cannot = |error| CliError::failed(format_args!("cannot start a node: {error}"));
        let mut command = Command::new(std::env::current_exe().map_err(cannot)?);
        command.args(["run", "--http=127.0.0.1:0", "--exit-with-stdin"]).args(flags);
        // Settings meant for a real node must not lead these into its cluster.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AIRSIDE_"))
        {
            command.env_remove(name);
        }
        command.env("AIRSIDE_SECRET", secret.reveal()).env("RUST_LOG", "error");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot)?;
        let mut line = String::new();
        if let Some(output) = child.stdout.take() {
            BufReader::new(output).read_line(&mut line).await.map_err(cannot)?;
        }
        let addresses =
            line.trim().strip_prefix("up at ").and_then(|it| it.split_once(", http://"));
        let (_, http) =
            addresses.ok_or_else(|| CliError::failed("a node has ended as it started"))?;
        let api = HttpClient::new(http.parse().map_err(CliError::failed)?, None);
        Ok(Self { pid: child.id().unwrap_or_default(), child, api })
    }

    pub(super) async fn kill(&mut self) {
        // It fails only if the process has ended already.
        let _ = self.child.kill().await;
    }
}
