//! Actors that share one mailbox.

use airside_core::{
    Actor, ActorRef, Context, ErrorKind, Failure, Props, Resizer, Router, SpawnErrorKind, Strategy,
};

use crate::gate::Gate;
use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

const TEAM: &str = "team { type = BalancingDispatcher, throughput = 1 }";

async fn pair(system: &airside_core::ActorSystem, props: Props<Worker>) -> [ActorRef<Job>; 2] {
    let props = props.with_dispatcher("team");
    let members = ["a", "b"].map(|name| system.spawn(name, props.clone()).unwrap());
    settle().await;
    members
}

#[tokio::test(start_paused = true)]
async fn a_fast_member_takes_the_work_of_a_slow_one() {
    let (system, journal) = (folded(TEAM), Journal::default());
    let [slow, fast] = pair(&system, worker()).await;
    let record = journal.clone();
    let job = Job::Run(std::sync::Arc::new(move |ctx| {
        record.record(ctx.path(), Event::Noted(0));
        let time = ms(if ctx.path() == "/a" { 50 } else { 10 });
        Box::pin(async move {
            tokio::time::sleep(time).await;
            Ok(())
        })
    }));
    for number in 0..110 {
        (if number % 11 == 0 { &fast } else { &slow }).tell(job.clone()).unwrap();
    }
    journal.await_notes(110).await;
    let shares = journal.shares();
    assert!(shares[1] > 4 * shares[0], "{shares:?}");
}

