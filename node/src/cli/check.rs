//! The `check-config` command.

use std::collections::BTreeMap;

use airside_cluster::ClusterSettings;
use airside_core::Config;
use airside_core::internal::config::{ConfigReport, Deployment, DispatcherReport};
use airside_core::internal::routing::RouteeSource;
use serde::Serialize;

use super::exit::{CliError, print_line};
use super::run::Program;
use super::table;
use crate::http::HttpSettings;

#[derive(Serialize)]
struct CheckReport {
    dispatchers: BTreeMap<String, DispatcherSummary>,
    routers: BTreeMap<String, RouterSummary>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct DispatcherSummary {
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
struct RouterSummary {
    strategy: String,
    /// The size of a pool, or the number of a group's paths.
    instances: usize,
    cluster: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
}

pub(super) fn check(program: &Program, config: &Config, as_json: bool) -> Result<(), CliError> {
    let ConfigReport { dispatchers, deployments, mut warnings } =
        ConfigReport::of(config, program.node.extensions.clone())?;
    let ClusterSettings { quorum, remote, .. } = ClusterSettings::read(config)?;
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
    program.deployer.router_specs(&deployments)?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let checked = CheckReport {
        dispatchers: dispatchers.into_iter().map(|(name, it)| (name, dispatcher(it))).collect(),
        routers: deployments.into_iter().filter_map(router).collect(),
        warnings,
    };
    match as_json {
        true => print_line(serde_json::to_string_pretty(&checked).map_err(CliError::failed)?),
        false => print(checked),
    }
    Ok(())
}

fn dispatcher(report: DispatcherReport) -> DispatcherSummary {
    let DispatcherReport { type_name, executor, threads, throughput, mailbox, capacity } = report;
    DispatcherSummary { type_name, executor, threads, throughput, mailbox, capacity }
}

fn router(entry: Deployment) -> Option<(String, RouterSummary)> {
    let router_config = entry.router_config?;
    let instances = match &router_config.routees {
        RouteeSource::Pool(size) => router_config.clamp(*size),
        RouteeSource::Group(paths) => paths.len(),
    };
    let (strategy, cluster) = (router_config.strategy.to_string(), router_config.spread.is_some());
    Some((entry.path, RouterSummary { strategy, instances, cluster, kind: entry.kind }))
}

fn print(CheckReport { dispatchers, routers, .. }: CheckReport) {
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
        print_line("");
    }
    if !routers.is_empty() {
        let rows = routers.into_iter().map(|(path, it)| {
            let scope = if it.cluster { "cluster" } else { "local" };
            [path, it.strategy, it.instances.to_string(), scope.to_owned(), or_dash(it.kind)]
        });
        table::print(["ROUTER", "STRATEGY", "INSTANCES", "SCOPE", "KIND"], rows);
        print_line("");
    }
    print_line("The config is valid.");
}
