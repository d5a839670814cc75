//! The `publish` and `subscribe` commands.

use std::io::{BufRead, BufReader, Read, Write};

use serde_json::Value;

use super::args::ClientArgs;
use super::client::{check_json, http_client};
use super::exit::{CliError, print_line};

pub(super) async fn publish(args: &ClientArgs, topic: &str, body: String) -> Result<(), CliError> {
    check_json(&body)?;
    let response: Value = http_client(args)?.post(&["topics", topic], body).await?;
    if args.json {
        print_line(response);
    }
    Ok(())
}

pub(super) async fn subscribe(
    args: &ClientArgs,
    topic: &str,
    present_as: Option<&str>,
) -> Result<(), CliError> {
    let query = present_as.map(|who| ("as", who));
    let events = http_client(args)?.open_stream(&["topics", topic], query).await?;
    let is_json = args.json;
    let printing = tokio::task::spawn_blocking(move || print_events(events, is_json));
    printing.await.map_err(CliError::failed)?
}

/// Prints server-sent events until the reader of the output, such as `head`, has exited.
fn print_events(events: impl Read, is_json: bool) -> Result<(), CliError> {
    let mut event = String::new();
    for line in BufReader::new(events).lines().map_while(Result::ok) {
        if let Some(name) = line.strip_prefix("event: ") {
            event = name.to_owned();
        }
        let Some(data) = line.strip_prefix("data: ") else { continue };
        let printed = match event.as_str() {
            name if is_json => {
                writeln!(std::io::stdout(), r#"{{"event":{},"data":{data}}}"#, Value::from(name))
            }
            "message" => writeln!(std::io::stdout(), "{data}"),
            name => writeln!(std::io::stderr(), "{name}: {data}"),
        };
        if printed.is_err() {
            return Ok(());
        }
    }
    Err(CliError::failed("the subscription has ended, because the node has stopped or closed it"))
}