#[tokio::test]
async fn the_one_free_routee_of_a_pool_does_all_the_work() {
    let (system, journal) =
        (threaded(&format!("five {{ {} }}", thread_pool(5))), Journal::default());
    let props = journal.worker().with_dispatcher("five");
    let pool =
        system.spawn("pool", props.with_router(Router::pool(Strategy::Balancing, 5))).unwrap();
    let gate = Gate::default();
    (0..4).for_each(|_| pool.tell(Job::Block(gate.clone())).unwrap());
    note_all(&pool, 0..96);
    assert_eq!(journal.await_notes(96).await, range(0..96));
    assert_eq!(journal.shares(), [96]);
    gate.open();
    finish(system).await;
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_killed_leaves_the_messages_to_the_others() {
    let (system, journal) = (folded(TEAM), Journal::default());
    let [a, b] = pair(&system, journal.worker()).await;
    let (_never, gate) = (occupy(&a).await, occupy(&b).await);
    note_all(&a, 0..10);
    soon(a.kill()).await;
    assert_eq!(a.tell(Job::Note(99)).unwrap_err().kind(), ErrorKind::Stopped);
    gate.open();
    assert_eq!(journal.await_notes(10).await, range(0..10));
    assert_eq!(system.dead_letter_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_member_that_ends_takes_nothing_from_one_that_is_draining() {
    let (system, journal) = (folded(TEAM), Journal::default());
    let [a, b] = pair(&system, journal.worker_stopping_in(ms(50))).await;
    let gate = occupy(&b).await;
    a.stop();
    settle().await;
    note_all(&b, 0..10);
    b.stop();
    soon(a.terminated()).await;
    gate.open();
    soon(b.terminated()).await;
    assert_eq!((journal.notes(), system.dead_letter_count()), (range(0..10), 0));
}

#[tokio::test(start_paused = true)]
async fn what_the_last_member_leaves_behind_is_dead_letters() {
    let system = folded(TEAM);
    let [a, b] = pair(&system, worker()).await;
    let _never = (occupy(&a).await, occupy(&b).await);
    note_all(&a, 0..10);
    soon(a.kill()).await;
    soon(b.kill()).await;
    assert_eq!(system.dead_letter_count(), 10);
}

#[derive(Default)]
struct Stranger;

impl Actor for Stranger {
    type Message = Job;

    async fn handle(&mut self, _: Job, _: &mut Context<Self>) -> Result<(), Failure> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_actor_type_is_refused_while_the_first_is_there() {
    let system = folded(TEAM);
    let member = system.spawn("member", worker().with_dispatcher("team")).unwrap();
    let stranger = || system.spawn("other", Props::<Stranger>::default().with_dispatcher("team"));
    let error = stranger().unwrap_err();
    assert_eq!(error.kind(), SpawnErrorKind::Config);
    assert_mentions(error, &["Worker", "Stranger"]);
    soon(member.stop()).await;
    stranger().unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_idle_member_is_woken_for_a_busy_one_only_with_teamwork() {
    for (teamwork, handled) in [("on", 1), ("off", 0)] {
        let system = folded(&format!("{TEAM}, team.attempt-teamwork = {teamwork}"));
        let journal = Journal::default();
        let [a, _b] = pair(&system, journal.worker()).await;
        let gate = occupy(&a).await;
        note_all(&a, [1]);
        settle().await;
        assert_eq!(journal.notes().len(), handled, "{teamwork}");
        gate.open();
        assert_eq!(journal.await_notes(1).await, [1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_send_that_outwaits_its_addressee_reaches_another_member_even_without_teamwork() {
    let system =
        folded(&format!("{TEAM}, team {{ attempt-teamwork = off, mailbox-capacity = 1 }}"));
    let journal = Journal::default();
    let [a, _b] = pair(&system, journal.worker()).await;
    let _never = occupy(&a).await;
    note_all(&a, [1]);
    let (sent, _) = tokio::join!(biased; a.send(Job::Note(2)), async { a.kill().await });
    sent.unwrap();
    assert_eq!(journal.await_notes(2).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_broadcast_to_a_pool_is_as_many_messages_as_routees() {
    let (system, journal) = (folded(""), Journal::default());
    let router = Router::pool(Strategy::Balancing, 3);
    let pool = system.spawn("pool", journal.worker().with_router(router)).unwrap();
    pool.broadcast(Job::Note(7)).unwrap();
    soon(pool.stop()).await;
    assert_eq!(journal.notes(), [7, 7, 7]);
}

#[tokio::test]
async fn a_balancing_pool_has_no_resizer() {
    let router = Router::pool(Strategy::Balancing, 3).with_resizer(Resizer::new(1, 5));
    let error = folded("").spawn("pool", worker().with_router(router)).unwrap_err();
    assert_mentions(error, &["resizer"]);
}

#[tokio::test]
async fn akkas_class_name_is_accepted_as_the_type() {
    let system = folded("team.type = akka.dispatch.BalancingDispatcherConfigurator");
    system.spawn("member", worker().with_dispatcher("team")).unwrap();
    assert!(system.spawn("other", Props::<Stranger>::default().with_dispatcher("team")).is_err());
}

#[tokio::test(start_paused = true)]
async fn the_depth_of_a_pool_counts_its_shared_queue_once() {
    let (system, gate) = (folded(""), Gate::default());
    let props = worker().with_router(Router::pool(Strategy::Balancing, 3));
    let pool = system.spawn("pool", props).unwrap();
    pool.tell(Job::Wait(gate.clone())).unwrap();
    assert_eq!(pool.depth(), 1);
    for sent in 2..10 {
        pool.tell(Job::Wait(gate.clone())).unwrap();
        settle().await;
        assert_eq!(pool.depth(), sent);
    }
    let outsider = system.spawn("outsider", worker()).unwrap();
    pool.add_routee(outsider.clone()).await.unwrap();
    (0..20).for_each(|_| outsider.tell(Job::Wait(gate.clone())).unwrap());
    assert_eq!(pool.depth(), 29);
    gate.open();
    until(|| pool.depth() == 0).await;
}

#[tokio::test]
async fn a_free_member_stands_in_for_a_busy_one_on_either_executor() {
    for executor in [fork_join(2), thread_pool(2)] {
        let system = threaded(&format!("team {{ type = BalancingDispatcher, {executor} }}"));
        let [addressee, _] = pair(&system, worker()).await;
        let gate = occupy(&addressee).await;
        for number in 0..10 {
            assert_eq!(echo(&addressee, number).await.unwrap(), number);
        }
        gate.open();
        finish(system).await;
    }
}
