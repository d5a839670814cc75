//! The balancing dispatcher and the balancing pool, whose actors share one mailbox.

use airside_core::{
    Actor, ActorRef, ActorSystem, Context, ErrorKind, Failure, Props, Resizer, Router,
    SpawnErrorKind, Strategy,
};

use crate::event_log::{Event, EventLog};
use crate::gate::Gate;
use crate::systems::*;
use crate::worker::*;

const BALANCING: &str = "team { type = BalancingDispatcher, throughput = 1 }";

/// Spawns the actors `a` and `b` on the dispatcher `team`.
async fn spawn_pair(system: &ActorSystem, props: Props<Worker>) -> [ActorRef<Job>; 2] {
    let props = props.with_dispatcher("team");
    let members = ["a", "b"].map(|name| system.spawn(name, props.clone()).unwrap());
    settle().await;
    members
}

#[tokio::test(start_paused = true)]
async fn fast_actor_takes_messages_sent_to_slow_actor() {
    let system = single_runtime_system(BALANCING);
    let event_log = EventLog::default();
    let [slow, fast] = spawn_pair(&system, worker()).await;
    let shared_log = event_log.clone();
    let job = Job::Run(std::sync::Arc::new(move |ctx| {
        shared_log.record(ctx.path(), Event::Recorded(0));
        let time = ms(if ctx.path() == "/a" { 50 } else { 10 });
        Box::pin(async move {
            tokio::time::sleep(time).await;
            Ok(())
        })
    }));
    for number in 0..110 {
        let recipient = if number % 11 == 0 { &fast } else { &slow };
        recipient.tell(job.clone()).unwrap();
    }
    event_log.wait_for_numbers(110).await;
    let counts = event_log.counts_per_actor();
    assert!(counts[1] > 4 * counts[0], "{counts:?}");
}

#[tokio::test]
async fn only_unblocked_routee_handles_all_messages() {
    let system = threaded_system(&format!("five {{ {} }}", thread_pool(5)));
    let event_log = EventLog::default();
    let props = event_log.worker().with_dispatcher("five");
    let pool =
        system.spawn("pool", props.with_router(Router::pool(Strategy::Balancing, 5))).unwrap();
    let gate = Gate::default();
    for _ in 0..4 {
        pool.tell(Job::Block(gate.clone())).unwrap();
    }
    tell_numbers(&pool, 0..96);
    assert_eq!(event_log.wait_for_numbers(96).await, vec_of(0..96));
    assert_eq!(event_log.counts_per_actor(), [96]);
    gate.open();
    shut_down(system).await;
}

