//! The commands and their flags. The doc comments on commands and flags are the `--help` text.

use std::path::{Path, PathBuf};

use airside_core::internal::config::split_list;
use airside_core::{Config, ConfigError};
use airside_remote::{Address, InvalidAddress};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::inspect::ActorSort;

pub(super) const DEFAULT_HTTP: &str = "127.0.0.1:8558";

const DATA_DIR: &str = "airside.cluster.data-dir";
pub(super) const STANDALONE: &str = "airside.cluster.standalone";
pub(super) const STORE: &str = "airside.durable.store";

/// A node of a distributed actor system.
#[derive(Parser)]
#[command(name = "airside", version)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: CliCommand,
}

#[derive(Subcommand)]
pub(super) enum CliCommand {
    /// Start three nodes on loopback, show five routers and entities at work, and kill a node
    Demo,
    /// Run a node, with a router for each deployment entry of a known kind, until SIGTERM or Ctrl-C
    #[command(
        after_help = "The cluster secret is read from AIRSIDE_SECRET or AIRSIDE_SECRET_FILE. \
        Without one, the node stays on loopback.\nRUST_LOG chooses what is logged."
    )]
    Run(Box<RunArgs>),
    /// Check a config file, and show its dispatchers, mailboxes and routers
    CheckConfig {
        /// HOCON, or TOML if its name ends in .toml
        file: PathBuf,
        #[command(flatten)]
        config_args: ConfigArgs,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a new cluster secret
    Keygen {
        /// Write the secret to this file instead, unless the file exists
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Exit 0 if a running node is ready, and 1 if not
    Health(ClientArgs),
    /// List the members that a running node sees
    Members(ClientArgs),
    /// List a running node's routers and their routees
    Routers(ClientArgs),
    /// Show the quorum's leader, and who owns the shards of each entity type
    Shards(ClientArgs),
    /// Show the busiest actors of the whole cluster, and refresh the list every second
    Top(TopArgs),
    /// Kill an actor on any node: cancel its handler, and drop its mailbox
    Kill {
        /// The actor's path, as `top` shows it
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        path: String,
        /// The actor's node [default: the only member that has an actor at that path]
        #[arg(long, value_name = "HOST:PORT")]
        node: Option<Address>,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Begin a new quorum from one voter, after most voters have lost their stores
    #[command(
        after_help = "Stop every voter first. Run this for one of them, start it, and start \
        the others with empty folders.\nIt needs the same airside.cluster.lease as the nodes."
    )]
    Recover(RecoverArgs),
    /// Look into the store of durable entities, and repair it
    #[cfg(feature = "durable")]
    Store(super::store_args::StoreArgs),
    /// Ask a router or an entity of a running node
    Ask {
        /// The router, such as jobs; or, with --entity, the entity type, such as counter
        name: String,
        /// The id of the entity
        #[arg(long, value_name = "ID")]
        entity: Option<String>,
        /// An idempotency key, for which a durable entity applies the request only once
        #[arg(long, requires = "entity")]
        key: Option<String>,
        /// The request, such as '{"text": "hi"}'
        #[arg(value_name = "JSON", default_value = "null")]
        body: String,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Publish a message to a topic, through a running node
    Publish {
        /// The topic, such as room/42
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        topic: String,
        /// The message, such as '{"text": "hi"}'
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        body: String,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Print each message of a topic as a line of JSON, and each gap on standard error
    Subscribe {
        /// The topic, such as room/42
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        topic: String,
        /// Be present under this name meanwhile
        #[arg(long = "as", value_name = "WHO")]
        present_as: Option<String>,
        #[command(flatten)]
        client: ClientArgs,
    },
}

// The flags of every command that reads a config. A doc comment here could become help text.
#[derive(Args)]
pub(super) struct ConfigArgs {
    /// Use this block of the file as the root of the config
    #[arg(long, value_name = "PATH", global = true)]
    section: Option<String>,
    /// Override a key, in HOCON; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(Args)]
pub(super) struct RunArgs {
    /// HOCON, or TOML if its name ends in .toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    config_args: ConfigArgs,
    /// Join only nodes that have this cluster name [default: airside]
    #[arg(long, value_name = "CLUSTER")]
    name: Option<String>,
    /// The UDP address to listen on [default: 127.0.0.1:2551]
    #[arg(long, value_name = "HOST:PORT")]
    bind: Option<Address>,
    /// The address at which other nodes reach this one [default: the --bind address]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// Where to look for other nodes; may be repeated
    #[arg(long, value_name = "HOST:PORT", value_parser = address_list)]
    seed: Vec<String>,
    /// A label by which routers and entities choose members; may be repeated
    #[arg(long)]
    role: Vec<String>,
    /// A node that votes on who owns each shard; name 1, 3 or 5, the same on every node
    #[arg(long, value_name = "HOST:PORT", value_parser = address_list)]
    voter: Vec<String>,
    /// Where this node keeps the quorum's store, if it is a voter
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Where durable entities are stored: sqlite:PATH or postgres://… [env: AIRSIDE_STORE]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Be a cluster of one, with the quorum's store and, without --store, a SQLite store in this folder
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    standalone: Option<String>,
    /// The TCP address of the HTTP API [default: 127.0.0.1:8558, or a free port if that is taken]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<Address>,
    /// How logs are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,
    /// Exit at once when standard input closes, so that the node never outlives its parent
    #[arg(long)]
    pub(super) exit_with_stdin: bool,
}

#[derive(Args)]
pub(super) struct RecoverArgs {
    /// The voter's config: HOCON, or TOML if its name ends in .toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    config_args: ConfigArgs,
    /// The voter's folder, which may be empty
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
}

#[derive(Args)]
pub(super) struct TopArgs {
    /// The order of the actors
    #[arg(long, default_value = "busy")]
    pub(super) sort: ActorSort,
    /// How many actors to show, up to 1000
    #[arg(long, default_value_t = 20)]
    pub(super) limit: usize,
    /// Print the list once, as it is when the output is not a terminal
    #[arg(long)]
    pub(super) once: bool,
    #[command(flatten)]
    pub(super) client: ClientArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[command(after_help = "A bearer token is read from AIRSIDE_HTTP_TOKEN.")]
pub(super) struct ClientArgs {
    /// The node's HTTP API
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_HTTP)]
    #[arg(value_parser = http_address)]
    pub(super) http: Address,
    /// Print the node's JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// Checks a list of addresses, so that the error names the flag.
fn address_list(text: &str) -> Result<String, InvalidAddress> {
    Address::parse_list(text).map(|_| text.to_owned())
}

/// Parses `HOST:PORT`. It also accepts a URL, because people paste the one that `run` prints.
fn http_address(text: &str) -> Result<Address, InvalidAddress> {
    text.trim_start_matches("http://").trim_end_matches('/').parse()
}

impl ConfigArgs {
    /// Loads `file`, or only the environment if there is no file, and then applies these flags.
    pub(super) fn load(&self, file: Option<&Path>) -> Result<Config, ConfigError> {
        let mut config = match file {
            Some(file) => Config::load(file)?,
            None => Config::from_env(),
        };
        if let Some(section) = &self.section {
            config = config.section(section)?;
        }
        for assignment in &self.set {
            config = config.set(assignment)?;
        }
        Ok(config)
    }
}

impl RecoverArgs {
    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let mut config = self.config_args.load(self.config.as_deref())?;
        if let Some(folder) = &self.data_dir {
            config = config.with(DATA_DIR, folder);
        }
        Ok(config)
    }
}

impl RunArgs {
    /// Loads the config. The flags override every other source.
    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let mut config = self.config_args.load(self.config.as_deref())?;
        let text = |address: &Option<Address>| address.as_ref().map(Address::to_string);
        let values = [
            ("airside.cluster.name", self.name.clone()),
            ("airside.remote.bind", text(&self.bind)),
            ("airside.remote.advertise", text(&self.advertise)),
            ("airside.http.bind", text(&self.http)),
            (DATA_DIR, self.data_dir.clone()),
            (STORE, self.store.clone()),
            (STANDALONE, self.standalone.clone()),
        ];
        for (key, value) in values {
            if let Some(value) = value {
                config = config.with(key, value);
            }
        }
        let lists = [
            ("airside.cluster.seeds", &self.seed),
            ("airside.cluster.voters", &self.voter),
            ("airside.cluster.roles", &self.role),
        ];
        for (key, flags) in lists.into_iter().filter(|(_, flags)| !flags.is_empty()) {
            config = config.with_list(key, flags.iter().flat_map(|flag| split_list(flag)));
        }
        Ok(config)
    }
}
