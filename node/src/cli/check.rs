//! The `check-config` command.

use std::collections::BTreeMap;

use airside_cluster::ClusterSettings;
use airside_core::Config;
use airside_core::internal::config::{ConfigReport, Deployment, DispatcherReport, MailboxReport};
use airside_core::internal::routing::RouteeSource;
use serde::Serialize;

use super::exit::{CliError, print_line};
use super::run::AppRegistrations;
use super::table;
use crate::config_check::{check_config, node_warnings};

/// The output of `check-config`, which is printed as JSON or as tables.
#[derive(Serialize)]
struct CheckReport {
    dispatchers: BTreeMap<String, DispatcherSummary>,
    mailboxes: BTreeMap<String, MailboxSummary>,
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
struct MailboxSummary {
    #[serde(rename = "type")]
    type_name: String,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    roles: Vec<String>,
}

pub(super) fn check(
    program: &AppRegistrations,
    config: &Config,
    as_json: bool,
) -> Result<(), CliError> {
    let (report, cluster) = check_config(config, &program.node.extensions, ConfigReport::thorough)?;
    let ConfigReport { dispatchers, mailboxes, deployments, mut warnings } = report;
    warnings.extend(node_warnings(config, &cluster)?);
    #[cfg(feature = "durable")]
    crate::durable::NodeStore::location(config, &cluster)?;
    #[cfg(not(feature = "durable"))]
    crate::builder::check_no_store(config)?;
    let ClusterSettings { quorum, remote, .. } = cluster;
    if quorum.voters.contains(&remote.bind) && quorum.data_dir.is_none() {
        warnings.push(
            "airside.cluster.data-dir: this node is a voter, so it needs that or --data-dir".into(),
        );
    }
    if !remote.has_credentials()
        && remote.bind.socket().is_some_and(|bind| !bind.ip().is_loopback())
    {
        warnings.push(
            "airside.remote.bind: this is not loopback, so the node needs a cluster secret or \
             certificates to start"
                .into(),
        );
    }
    // The result is not shown. The call only finds the errors that `run` would report.
    program.deployer.router_specs(&deployments)?;
    for warning in &warnings {
        eprintln!("warning: {warning}");
    }
    let report = CheckReport {
        dispatchers: dispatchers
            .into_iter()
            .map(|(name, report)| (name, summarize_dispatcher(report)))
            .collect(),
        mailboxes: mailboxes
            .into_iter()
            .map(|(name, MailboxReport { type_name, capacity })| {
                (name, MailboxSummary { type_name, capacity })
            })
            .collect(),
        routers: deployments.into_iter().filter_map(summarize_router).collect(),
        warnings,
    };
    if as_json {
        print_line(serde_json::to_string_pretty(&report).map_err(CliError::failed)?);
    } else {
        print_tables(report);
    }
    Ok(())
}

fn summarize_dispatcher(report: DispatcherReport) -> DispatcherSummary {
    let DispatcherReport { type_name, executor, threads, throughput, mailbox } = report;
    let MailboxReport { type_name: mailbox, capacity } = mailbox;
    DispatcherSummary { type_name, executor, threads, throughput, mailbox, capacity }
}

fn summarize_router(entry: Deployment) -> Option<(String, RouterSummary)> {
    let router_config = entry.router_config?;
    let instances = match &router_config.routees {
        RouteeSource::Pool(size) => router_config.clamp(*size),
        RouteeSource::Group(paths) => paths.len(),
        RouteeSource::Key(_) => 0,
    };
    let strategy = router_config.strategy.to_string();
    let cluster = router_config.spread.is_some();
    let roles = router_config.roles().to_vec();
    Some((entry.path, RouterSummary { strategy, instances, cluster, kind: entry.kind, roles }))
}

fn print_tables(CheckReport { dispatchers, mailboxes, routers, .. }: CheckReport) {
    fn or_dash(value: Option<impl ToString>) -> String {
        value.map_or("-".to_owned(), |value| value.to_string())
    }
    if !dispatchers.is_empty() {
        let rows = dispatchers.into_iter().map(|(name, dispatcher)| {
            let mailbox = match dispatcher.capacity {
                Some(capacity) => format!("{} ({capacity})", dispatcher.mailbox),
                None => dispatcher.mailbox,
            };
            let threads = or_dash(dispatcher.threads);
            let throughput = or_dash(dispatcher.throughput);
            [name, dispatcher.type_name, dispatcher.executor, threads, throughput, mailbox]
        });
        table::print(["DISPATCHER", "TYPE", "EXECUTOR", "THREADS", "THROUGHPUT", "MAILBOX"], rows);
        print_line("");
    }
    if !mailboxes.is_empty() {
        let rows = mailboxes
            .into_iter()
            .map(|(name, mailbox)| [name, mailbox.type_name, or_dash(mailbox.capacity)]);
        table::print(["MAILBOX", "TYPE", "CAPACITY"], rows);
        print_line("");
    }
    if !routers.is_empty() {
        let rows = routers.into_iter().map(|(path, router)| {
            let scope = if router.cluster { "cluster" } else { "local" };
            [
                path,
                router.strategy,
                router.instances.to_string(),
                scope.to_owned(),
                or_dash(router.kind),
                or_dash(Some(router.roles.join(",")).filter(|roles| !roles.is_empty())),
            ]
        });
        table::print(["ROUTER", "STRATEGY", "INSTANCES", "SCOPE", "KIND", "ROLES"], rows);
        print_line("");
    }
    print_line("The config is valid.");
}
