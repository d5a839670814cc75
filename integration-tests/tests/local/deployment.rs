//! Deployment entries, which configure actors by their path.

use airside_core::{ActorRef, ActorSystem, Group, Resizer, Router, SpawnErrorKind, Strategy};

use crate::logs;
use crate::systems::*;
use crate::worker::*;

/// Wraps `entries` in the deployment block.
fn deployment(entries: &str) -> String {
    format!("airside.actor.deployment {{\n{entries}\n}}\n")
}

fn spawn_router(system: &ActorSystem, name: &str, router: Router) -> ActorRef<Job> {
    let props = worker().cloneable().with_hash_key(|_, _| {});
    system.spawn(name, props.with_router(router)).unwrap()
}

fn strategy_and_size(router: &ActorRef<Job>) -> (Option<Strategy>, usize) {
    (router.strategy(), router.routees().len())
}

#[tokio::test]
async fn strategy_name_is_accepted_alone_or_with_pool_or_group_suffix() {
    let strategies = [
        Strategy::RoundRobin,
        Strategy::Random,
        Strategy::SmallestMailbox,
        Strategy::Broadcast,
        Strategy::ScatterGather(ms(250)),
        Strategy::ConsistentHashing,
    ];
    for strategy in strategies {
        let system = single_runtime_system(&deployment(&format!(
            "default.within = 250ms
             /bare {{ router = {strategy}, nr-of-instances = 3 }}
             /pool {{ router = {strategy}-pool }}
             /group {{ router = {strategy}-group, routees.paths = [/bare/1, /user/bare/2] }}"
        )));
        for (name, size) in [("bare", 3), ("pool", 1), ("group", 2)] {
            let router = spawn_router(&system, name, Router::from_config());
            assert_eq!(strategy_and_size(&router), (Some(strategy.clone()), size));
        }
    }
}

#[tokio::test]
async fn router_from_config_needs_matching_pool_or_group_entry() {
    let system = single_runtime_system(&deployment("/pool.router = balancing-pool"));
    let error = system.spawn("orphan", worker().with_router(Router::from_config())).unwrap_err();
    assert_eq!(error.kind(), SpawnErrorKind::Config);
    assert_mentions(error, &["/orphan", "deployment"]);
    let error = system.spawn_group::<Job>("pool", Group::new(Router::from_config())).unwrap_err();
    assert_mentions(error, &["/pool", "routees.paths"]);
}

#[tokio::test]
async fn invalid_entry_fails_system_start() {
    let table: [(_, &[_]); 12] = [
        ("/a { router = random, nr-of-instances = boom }", &["/a.nr-of-instances", "boom"]),
        ("/a { router = random, nr-of-instances = 0 }", &["/a.nr-of-instances"]),
        ("/a.router = tail-chopping-pool", &["/a.router", "round-robin"]),
        ("/a.router = random-group", &["routees.paths"]),
        ("/a { router = random, routees.paths = [b] }", &["/a.routees.paths"]),
        ("/a { router = consistent-hashing, virtual-nodes-factor = -1 }", &["virtual-nodes"]),
        ("/a.resizer { lower-bound = 3, upper-bound = 2 }", &["upper-bound"]),
        ("/a.resizer.lower-bound = 20", &["upper-bound"]),
        ("/a.resizer.messages-per-resize = 0", &["messages-per-resize"]),
        ("/a.dispatcher = nowhere", &["/a.dispatcher", "nowhere"]),
        ("\"/größe\".router = random", &["ASCII"]),
        ("\"/name**\".router = random", &["wildcards"]),
    ];
    for (entry, parts) in table {
        assert_mentions(start_error(&deployment(entry)), &[parts, &["config text:2"]].concat());
    }
}

#[tokio::test]
async fn entry_overrides_router_in_code_but_keeps_its_resizer() {
    let system = single_runtime_system(&deployment(
        "/pool { router = random-pool, nr-of-instances = 4 }
         /group { router = random-group, routees.paths = [/pool/1] }",
    ));
    let in_code = Router::round_robin(12).with_resizer(Resizer::new(2, 6));
    let pool = spawn_router(&system, "pool", in_code.clone());
    assert_eq!(strategy_and_size(&pool), (Some(Strategy::Random), 4));
    assert_eq!(pool.resize(100).await.unwrap(), 6);
    assert_eq!(spawn_router(&system, "group", in_code).routees(), pool.routees()[..1]);
}

