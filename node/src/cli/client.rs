//! The commands that talk to a running node.

use airside_core::Config;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::args::ClientArgs;
use super::exit::{CliError, print_line};
use super::http_client::HttpClient;
use super::table;
use crate::http::HttpSettings;
use crate::reports::{MembersReport, RoutersReport, ShardsReport};

fn api(flags: &ClientArgs) -> Result<HttpClient, CliError> {
    Ok(HttpClient::new(flags.http.clone(), HttpSettings::read(&Config::from_env())?.token))
}

/// The report at `path`, unless it was to be printed as it is.
async fn report<T: DeserializeOwned>(
    flags: &ClientArgs,
    path: &str,
) -> Result<Option<T>, CliError> {
    if flags.json {
        print_line(api(flags)?.get::<Value>(&[path]).await?);
        return Ok(None);
    }
    api(flags)?.get(&[path]).await.map(Some)
}

pub(super) async fn health(flags: &ClientArgs) -> Result<(), CliError> {
    let health: Value = api(flags)?.get(&["health", "ready"]).await?;
    print_line(if flags.json { health.to_string() } else { "ready".to_owned() });
    Ok(())
}

pub(super) async fn members(flags: &ClientArgs) -> Result<(), CliError> {
    let Some(MembersReport { members }) = report(flags, "members").await? else { return Ok(()) };
    let rows = members.into_iter().map(|member| {
        let address = member.address + if member.is_self { " (this)" } else { "" };
        [address, member.status, member.roles.join(","), member.kinds.join(",")]
    });
    table::print(["ADDRESS", "STATUS", "ROLES", "KINDS"], rows);
    Ok(())
}

pub(super) async fn routers(flags: &ClientArgs) -> Result<(), CliError> {
    let Some(RoutersReport { routers }) = report(flags, "routers").await? else { return Ok(()) };
    let mut rows = Vec::new();
    for router in routers {
        let row = |node, routee, depth| {
            [router.path.clone(), router.strategy.clone(), node, routee, depth]
        };
        if router.routees.is_empty() {
            rows.push(row("-".into(), "(none)".into(), "-".into()));
        }
        rows.extend(
            router
                .routees
                .iter()
                .map(|it| row(it.node.clone(), it.path.clone(), it.depth.to_string())),
        );
    }
    table::print(["ROUTER", "STRATEGY", "NODE", "ROUTEE", "DEPTH"], rows);
    Ok(())
}

pub(super) async fn shards(flags: &ClientArgs) -> Result<(), CliError> {
    let Some(ShardsReport { leader, voters, types }) = report(flags, "shards").await? else {
        return Ok(());
    };
    if voters.is_empty() {
        print_line("The node has no voters, and so no entities.");
        return Ok(());
    }
    let role = |voter: &String| if leader.as_ref() == Some(voter) { "yes" } else { "no" };
    table::print(["VOTER", "LEADS"], voters.iter().map(|it| [it.clone(), role(it).to_owned()]));
    print_line(if leader.is_some() {
        ""
    } else {
        "No leader answers this node. Its log says why.\n"
    });
    let rows = types.iter().flat_map(|it| {
        let moving = (it.moving() > 0).then(|| ("(moving)".to_owned(), it.moving()));
        let places = it.owners.clone().into_iter().chain(moving);
        places.map(|(node, count)| [it.name.clone(), node, format!("{count} of {}", it.shards)])
    });
    table::print(["TYPE", "OWNER", "SHARDS"], rows);
    Ok(())
}

pub(super) async fn ask(
    flags: &ClientArgs,
    name: &str,
    entity: Option<&str>,
    body: String,
) -> Result<(), CliError> {
    if let Err(error) = serde_json::from_str::<Value>(&body) {
        return Err(CliError::Usage(format!("the request is not JSON: {error}")));
    }
    let name = name.trim_start_matches('/');
    let path = entity.map_or(vec!["ask", name], |id| vec!["entities", name, id]);
    let answer: Value = api(flags)?.post(&path, body).await?;
    print_line(if flags.json { answer.to_string() } else { format!("{answer:#}") });
    Ok(())
}
