//! The `top` and `kill` commands.

use std::io::{IsTerminal, stdout};
use std::time::Duration;

use console::{Term, measure_text_width};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::args::{ClientArgs, TopArgs};
use super::client::http_client;
use super::exit::{CliError, print_line};
use super::table::{self, escape_control_characters};
use crate::inspect::ActorSort;
use crate::reports::{ActorRow, ActorsReport, KillReport, KillRequest, UnansweredMember};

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
        let ActorsReport { actors, unanswered } = report?;
        actor_lines(actors).into_iter().for_each(print_line);
        unanswered.iter().map(unanswered_line).for_each(print_line);
        return Ok(());
    }
    loop {
        let title = format!("The cluster as {} sees it. Ctrl-C ends this.", args.client.http);
        let mut lines = vec![title];
        match report {
            Ok(ActorsReport { actors, unanswered }) => {
                lines.extend(unanswered.iter().map(unanswered_line));
                lines.push(String::new());
                lines.extend(actor_lines(actors));
            }
            // The node may be restarting, so the next round tries again.
            Err(CliError::Failed(message) | CliError::Usage(message)) => lines.push(message),
        }
        let (height, width) = Term::stdout().size();
        let shown = lines_that_fit(&lines, height.into(), width.into());
        print_line(format_args!("{CLEAR_SCREEN}{}", shown.join("\n")));
        tokio::time::sleep(REFRESH_PERIOD).await;
        report = fetch_actors(args).await;
    }
}

/// Returns the lines that a terminal shows without scrolling, which would hide the busiest actors.
fn lines_that_fit(lines: &[String], height: usize, width: usize) -> &[String] {
    // The cursor takes the last row.
    let mut rows = 1;
    for (index, line) in lines.iter().enumerate() {
        rows += measure_text_width(line).div_ceil(width.max(1)).max(1);
        if rows > height {
            return &lines[..index];
        }
    }
    lines
}

fn actor_lines(actors: Vec<ActorRow>) -> Vec<String> {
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
    table::lines(headings, actors.into_iter().map(row))
}

fn unanswered_line(member: &UnansweredMember) -> String {
    escape_control_characters(&format!("{} is left out: {}", member.node, member.reason))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_terminal_keeps_the_first_lines_and_counts_those_that_wrap() {
        let lines = ["title", "", "0123456789", "漢字漢字漢字", "last"].map(str::to_owned);
        for (height, width, shown) in [(24, 80, 5), (6, 80, 5), (5, 80, 4), (5, 10, 3), (5, 9, 3)] {
            assert_eq!(lines_that_fit(&lines, height, width), &lines[..shown], "{height}×{width}");
        }
    }
}
