//! Counts the words of text files, with workers spread over three nodes.
//!
//!     cargo run -p airside-examples --bin word-count -- README.md docs/*.md
//!
//! The nodes share this process to keep the example short, but they talk over QUIC as any others
//! would. The counts go to standard output, most frequent first. The total of each node goes to
//! standard error.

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

/// Asks a worker to count the words in `text`.
#[derive(Serialize, Deserialize)]
struct Count {
    text: String,
    reply: ReplyTo<Counted>,
}

impl RemoteMessage for Count {
    const NAME: &'static str = "words.count";
}

/// The word counts of one chunk, and the node that counted them.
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

/// The sums over all chunks.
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

/// Reads about [`CHUNK_BYTES`] of whole lines. Returns `None` at the end of the file.
fn next_chunk(file: &mut impl BufRead) -> std::io::Result<Option<String>> {
    let mut text = String::new();
    while text.len() < CHUNK_BYTES && file.read_line(&mut text)? > 0 {}
    Ok(if text.is_empty() { None } else { Some(text) })
}

async fn count_files(counters: &ActorRef<Count>, paths: &[PathBuf]) -> Result<Totals, Failure> {
    let mut totals = Totals::default();
    let mut asks = JoinSet::new();
    for path in paths {
        let unreadable = |error| format!("cannot read {}: {error}", path.display());
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        while let Some(text) = next_chunk(&mut file).map_err(unreadable)? {
            let counters = counters.clone();
            asks.spawn(async move { counters.ask(|reply| Count { text, reply }, TIMEOUT).await });
            // Limit the pending asks, so that every worker is busy but memory use stays bounded.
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

/// Prints the words, most frequent first. Words with the same count are sorted by their text.
fn print_words(counts: HashMap<String, u64>) -> std::io::Result<()> {
    let mut words: Vec<_> = counts.into_iter().collect();
    words.sort_by(|(word_a, count_a), (word_b, count_b)| {
        count_b.cmp(count_a).then(word_a.cmp(word_b))
    });
    let mut output = BufWriter::new(std::io::stdout());
    for (word, count) in words {
        writeln!(output, "{count} {word}")?;
    }
    output.flush()
}

async fn run(paths: &[PathBuf]) -> Result<(), Failure> {
    let first = start_node(&[]).await?;
    let second = start_node(&[first.address()]).await?;
    let third = start_node(&[first.address()]).await?;
    first.members_up(3, TIMEOUT).await?;
    let counters = first.spawn_kind("counters", "counter", Router::smallest_mailbox(WORKERS))?;
    counters.routees_ready(WORKERS, TIMEOUT).await?;

    let totals = count_files(&counters, paths).await?;
    // A reader such as `head` may close the pipe early, which is not an error.
    if let Err(error) = print_words(totals.by_word)
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        return Err(error.into());
    }
    for (node, count) in &totals.by_node {
        eprintln!("{node} counted {count} words");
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
