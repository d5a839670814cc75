//! The `run` command.

use std::io::{self, IsTerminal};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use airside_core::internal::config::ConfigReport;
use airside_core::{Config, Failure};
use futures_util::future::BoxFuture;
use tracing_subscriber::EnvFilter;

use super::args::{DEFAULT_HTTP, LogFormat, RunArgs};
use super::deploy::RouterDeployer;
use super::exit::{CliError, print_line};
use super::signals::ShutdownSignals;
use crate::builder::NodeBuilder;
use crate::error::StartError;
use crate::http::HttpSettings;
use crate::node::Node;

/// Some programs signal both a process and its group. That is one request, not two.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(100);

type StartHook = Box<dyn FnOnce(Node) -> BoxFuture<'static, Result<(), Failure>> + Send>;

/// The code that a program brings to its node.
pub(super) struct Program {
    pub(super) node: NodeBuilder,
    pub(super) deployer: RouterDeployer,
    pub(super) hooks: Vec<StartHook>,
}

pub(super) async fn run(program: Program, flags: &RunArgs) -> Result<(), CliError> {
    let Program { node, deployer, hooks } = program;
    let config = with_http(flags.config()?)?;
    let orders =
        deployer.router_specs(&ConfigReport::deployments(&config, node.extensions.clone())?)?;
    install_logger(flags.log_format);
    let mut signals = ShutdownSignals::listen()?;
    if flags.exit_with_stdin {
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1);
        });
    }
    let node = NodeBuilder { config, ..node }.start_unready().await?;
    let serving = async {
        deployer.start(&node, &orders).map_err(StartError::of_config)?;
        for hook in hooks {
            hook(node.clone()).await.map_err(CliError::failed)?;
        }
        node.set_ready(true);
        let http = node.http_address().map(|it| format!(", http://{it}")).unwrap_or_default();
        print_line(format_args!("up at {}{http}", node.address()));
        std::future::pending().await
    };
    let outcome = tokio::select! {
        failed = serving => failed,
        () = signals.next() => Ok(()),
    };
    let signalled = Instant::now();
    let again = async {
        signals.next().await;
        while signalled.elapsed() < DUPLICATE_SIGNAL_WINDOW {
            signals.next().await;
        }
    };
    tokio::select! {
        // What was aborted has been logged, and the node has left all the same.
        _ = node.leave() => outcome,
        () = again => Err(CliError::failed("interrupted again, so the node did not finish leaving")),
    }
}

/// Several nodes on one machine should start without each being given an HTTP port.
fn with_http(config: Config) -> Result<Config, CliError> {
    if HttpSettings::read(&config)?.bind.is_some() {
        return Ok(config);
    }
    let is_free = TcpListener::bind(DEFAULT_HTTP).is_ok();
    Ok(config.with("airside.http.bind", if is_free { DEFAULT_HTTP } else { "127.0.0.1:0" }))
}

/// A program that has installed a logger of its own keeps it.
fn install_logger(format: LogFormat) {
    // openraft logs every call that fails. What that means is logged by the node, once.
    let wanted = std::env::var("RUST_LOG").ok().filter(|wanted| !wanted.trim().is_empty());
    let filter = EnvFilter::new(format!("openraft=off,{}", wanted.as_deref().unwrap_or("info")));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    let _ = match format {
        LogFormat::Text => {
            logger.with_ansi(io::stderr().is_terminal()).with_target(false).try_init()
        }
        LogFormat::Json => logger.json().try_init(),
    };
}
