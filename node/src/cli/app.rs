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
use super::run::{Program, run};
use super::{check, client, demo, keygen, recover};
use crate::echo::{Echo, EchoMessage};
use crate::node::Node;

/// A binary with your kinds, and the command line and HTTP API of `airside`.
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
/// #     async fn handle(&mut self, _: Square, _: &mut Context<Self>) -> Result<(), Failure> { Ok(()) }
/// # }
/// #[tokio::main]
/// async fn main() -> std::process::ExitCode {
///     App::new().served_kind("worker", Props::new(|| Worker), Square).run().await
/// }
/// ```
#[must_use]
pub struct App {
    program: Program,
    has_demo: bool,
}

impl App {
    /// A program with no kinds yet.
    pub fn new() -> Self {
        let node = Node::builder(Config::default());
        Self {
            program: Program { node, deployer: RouterDeployer::default(), hooks: Vec::new() },
            has_demo: false,
        }
    }

    /// The `airside` binary. It has the `demo` command, the entity type `counter`, and the kind
    /// `echo`, which is also that of deployment entries that name none. It is no API.
    #[doc(hidden)]
    pub fn stock() -> Self {
        let mut app = Self::new().served_kind("echo", Echo::props(), EchoMessage);
        app.program.deployer.default_kind = Some("echo");
        #[cfg(feature = "entities")]
        let app = app.on_start(crate::counter::start);
        Self { has_demo: true, ..app }
    }

    /// As [`NodeBuilder::kind`](crate::NodeBuilder::kind).
    pub fn kind<A: Actor<Message: RemoteMessage>>(mut self, name: &str, props: Props<A>) -> Self {
        self.program.deployer.add(name, &props, |_, _, _| {});
        self.program.node = self.program.node.kind(name, props);
        self
    }

    /// As [`kind`](Self::kind), and each of its routers from the config is [served](Node::serve)
    /// at `/ask/NAME`.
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
        let (mut app, request) = (self.kind(name, props.clone()), Arc::new(request));
        app.program.deployer.add(name, &props, move |node, name, router| {
            let request = request.clone();
            node.serve(name, router, move |body, reply| request(body, reply));
        });
        app
    }

    /// Lets the config name `extensions`.
    pub fn extensions(mut self, extensions: Extensions) -> Self {
        self.program.node = self.program.node.extensions(extensions);
        self
    }

    /// As [`NodeBuilder::export_metrics`](crate::NodeBuilder::export_metrics).
    pub fn export_metrics(mut self) -> Self {
        self.program.node = self.program.node.export_metrics();
        self
    }

    /// Has `run` call `hook` once the node and its routers have started. The node is not ready
    /// before it returns. If it fails, the node leaves and the program exits 1.
    pub fn on_start<F>(mut self, hook: impl FnOnce(Node) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.program.hooks.push(Box::new(|node| Box::pin(hook(node))));
        self
    }

    /// Carries out the command in the process's arguments. The code is 2 for a bad flag or config,
    /// and 1 for any other failure.
    pub async fn run(self) -> ExitCode {
        let command = Cli::command().mut_subcommand("demo", |demo| demo.hide(!self.has_demo));
        match command.try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
            Ok(cli) => self
                .execute(cli.command)
                .await
                .map_or_else(CliError::report, |()| ExitCode::SUCCESS),
            Err(error) => {
                let _ = error.print();
                ExitCode::from(if error.use_stderr() { 2 } else { 0 })
            }
        }
    }

    async fn execute(self, command: CliCommand) -> Result<(), CliError> {
        match command {
            CliCommand::Demo if self.has_demo => demo::demo().await,
            CliCommand::Demo => Err(CliError::Usage("only the airside binary has the demo".into())),
            CliCommand::Run(flags) => run(self.program, &flags).await,
            CliCommand::CheckConfig { file, layers, json } => {
                check::check(&self.program, &layers.over(Some(&file))?, json)
            }
            CliCommand::Keygen { output } => keygen::keygen(output.as_deref()),
            CliCommand::Health(flags) => client::health(&flags).await,
            CliCommand::Members(flags) => client::members(&flags).await,
            CliCommand::Routers(flags) => client::routers(&flags).await,
            CliCommand::Shards(flags) => client::shards(&flags).await,
            CliCommand::Recover(flags) => recover::recover(&flags.config()?).await,
            CliCommand::Ask { name, entity, body, client } => {
                client::ask(&client, &name, entity.as_deref(), body).await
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
