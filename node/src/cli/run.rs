//! The `run` command.

use std::io;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use airside_core::internal::config::ConfigReport;
use airside_core::{Config, Failure};
use futures_util::future::BoxFuture;

use super::args::{DEFAULT_HTTP, RunArgs};
use super::deploy::{RouterDeployer, RouterSpec};
use super::exit::{CliError, print_line};
use super::logging::install_logger;
use super::otlp::TraceExport;
use super::signals::ShutdownSignals;
use crate::builder::NodeBuilder;
use crate::config_check::check_config;
use crate::error::StartError;
use crate::http::HttpSettings;
use crate::node::Node;

/// Some programs send a signal both to a process and to its group. Signals within this time count
/// as one request to stop.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(100);

type StartHook = Box<dyn FnOnce(Node) -> BoxFuture<'static, Result<(), Failure>> + Send>;

/// The kinds, extensions and start hooks that an `App` has registered.
pub(super) struct AppRegistrations {
    pub(super) node: NodeBuilder,
    pub(super) deployer: RouterDeployer,
    pub(super) hooks: Vec<StartHook>,
}

pub(super) async fn run(program: AppRegistrations, args: &RunArgs) -> Result<(), CliError> {
    let config = args.config()?;
    let (report, cluster) =
        check_config(&config, &program.node.extensions, ConfigReport::at_start)?;
    let config = with_default_http(config)?;
    let specs = program.deployer.router_specs(&report.deployments)?;
    let traces = TraceExport::from_env(&cluster.name)?;
    let is_installed = install_logger(args.log_format, traces.as_ref().map(TraceExport::layer));
    if traces.is_some() && !is_installed {
        tracing::warn!(
            "the OTEL variables start no export, because the program has its own subscriber"
        );
    }
    if !cfg!(feature = "opentelemetry") && std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").is_some()
    {
        tracing::warn!(
            "no traces are exported: this program is built without the opentelemetry feature"
        );
    }
    let outcome = run_node(program, config, &specs, args).await;
    if let Some(traces) = traces {
        traces.finish().await;
    }
    outcome
}

/// Starts the node with its routers and hooks, and has it leave at a signal.
async fn run_node(
    program: AppRegistrations,
    config: Config,
    specs: &[RouterSpec],
    args: &RunArgs,
) -> Result<(), CliError> {
    let AppRegistrations { node, deployer, hooks } = program;
    let mut signals = ShutdownSignals::listen()?;
    if args.exit_with_stdin {
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1);
        });
    }
    let node = tokio::select! {
        biased;
        started = NodeBuilder { config, ..node }.start_unready() => started?,
        () = signals.next() => return Ok(()),
    };
    let serving = async {
        deployer.start(&node, specs).map_err(StartError::invalid_config)?;
        for hook in hooks {
            hook(node.clone()).await.map_err(CliError::failed)?;
        }
        node.set_ready(true);
        let http =
            node.http_address().map(|address| format!(", http://{address}")).unwrap_or_default();
        print_line(format_args!("up at {}{http}", node.address()));
        std::future::pending().await
    };
    let outcome = tokio::select! {
        failed = serving => failed,
        () = signals.next() => Ok(()),
    };
    let leaving_since = Instant::now();
    let second_signal = async {
        signals.next().await;
        while leaving_since.elapsed() < DUPLICATE_SIGNAL_WINDOW {
            signals.next().await;
        }
    };
    tokio::select! {
        // An error only lists the aborted actors, which are already logged. The node has left.
        _ = node.leave() => outcome,
        () = second_signal => {
            Err(CliError::failed("interrupted again, so the node did not finish leaving"))
        }
    }
}

/// Chooses an HTTP address if the config has none: the default port if it is free, and otherwise
/// any free port. So several nodes can start on one machine without an `--http` flag.
fn with_default_http(config: Config) -> Result<Config, CliError> {
    if HttpSettings::read(&config)?.bind.is_some() {
        return Ok(config);
    }
    let is_free = TcpListener::bind(DEFAULT_HTTP).is_ok();
    Ok(config.with("airside.http.bind", if is_free { DEFAULT_HTTP } else { "127.0.0.1:0" }))
}
