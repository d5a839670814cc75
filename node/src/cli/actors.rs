//! The `top` and `kill` commands.

use std::io::{IsTerminal, stdout};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::args::{ClientArgs, TopArgs};
use super::client::http_client;
use super::exit::{CliError, print_line};
use super::table::{self, escape_control_characters};
use crate::inspect::ActorSort;
use crate::reports::{ActorRow, ActorsReport, KillReport, KillRequest};

const REFRESH_PERIOD: Duration = Duration::from_secs(1);
/// Moves the cursor to the top of the terminal, and erases what is below it.
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

async fn fetch_actors<T: DeserializeOwned>(args: &TopArgs) -> Result<T, CliError> {
    let sort = match args.sort {
        ActorSort::Busy => "busy",
        ActorSort::Depth => "depth",
    };
    let query = [("sort", sort), ("limit", &args.limit.to_string())];
    http_client(&args.client)?.get_private(&["actors"], &query).await
}

pub(super) async fn top(args: &TopArgs) -> Result<(), CliError> {
    if args.client.json {
        print_line(fetch_actors::<Value>(args).await?);
        return Ok(());
    }
    let mut report = Ok(fetch_actors(args).await?);
    if args.once || !stdout().is_terminal() {
        return report.map(print_actors);
    }
    loop {
        print_line(format_args!(
            "{CLEAR_SCREEN}The cluster as {} sees it. Ctrl-C ends this.\n",
            args.client.http
        ));
        match report {
            Ok(report) => print_actors(report),
            // The node may be restarting, so the next round tries again.
            Err(CliError::Failed(message) | CliError::Usage(message)) => print_line(message),
        }
        tokio::time::sleep(REFRESH_PERIOD).await;
        report = fetch_actors(args).await;
    }
}

fn print_actors(ActorsReport { actors, unanswered }: ActorsReport) {
    let row = |actor: ActorRow| {
        let busy = match actor.activity.as_deref() {
            None => "-".to_owned(),
            Some("handler") => format!("{:.1} s", actor.busy_ms as f64 / 1000.0),
            Some(hook) => format!("{:.1} s ({hook})", actor.busy_ms as f64 / 1000.0),
        };
        let ActorRow { node, path, kind, depth, handled, waits_for, .. } = actor;
        [
            busy,
            depth.to_string(),
            handled.to_string(),
            node,
            kind,
            path,
            waits_for.unwrap_or_default(),
        ]
    };
    let headings = ["BUSY", "DEPTH", "HANDLED", "NODE", "KIND", "PATH", "WAITS FOR"];
    table::print(headings, actors.into_iter().map(row));
    for member in unanswered {
        print_line(escape_control_characters(&format!(
            "{} is left out: {}",
            member.node, member.reason
        )));
    }
}

pub(super) async fn kill(
    args: &ClientArgs,
    node: Option<String>,
    path: String,
) -> Result<(), CliError> {
    let path = if path.starts_with('/') { path } else { format!("/{path}") };
    let body = serde_json::to_string(&KillRequest { node, path }).map_err(CliError::failed)?;
    let report: KillReport = http_client(args)?.post(&["actors", "kill"], body).await?;
    if args.json {
        print_line(serde_json::to_string(&report).map_err(CliError::failed)?);
        return Ok(());
    }
    let mut text = format!("Killed {} on {}.", report.path, report.node);
    if !report.has_terminated {
        text += " It has not ended yet: it may block its thread, or be in its stopped hook.";
    }
    print_line(escape_control_characters(&text));
    Ok(())
}