#[tokio::test]
async fn entry_does_not_turn_plain_actor_into_router_and_from_code_keeps_pool_size() {
    let system = single_runtime_system(&deployment(
        "/plain { router = random, nr-of-instances = 4 }
         /as-coded { router = from-code, nr-of-instances = 4 }",
    ));
    assert_eq!(strategy_and_size(&system.spawn("plain", worker()).unwrap()), (None, 0));
    assert_eq!(spawn_router(&system, "as-coded", Router::random(2)).routees().len(), 2);
    assert_eq!(logs::count(&["/as-coded.nr-of-instances", "ignored"]), 1);
}

#[tokio::test]
async fn dispatcher_precedence_is_entry_then_code_then_pool_dispatcher() {
    let entries = deployment(&format!(
        "/deployed.dispatcher = configured
         \"/pool*\" {{ router = round-robin, pool-dispatcher {{ {} }} }}",
        thread_pool(1)
    ));
    let system = threaded_system(&format!(
        "{entries}configured.type = PinnedDispatcher, coded = ${{configured}}"
    ));
    let in_code = worker().with_dispatcher("coded");
    let router = Router::from_config();
    let table = [
        ("deployed", in_code.clone(), "configured"),
        ("pool-a", in_code.with_router(router.clone()), "coded"),
        ("pool-b", worker().with_router(router), "pool-dispatcher"),
    ];
    for (name, props, thread) in table {
        let actor = system.spawn(name, props).unwrap();
        assert_eq!(locate(&actor).await.thread.name(), Some(thread));
    }
    shut_down(system).await;
}

/// Returns the actor at `path`. It first spawns that actor and its ancestors if they are missing.
async fn spawn_at(system: &ActorSystem, path: &str) -> ActorRef<Job> {
    if system.lookup::<Job>(path).is_none() {
        let (parent, name) = path.rsplit_once('/').unwrap();
        let name = name.to_owned();
        if parent.is_empty() {
            return system.spawn(&name, worker()).unwrap();
        }
        let spawn = Job::run(move |ctx| {
            ctx.spawn(&name, worker()).unwrap();
        });
        Box::pin(spawn_at(system, parent)).await.tell(spawn).unwrap();
        settle().await;
    }
    system.lookup(path).unwrap()
}

#[tokio::test(start_paused = true)]
async fn only_most_specific_entry_applies() {
    let patterns = ["/some/*", "/*/some", "/double/**", "/double/more/**", "/some/w*", "/*/y"];
    // Each pattern gets a mailbox with a different capacity, which shows the entry that applied.
    let entry = |(pattern, size)| {
        let mailbox = format!("box{size}.mailbox-capacity = {size}\n");
        mailbox + &deployment(&format!("{pattern:?}.mailbox = box{size}"))
    };
    let config: String = patterns.into_iter().zip(1..).map(entry).collect();
    let system =
        single_runtime_system(&(config + &deployment("/some/exact.router = from-code, /a/x {}")));
    let table = [
        ("/some/thing", Some(1)),
        ("/some/some", Some(1)),
        ("/any/some", Some(2)),
        ("/some/thing/deeper", None),
        ("/double", None),
        ("/double/a/b", Some(3)),
        ("/double/more/a", Some(4)),
        ("/some/worker", Some(5)),
        ("/a/y", Some(6)),
        ("/some/exact", None),
    ];
    for (path, capacity) in table {
        assert_eq!(capacity_of(&spawn_at(&system, path).await).await, capacity, "{path}");
    }
}

#[tokio::test]
async fn any_resizer_key_enables_resizer_unless_enabled_is_off() {
    let system = single_runtime_system(&deployment(
        "default.router = random
         /implied.resizer.upper-bound = 3
         /off.resizer { enabled = off, upper-bound = 3 }",
    ));
    for (name, size) in [("implied", 3), ("off", 9)] {
        assert_eq!(
            spawn_router(&system, name, Router::from_config()).resize(9).await.unwrap(),
            size
        );
    }
}

#[tokio::test]
async fn cluster_router_needs_a_node() {
    let system = single_runtime_system(&deployment(
        "/jobs {
           router = round-robin
           cluster { enabled = on, max-nr-of-instances-per-node = 2, use-roles = [a] }
         }",
    ));
    let error = system.spawn("jobs", worker().with_router(Router::from_config())).unwrap_err();
    assert_mentions(error, &["/jobs", "Node::"]);
}
