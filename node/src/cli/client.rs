//! The commands that talk to a running node.

use airside_core::Config;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::args::ClientArgs;
use super::exit::{CliError, print_line};
use super::http_client::HttpClient;
use super::table;
use crate::http::HttpSettings;
use crate::reports::{MembersReport, RoutersReport, ShardsReport};

pub(super) fn http_client(args: &ClientArgs) -> Result<HttpClient, CliError> {
    Ok(HttpClient::new(args.http.clone(), HttpSettings::read(&Config::from_env())?.token))
}

/// Fetches the report at `path`. With `--json`, it prints the report and returns `None`.
async fn fetch_report<T: DeserializeOwned>(
    args: &ClientArgs,
    path: &str,
) -> Result<Option<T>, CliError> {
    if args.json {
        print_line(http_client(args)?.get::<Value>(&[path]).await?);
        return Ok(None);
    }
    http_client(args)?.get(&[path]).await.map(Some)
}

/// Shows a fact that a node of an earlier release may have left out.
fn yes_or_no(fact: Option<bool>) -> String {
    let text = match fact {
        Some(true) => "yes",
        Some(false) => "no",
        None => "unknown",
    };
    text.to_owned()
}

pub(super) async fn health(args: &ClientArgs) -> Result<(), CliError> {
    let health: Value = http_client(args)?.get(&["health", "ready"]).await?;
    print_line(if args.json { health.to_string() } else { "ready".to_owned() });
    Ok(())
}

pub(super) async fn members(args: &ClientArgs) -> Result<(), CliError> {
    let Some(MembersReport { members }) = fetch_report(args, "members").await? else {
        return Ok(());
    };
    let rows = members.into_iter().map(|member| {
        let address = member.address + if member.is_self { " (this)" } else { "" };
        let answers = yes_or_no(member.is_answering);
        [address, member.status, member.roles.join(","), member.kinds.join(","), answers]
    });
    table::print(["ADDRESS", "STATUS", "ROLES", "KINDS", "ANSWERS"], rows);
    Ok(())
}

pub(super) async fn routers(args: &ClientArgs) -> Result<(), CliError> {
    let Some(RoutersReport { routers }) = fetch_report(args, "routers").await? else {
        return Ok(());
    };
    let mut rows = Vec::new();
    for router in routers {
        let row = |node, routee, depth| {
            [router.path.clone(), router.strategy.clone(), node, routee, depth]
        };
        if router.routees.is_empty() {
            rows.push(row("-".into(), "(none)".into(), "-".into()));
        }
        for routee in &router.routees {
            rows.push(row(routee.node.clone(), routee.path.clone(), routee.depth.to_string()));
        }
    }
    table::print(["ROUTER", "STRATEGY", "NODE", "ROUTEE", "DEPTH"], rows);
    Ok(())
}

pub(super) async fn shards(args: &ClientArgs) -> Result<(), CliError> {
    let Some(ShardsReport { leader, voters, voter_health, types }) =
        fetch_report(args, "shards").await?
    else {
        return Ok(());
    };
    if voters.is_empty() {
        print_line("The node has no voters, and so no entities.");
        return Ok(());
    }
    let voter_rows = voters.iter().map(|voter| {
        let leads = if leader.as_ref() == Some(voter) { "yes" } else { "no" };
        let health = voter_health.get(voter).map_or("unknown", String::as_str);
        [voter.clone(), leads.to_owned(), health.to_owned()]
    });
    table::print(["VOTER", "LEADS", "HEALTH"], voter_rows);
    if leader.is_none() {
        print_line("No leader answers this node. Its log says why.");
    }
    print_line("");

    let mut rows = Vec::new();
    for entity_type in &types {
        let row = |owner: &str, count: usize| {
            [
                entity_type.name.clone(),
                owner.to_owned(),
                format!("{count} of {}", entity_type.shards),
            ]
        };
        for (owner, count) in &entity_type.owners {
            rows.push(row(owner, *count));
        }
        if entity_type.moving() > 0 {
            rows.push(row("(moving)", entity_type.moving()));
        }
    }
    table::print(["TYPE", "OWNER", "SHARDS"], rows);
    Ok(())
}

pub(super) fn check_json(body: &str) -> Result<(), CliError> {
    match serde_json::from_str::<IgnoredAny>(body) {
        Ok(_) => Ok(()),
        Err(error) => Err(CliError::Usage(format!("the request is not JSON: {error}"))),
    }
}

pub(super) async fn ask(
    args: &ClientArgs,
    name: &str,
    entity: Option<&str>,
    key: Option<String>,
    body: String,
) -> Result<(), CliError> {
    check_json(&body)?;
    let name = name.trim_start_matches('/');
    let path = match entity {
        Some(id) => vec!["entities", name, id],
        None => vec!["ask", name],
    };
    let reply: Value = http_client(args)?.with_idempotency_key(key).post(&path, body).await?;
    print_line(if args.json { reply.to_string() } else { format!("{reply:#}") });
    Ok(())
}
