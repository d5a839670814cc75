//! Counts the words of text files, with workers spread over three nodes.
//!
//!     cargo run -p airside-examples --bin word-count -- README.md docs/*.md
//!
//! The nodes share this process to keep the example short, but they talk over QUIC as any others
//! would. Counts go to standard output, most frequent first, and each node's share to standard error.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use airside::{
    Actor, ActorRef, Config, Context, Failure, Node, Props, RemoteMessage, ReplyTo, Router,
};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

const WORKERS: usize = 6;
const CHUNK_BYTES: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Count {
    text: String,
    reply: ReplyTo<Counted>,
}

impl RemoteMessage for Count {
    const NAME: &'static str = "words.count";
}

#[derive(Serialize, Deserialize)]
struct Counted {
    node: String,
    words: HashMap<String, u64>,
}

struct Counter;

impl Actor for Counter {
    type Message = Count;

    async fn handle(&mut self, count: Count, ctx: &mut Context<Self>) -> Result<(), Failure> {
        let mut words = HashMap::new();
        for word in count.text.split_whitespace() {
            *words.entry(word.to_owned()).or_default() += 1;
        }
        count.reply.send(Counted { node: ctx.node().unwrap_or_default().to_owned(), words });
        Ok(())
    }
}

#[derive(Default)]
struct Totals {
    by_word: HashMap<String, u64>,
    by_node: BTreeMap<String, u64>,
}

impl Totals {
    fn add(&mut self, counted: Counted) {
        *self.by_node.entry(counted.node).or_default() += counted.words.values().sum::<u64>();
        for (word, count) in counted.words {
            *self.by_word.entry(word).or_default() += count;
        }
    }
}

/// Every node runs the same code, and differs only in its config.
async fn start_node(seeds: &[&str]) -> Result<Node, Failure> {
    let config = Config::default()
        .with("airside.remote.bind", "127.0.0.1:0")
        .with_list("airside.cluster.seeds", seeds);
    Ok(Node::builder(config).kind("counter", Props::new(|| Counter)).start().await?)
}

/// The next whole lines of a file, or `None` at its end.
fn next_chunk(file: &mut impl BufRead) -> std::io::Result<Option<String>> {
    let mut text = String::new();
    while text.len() < CHUNK_BYTES && file.read_line(&mut text)? > 0 {}
    Ok(Some(text).filter(|text| !text.is_empty()))
}

async fn count_files(counters: &ActorRef<Count>, paths: &[PathBuf]) -> Result<Totals, Failure> {
    let (mut totals, mut asks) = (Totals::default(), JoinSet::new());
    for path in paths {
        let unreadable = |error| format!("cannot read {}: {error}", path.display());
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        while let Some(text) = next_chunk(&mut file).map_err(unreadable)? {
            let counters = counters.clone();
            asks.spawn(async move { counters.ask(|reply| Count { text, reply }, TIMEOUT).await });
            // Enough to keep every worker busy, and no more, however large the files are.
            if asks.len() > 2 * WORKERS
                && let Some(answer) = asks.join_next().await
            {
                totals.add(answer??);
            }
        }
    }
    while let Some(answer) = asks.join_next().await {
        totals.add(answer??);
    }
    Ok(totals)
}

async fn run(paths: &[PathBuf]) -> Result<(), Failure> {
    let first = start_node(&[]).await?;
    let (second, third) =
        (start_node(&[first.address()]).await?, start_node(&[first.address()]).await?);
    first.members_up(3, TIMEOUT).await?;
    let counters = first.spawn_kind("counters", "counter", Router::smallest_mailbox(WORKERS))?;
    counters.routees_ready(WORKERS, TIMEOUT).await?;

    let totals = count_files(&counters, paths).await?;
    let mut words: Vec<_> = totals.by_word.into_iter().collect();
    words.sort_by(|one, other| other.1.cmp(&one.1).then(one.0.cmp(&other.0)));
    let mut output = BufWriter::new(std::io::stdout());
    let written = words.iter().try_for_each(|(word, count)| writeln!(output, "{count} {word}"));
    match written.and_then(|()| output.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => totals
            .by_node
            .iter()
            .for_each(|(node, count)| eprintln!("{node} counted {count} words")),
    }
    tokio::try_join!(first.leave(), second.leave(), third.leave())?;
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.is_empty() {
        eprintln!("usage: word-count FILE...");
        return ExitCode::from(2);
    }
    if let Err(failure) = run(&paths).await {
        eprintln!("error: {failure}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
