//! A program with the `airside` command line.

use std::fmt;
use std::process::ExitCode;
use std::sync::Arc;

use airside_core::{Actor, Config, Extensions, Failure, Props, RemoteMessage, ReplyTo};
use clap::{CommandFactory, FromArgMatches};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::args::{Cli, CliCommand};
use super::deploy::RouterDeployer;
use super::exit::CliError;
use super::run::{AppRegistrations, run};
use super::{actors, check, client, demo, keygen, recover, topics};
use crate::echo::{Echo, EchoMessage};
use crate::json_message::JsonMessage;
use crate::node::Node;

/// A program that runs your kinds, with the same command line and HTTP API as `airside`.
///
/// Its `run` command starts a router for each deployment entry that names a `kind`.
///
/// ```no_run
/// # use airside::*;
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct Square(u64, ReplyTo<u64>);
/// # impl RemoteMessage for Square { const NAME: &'static str = "square"; }
/// # struct Worker;
/// # impl Actor for Worker {
/// #     type Message = Square;
/// #     async fn handle(&mut self, _: Square, _: &mut Context<Self>) -> Result<(), Failure> {
/// #         Ok(())
/// #     }
/// # }
/// #[tokio::main]
/// async fn main() -> std::process::ExitCode {
///     App::new().served_kind("worker", Props::new(|| Worker), Square).run().await
/// }
/// ```
#[must_use]
pub struct App {
    program: AppRegistrations,
    has_demo: bool,
}

impl App {
    /// Creates a program that has no kinds yet.
    pub fn new() -> Self {
        let node = Node::builder(Config::default());
        Self {
            program: AppRegistrations {
                node,
                deployer: RouterDeployer::default(),
                hooks: Vec::new(),
            },
            has_demo: false,
        }
    }

    /// The program of the `airside` binary. It has the `demo` command, the built-in entity types
    /// `counter` and `account`, and the built-in kind `echo`. A deployment entry that names no kind
    /// gets `echo`. It serves every topic. This function is not part of the stable API.
    #[doc(hidden)]
    pub fn stock() -> Self {
        let mut app = Self::new().served_kind("echo", Echo::props(), EchoMessage);
        app.program.deployer.default_kind = Some("echo");
        let app = app.on_start(async |node| {
            node.serve_topics::<JsonMessage>("");
            Ok(())
        });
        #[cfg(feature = "entities")]
        let app = app.on_start(crate::counter::start);
        #[cfg(feature = "durable")]
        let app = app.on_start(crate::account::start);
        Self { has_demo: true, ..app }
    }

    /// Registers a kind, like [`NodeBuilder::kind`](crate::NodeBuilder::kind).
    pub fn kind<A: Actor<Message: RemoteMessage>>(mut self, name: &str, props: Props<A>) -> Self {
        self.program.deployer.add(name, &props, |_, _, _| {});
        self.program.node = self.program.node.kind(name, props);
        self
    }

    /// Registers a kind, like [`kind`](Self::kind). In addition, each router of this kind in the
    /// config is [served](Node::serve) at `/ask/NAME`.
    pub fn served_kind<A, R, T>(
        self,
        name: &str,
        props: Props<A>,
        request: impl Fn(R, ReplyTo<T>) -> A::Message + Send + Sync + 'static,
    ) -> Self
    where
        A: Actor<Message: RemoteMessage>,
        R: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
    {
        let mut app = self.kind(name, props.clone());
        let request = Arc::new(request);
        app.program.deployer.add(name, &props, move |node, name, router| {
            let request = request.clone();
            node.serve(name, router, move |body, reply| request(body, reply));
        });
        app
    }

    /// Registers `extensions`, so that the config can refer to them by name.
    pub fn extensions(mut self, extensions: Extensions) -> Self {
        self.program.node = self.program.node.extensions(extensions);
        self
    }

    /// Exports metrics, like [`NodeBuilder::export_metrics`](crate::NodeBuilder::export_metrics).
    pub fn export_metrics(mut self) -> Self {
        self.program.node = self.program.node.export_metrics();
        self
    }

    /// Makes the `run` command call `hook` after the node and its routers have started. The node is
    /// not ready until the hook returns. If the hook fails, the node leaves and the program exits
    /// with code 1.
    pub fn on_start<F>(mut self, hook: impl FnOnce(Node) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.program.hooks.push(Box::new(|node| Box::pin(hook(node))));
        self
    }

    /// Runs the command that the process's arguments name. The exit code is 2 for a bad flag or
    /// config, and 1 for any other failure.
    pub async fn run(self) -> ExitCode {
        let command = Cli::command().mut_subcommand("demo", |demo| demo.hide(!self.has_demo));
        match command.try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
            Ok(cli) => match self.execute(cli.command).await {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => error.report(),
            },
            Err(error) if error.use_stderr() && error.to_string().contains('@') => {
                let hide = |word: &str| match (word.split_once("://"), word.rsplit_once('@')) {
                    (Some((scheme, _)), Some((_, host))) => format!("{scheme}://…@{host}"),
                    _ => word.to_owned(),
                };
                // clap repeats the argument that it has refused, which may be a URL with a password.
                eprint!(
                    "{}",
                    error
                        .to_string()
                        .split_inclusive(char::is_whitespace)
                        .map(hide)
                        .collect::<String>()
                );
                ExitCode::from(2)
            }
            Err(error) => {
                // clap also returns `--help` and `--version` as errors, which go to stdout.
                let _ = error.print();
                ExitCode::from(if error.use_stderr() { 2 } else { 0 })
            }
        }
    }

    async fn execute(self, command: CliCommand) -> Result<(), CliError> {
        match command {
            CliCommand::Demo if self.has_demo => demo::demo().await,
            CliCommand::Demo => Err(CliError::Usage("only the airside binary has the demo".into())),
            CliCommand::Run(args) => run(self.program, &args).await,
            CliCommand::CheckConfig { file, config_args, json } => {
                check::check(&self.program, &config_args.load(Some(&file))?, json)
            }
            CliCommand::Keygen { output } => keygen::keygen(output.as_deref()),
            CliCommand::Health(args) => client::health(&args).await,
            CliCommand::Members(args) => client::members(&args).await,
            CliCommand::Routers(args) => client::routers(&args).await,
            CliCommand::Shards(args) => client::shards(&args).await,
            CliCommand::Top(args) => actors::top(&args).await,
            CliCommand::Kill { path, node, client } => {
                actors::kill(&client, node.map(String::from), path).await
            }
            CliCommand::Recover(args) => recover::recover(&args.config()?).await,
            #[cfg(feature = "durable")]
            CliCommand::Store(args) => super::store::store(&args).await,
            CliCommand::Ask { name, entity, key, body, client } => {
                client::ask(&client, &name, entity.as_deref(), key, body).await
            }
            CliCommand::Publish { topic, body, client } => {
                topics::publish(&client, &topic, body).await
            }
            CliCommand::Subscribe { topic, present_as, client } => {
                topics::subscribe(&client, &topic, present_as.as_deref()).await
            }
        }
    }
}

impl Default for App {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App").field("node", &self.program.node).finish_non_exhaustive()
    }
}