#[tokio::test(start_paused = true)]
async fn killed_actor_leaves_its_messages_to_other_actors() {
    let system = single_runtime_system(BALANCING);
    let event_log = EventLog::default();
    let [a, b] = spawn_pair(&system, event_log.worker()).await;
    let _closed_gate = occupy(&a).await;
    let gate = occupy(&b).await;
    tell_numbers(&a, 0..10);
    with_timeout(a.kill()).await;
    assert_eq!(a.tell(Job::Record(99)).unwrap_err().kind(), ErrorKind::Stopped);
    gate.open();
    assert_eq!(event_log.wait_for_numbers(10).await, vec_of(0..10));
    assert_eq!(system.dead_letter_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn terminating_actor_does_not_drop_messages_of_draining_actor() {
    let system = single_runtime_system(BALANCING);
    let event_log = EventLog::default();
    let [a, b] = spawn_pair(&system, event_log.worker_stopping_in(ms(50))).await;
    let gate = occupy(&b).await;
    a.stop();
    settle().await;
    tell_numbers(&b, 0..10);
    b.stop();
    with_timeout(a.terminated()).await;
    gate.open();
    with_timeout(b.terminated()).await;
    assert_eq!((event_log.numbers(), system.dead_letter_count()), (vec_of(0..10), 0));
}

#[tokio::test(start_paused = true)]
async fn queued_messages_become_dead_letters_when_last_actor_is_killed() {
    let system = single_runtime_system(BALANCING);
    let [a, b] = spawn_pair(&system, worker()).await;
    let _closed_gate = (occupy(&a).await, occupy(&b).await);
    tell_numbers(&a, 0..10);
    with_timeout(a.kill()).await;
    with_timeout(b.kill()).await;
    assert_eq!(system.dead_letter_count(), 10);
}

/// A second actor type with the same message type as [`Worker`].
#[derive(Default)]
struct OtherActor;

impl Actor for OtherActor {
    type Message = Job;

    async fn handle(&mut self, _: Job, _: &mut Context<Self>) -> Result<(), Failure> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn second_actor_type_is_rejected_while_first_type_is_running() {
    let system = single_runtime_system(BALANCING);
    let member = system.spawn("member", worker().with_dispatcher("team")).unwrap();
    let spawn_other =
        || system.spawn("other", Props::<OtherActor>::default().with_dispatcher("team"));
    let error = spawn_other().unwrap_err();
    assert_eq!(error.kind(), SpawnErrorKind::Config);
    assert_mentions(error, &["Worker", "OtherActor"]);
    with_timeout(member.stop()).await;
    spawn_other().unwrap();
}

#[tokio::test(start_paused = true)]
async fn idle_actor_helps_busy_actor_only_with_attempt_teamwork() {
    for (teamwork, handled) in [("on", 1), ("off", 0)] {
        let system =
            single_runtime_system(&format!("{BALANCING}, team.attempt-teamwork = {teamwork}"));
        let event_log = EventLog::default();
        let [a, _b] = spawn_pair(&system, event_log.worker()).await;
        let gate = occupy(&a).await;
        tell_numbers(&a, [1]);
        settle().await;
        assert_eq!(event_log.numbers().len(), handled, "{teamwork}");
        gate.open();
        assert_eq!(event_log.wait_for_numbers(1).await, [1]);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_send_to_killed_actor_reaches_another_actor_without_attempt_teamwork() {
    let system = single_runtime_system(&format!(
        "{BALANCING}, team {{ attempt-teamwork = off, mailbox-capacity = 1 }}"
    ));
    let event_log = EventLog::default();
    let [a, _b] = spawn_pair(&system, event_log.worker()).await;
    let _closed_gate = occupy(&a).await;
    tell_numbers(&a, [1]);
    let (sent, _) = tokio::join!(biased; a.send(Job::Record(2)), async { a.kill().await });
    sent.unwrap();
    assert_eq!(event_log.wait_for_numbers(2).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn broadcast_to_pool_enqueues_one_copy_per_routee() {
    let system = single_runtime_system("");
    let event_log = EventLog::default();
    let router = Router::pool(Strategy::Balancing, 3);
    let pool = system.spawn("pool", event_log.worker().with_router(router)).unwrap();
    pool.broadcast(Job::Record(7)).unwrap();
    with_timeout(pool.stop()).await;
    assert_eq!(event_log.numbers(), [7, 7, 7]);
}

#[tokio::test]
async fn balancing_pool_rejects_resizer() {
    let router = Router::pool(Strategy::Balancing, 3).with_resizer(Resizer::new(1, 5));
    let error = single_runtime_system("").spawn("pool", worker().with_router(router)).unwrap_err();
    assert_mentions(error, &["resizer"]);
}

#[tokio::test]
async fn akka_class_name_is_accepted_as_dispatcher_type() {
    let system = single_runtime_system("team.type = akka.dispatch.BalancingDispatcherConfigurator");
    system.spawn("member", worker().with_dispatcher("team")).unwrap();
    assert!(system.spawn("other", Props::<OtherActor>::default().with_dispatcher("team")).is_err());
}

#[tokio::test(start_paused = true)]
async fn pool_depth_counts_shared_mailbox_once() {
    let system = single_runtime_system("");
    let gate = Gate::default();
    let props = worker().with_router(Router::pool(Strategy::Balancing, 3));
    let pool = system.spawn("pool", props).unwrap();
    pool.tell(Job::Wait(gate.clone())).unwrap();
    assert_eq!(pool.depth(), 1);
    for sent in 2..10 {
        pool.tell(Job::Wait(gate.clone())).unwrap();
        settle().await;
        assert_eq!(pool.depth(), sent);
    }
    let added_routee = system.spawn("outsider", worker()).unwrap();
    pool.add_routee(added_routee.clone()).await.unwrap();
    for _ in 0..20 {
        added_routee.tell(Job::Wait(gate.clone())).unwrap();
    }
    assert_eq!(pool.depth(), 29);
    gate.open();
    wait_until(|| pool.depth() == 0).await;
}

#[tokio::test]
async fn idle_actor_answers_for_busy_actor_on_both_executors() {
    for executor in [fork_join(2), thread_pool(2)] {
        let system = threaded_system(&format!("team {{ type = BalancingDispatcher, {executor} }}"));
        let [recipient, _] = spawn_pair(&system, worker()).await;
        let gate = occupy(&recipient).await;
        for number in 0..10 {
            assert_eq!(echo(&recipient, number).await.unwrap(), number);
        }
        gate.open();
        shut_down(system).await;
    }
}
