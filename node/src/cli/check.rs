//! The `check-config` command.

use std::collections::BTreeMap;

use airside_cluster::Settings;
use airside_core::Config;
use airside_core::internal::{Deployment, DispatcherReport, PlannedRoutees, Report};
use serde::Serialize;

use super::exit::{Exit, say};
use super::run::Program;
use super::table;
use crate::http::HttpSettings;

#[derive(Serialize)]
struct Checked {
    dispatchers: BTreeMap<String, Dispatcher>,
    routers: BTreeMap<String, Router>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Dispatcher {
    #[serde(rename = "type")]
    type_name: String,
    executor: String,
    threads: Option<usize>,
    throughput: Option<u32>,
    mailbox: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity: Option<usize>,
}

#[derive(Serialize)]
struct Router {
    strategy: String,
    /// The size of a pool, or the number of a group's paths.
    instances: usize,
    cluster: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
}

pub(super) fn check(program: &Program, config: &Config, as_json: bool) -> Result<(), Exit> {
    let Report { dispatchers, deployments, mut warnings } =
        Report::of(config, program.node.extensions.clone())?;
    let Settings { quorum, remote, .. } = Settings::read(config)?;
    if quorum.voters.contains(&remote.bind) && quorum.data_dir.is_none() {
        warnings.push(
            "airside.cluster.data-dir: this node is a voter, so it needs that or --data-dir".into(),
        );
    }
    if !remote.has_credentials() && remote.bind.socket().is_some_and(|it| !it.ip().is_loopback()) {
        warnings.push(
            "airside.remote.bind: this is not loopback, so the node needs a cluster secret or \
             certificates to start"
                .into(),
        );
    }
    HttpSettings::read(config)?;
    program.deployer.orders(&deployments)?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let checked = Checked {
        dispatchers: dispatchers.into_iter().map(|(name, it)| (name, dispatcher(it))).collect(),
        routers: deployments.into_iter().filter_map(router).collect(),
        warnings,
    };
    match as_json {
        true => say(serde_json::to_string_pretty(&checked).map_err(Exit::failed)?),
        false => print(checked),
    }
    Ok(())
}

fn dispatcher(report: DispatcherReport) -> Dispatcher {
    let DispatcherReport { type_name, executor, threads, throughput, mailbox, capacity } = report;
    Dispatcher { type_name, executor, threads, throughput, mailbox, capacity }
}

fn router(entry: Deployment) -> Option<(String, Router)> {
    let plan = entry.plan?;
    let instances = match &plan.routees {
        PlannedRoutees::Pool(size) => plan.clamp(*size),
        PlannedRoutees::Group(paths) => paths.len(),
    };
    let (strategy, cluster) = (plan.strategy.to_string(), plan.spread.is_some());
    Some((entry.path, Router { strategy, instances, cluster, kind: entry.kind }))
}

fn print(Checked { dispatchers, routers, .. }: Checked) {
    fn or_dash(value: Option<impl ToString>) -> String {
        value.map_or("-".to_owned(), |value| value.to_string())
    }
    if !dispatchers.is_empty() {
        let rows = dispatchers.into_iter().map(|(name, it)| {
            let mailbox =
                it.capacity.map_or(it.mailbox.clone(), |size| format!("{} ({size})", it.mailbox));
            [name, it.type_name, it.executor, or_dash(it.threads), or_dash(it.throughput), mailbox]
        });
        table::print(["DISPATCHER", "TYPE", "EXECUTOR", "THREADS", "THROUGHPUT", "MAILBOX"], rows);
        say("");
    }
    if !routers.is_empty() {
        let rows = routers.into_iter().map(|(path, it)| {
            let scope = if it.cluster { "cluster" } else { "local" };
            [path, it.strategy, it.instances.to_string(), scope.to_owned(), or_dash(it.kind)]
        });
        table::print(["ROUTER", "STRATEGY", "INSTANCES", "SCOPE", "KIND"], rows);
        say("");
    }
    say("The config is valid.");
}
