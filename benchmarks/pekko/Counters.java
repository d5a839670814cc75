import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.apache.pekko.actor.ActorRef;
import org.apache.pekko.actor.ActorSystem;
import org.apache.pekko.actor.Props;
import org.apache.pekko.actor.UntypedAbstractActor;
import org.apache.pekko.pattern.Patterns;

/** The tell, ask and spawn workloads. */
final class Counters {
    private static final long TELLS = 5_000_000;
    private static final long ASKS = 200_000;
    private static final int SPAWNS = 200_000;
    private static final Duration TIMEOUT = Duration.ofSeconds(60);

    enum Query { GET }

    /** Adds up the numbers that it gets, and answers a query with their sum. */
    static final class Counter extends UntypedAbstractActor {
        private long total;

        Counter(long total) {
            this.total = total;
        }

        @Override
        public void onReceive(Object message) {
            if (message instanceof Long number) {
                total += number;
            } else {
                getSender().tell(total, ActorRef.noSender());
            }
        }
    }

    static Props counter(long total) {
        return Props.create(Counter.class, () -> new Counter(total));
    }

    /** Asks a counter for its sum, and blocks until it answers. */
    static long get(ActorRef counter) {
        return (Long) Patterns.ask(counter, Query.GET, TIMEOUT).toCompletableFuture().join();
    }

    static double tell(ActorSystem system) {
        ActorRef counter = system.actorOf(counter(0));
        get(counter);
        long start = System.nanoTime();
        for (long number = 0; number < TELLS; number++) {
            counter.tell(number, ActorRef.noSender());
        }
        Bench.check(get(counter), Bench.sumBelow(TELLS));
        return Bench.rate(TELLS, start);
    }

    static double ask(ActorSystem system) {
        ActorRef counter = system.actorOf(counter(1));
        long start = System.nanoTime();
        Bench.check(askInTurn(system, new ActorRef[] {counter}, ASKS), ASKS);
        return Bench.rate(ASKS, start);
    }

    /** Spawns its counters as children, which is faster than spawning top-level actors. */
    static final class Spawner extends UntypedAbstractActor {
        @Override
        public void onReceive(Object message) {
            Props props = counter(1);
            ActorRef[] counters = new ActorRef[SPAWNS];
            for (int index = 0; index < SPAWNS; index++) {
                counters[index] = getContext().actorOf(props);
            }
            getSender().tell(counters, ActorRef.noSender());
        }
    }

    static double spawn(ActorSystem system) {
        ActorRef spawner = system.actorOf(Props.create(Spawner.class, Spawner::new));
        long start = System.nanoTime();
        Object counters = Patterns.ask(spawner, Query.GET, TIMEOUT).toCompletableFuture().join();
        Bench.check(askInTurn(system, (ActorRef[]) counters, SPAWNS), SPAWNS);
        return Bench.rate(SPAWNS, start);
    }

    /** Makes `count` asks, one after another and without blocking a thread, and adds up the answers. */
    private static long askInTurn(ActorSystem system, ActorRef[] counters, long count) {
        CompletableFuture<Long> total = new CompletableFuture<>();
        askNext(system, counters, count, 0, total);
        return total.join();
    }

    private static void askNext(ActorSystem system, ActorRef[] counters, long left, long sum, CompletableFuture<Long> total) {
        if (left == 0) {
            total.complete(sum);
            return;
        }
        ActorRef counter = counters[counters.length - 1 - (int) ((left - 1) % counters.length)];
        // Scala's future continues on the dispatcher. A CompletionStage would first go to another thread.
        Patterns.ask(counter, Query.GET, TIMEOUT.toMillis()).onComplete(answer -> {
            askNext(system, counters, left - 1, sum + (Long) answer.get(), total);
            return null;
        }, system.dispatcher());
    }
}
