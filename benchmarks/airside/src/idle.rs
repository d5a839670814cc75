//! The processor time of nodes that have many actors, entities and routees, but no messages.

use std::time::{Duration, Instant};

use airside::{ActorRef, Failure, Node, Props, Router, Spread};
use tokio::task::JoinSet;
use workloads::*;

use crate::TIMEOUT;
use crate::entities::cluster;
use crate::remote::{Sink, SinkMessage};

const ACTORS: usize = 100_000;
const ENTITIES: usize = 20_000;
const POOLS: usize = 10;
const ROUTEES_PER_POOL: usize = 900;
const SETTLE: Duration = Duration::from_secs(1);
const MEASURED: Duration = Duration::from_secs(3);

/// Returns how long the threads of a process have run so far.
fn processor_time(process: u32) -> Result<Duration, Failure> {
    let mut nanos = 0;
    for thread in std::fs::read_dir(format!("/proc/{process}/task"))? {
        let schedstat = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        nanos += schedstat.split(' ').next().ok_or("schedstat is empty")?.parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanos))
}

/// Starts the actors, entities and routees, and asks each entity and routee once.
async fn populate(node: &Node) -> Result<(), Failure> {
    let props = Props::new(Sink::default);
    for number in 0..ACTORS {
        node.system().spawn(&number.to_string(), props.clone())?;
    }
    let entities = node.remote_entities("sinks")?;
    let mut sinks: Vec<ActorRef<SinkMessage>> =
        (0..ENTITIES).map(|id| entities.get(&id.to_string())).collect();
    for number in 0..POOLS {
        let spread = Spread::default().without_local().with_max_per_node(ROUTEES_PER_POOL);
        let router = Router::smallest_mailbox(ROUTEES_PER_POOL).with_spread(spread);
        let pool: ActorRef<SinkMessage> =
            node.spawn_kind(&format!("pool-{number}"), "sink", router)?;
        pool.routees_ready(ROUTEES_PER_POOL, TIMEOUT).await?;
        sinks.extend(pool.routees());
    }
    let ask = async |sink: ActorRef<SinkMessage>| sink.ask(SinkMessage::Total, TIMEOUT).await;
    for answer in JoinSet::from_iter(sinks.into_iter().map(ask)).join_all().await {
        assert_eq!(answer?, 0);
    }
    Ok(())
}

/// Reports the share of a core that the quorum's leader uses, and that the busier of the hosts
/// uses. Returns the larger one, in percent.
async fn measure(name: &str, hosts: &[Server]) -> Result<f64, Failure> {
    tokio::time::sleep(SETTLE).await;
    let processes = [std::process::id(), hosts[0].id(), hosts[1].id()];
    let before = processes.map(processor_time);
    let start = Instant::now();
    tokio::time::sleep(MEASURED).await;
    let mut percents = Vec::new();
    for (process, before) in processes.into_iter().zip(before) {
        let used = processor_time(process)?.saturating_sub(before?);
        percents.push(100.0 * used.div_duration_f64(start.elapsed()));
    }
    let (leader, host) = (percents[0], percents[1].max(percents[2]));
    report(&format!("idle:{name}:leader-cpu-percent"), leader);
    report(&format!("idle:{name}:host-cpu-percent"), host);
    Ok(leader.max(host))
}

pub async fn processor_share(threads: usize) -> Result<(), Failure> {
    let (node, hosts, _folder) = cluster(2, threads).await?;
    measure("empty", &hosts).await?;
    populate(&node).await?;
    report("idle-cpu-percent", measure("populated", &hosts).await?);
    Ok(())
}
