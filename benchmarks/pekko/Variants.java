import com.typesafe.config.Config;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.pekko.actor.ActorRef;
import org.apache.pekko.actor.ActorSystem;
import org.apache.pekko.actor.Props;
import org.apache.pekko.dispatch.PriorityGenerator;
import org.apache.pekko.dispatch.UnboundedStablePriorityMailbox;
import org.apache.pekko.pattern.Patterns;
import org.apache.pekko.routing.ActorRefRoutee;
import org.apache.pekko.routing.BroadcastPool;
import org.apache.pekko.routing.ConsistentHashingPool;
import org.apache.pekko.routing.GetRoutees;
import org.apache.pekko.routing.Pool;
import org.apache.pekko.routing.RandomPool;
import org.apache.pekko.routing.RoundRobinPool;
import org.apache.pekko.routing.Routee;
import org.apache.pekko.routing.Routees;

/**
 * The mailboxes, routers and dispatchers of airside/src/variants.rs. Smallest-mailbox is left out:
 * Pekko walks a queue to count it, so under this load a run takes minutes.
 */
public final class Variants {
    private static final long MESSAGES = 1_000_000;
    private static final int ROUTEES = 4;
    private static final int RUNS = 3;

    /** Like Airside's priority mailbox, this one keeps the order of equal priorities. */
    public static final class QueriesLast extends UnboundedStablePriorityMailbox {
        public QueriesLast(ActorSystem.Settings settings, Config config) {
            super(new PriorityGenerator() {
                @Override
                public int gen(Object message) {
                    return message instanceof Long ? 0 : 1;
                }
            });
        }
    }

    static void reportAll(ActorSystem system) throws Exception {
        Props counter = Counters.counter(0);
        // Pekko hashes a key of bytes as it is. It would serialize a number first.
        Pool hashing = new ConsistentHashingPool(ROUTEES)
            .withHashMapper(message -> ByteBuffer.allocate(8).putLong((Long) message).array());
        report(system, "plain", counter, 1);
        report(system, "priority", counter.withMailbox("priority"), 1);
        report(system, "round-robin", new RoundRobinPool(ROUTEES).props(counter), 1);
        report(system, "random", new RandomPool(ROUTEES).props(counter), 1);
        report(system, "broadcast", new BroadcastPool(ROUTEES).props(counter), 1);
        report(system, "consistent-hashing", hashing.props(counter), 1);
        report(system, "thread-pool", counter.withDispatcher("thread-pool"), 1);
        report(system, "pinned", counter.withDispatcher("pinned"), 1);
        report(system, "100-producers", counter, 100);
    }

    private static void report(ActorSystem system, String name, Props props, int producers) throws Exception {
        Bench.report(system, name + "/plain", RUNS, it -> feed(it, props, producers));
    }

    /** Sends `MESSAGES` from `producers` tasks, and returns how fast they were handled. */
    private static double feed(ActorSystem system, Props props, int producers) {
        ActorRef target = system.actorOf(props);
        List<ActorRef> counters = props.routerConfig() instanceof Pool ? routees(target) : List.of(target);
        // Pekko starts an actor asynchronously, and buffers its messages slowly until then.
        total(counters);
        long each = MESSAGES / producers;
        long start = System.nanoTime();
        CompletableFuture<?>[] tasks = new CompletableFuture<?>[producers];
        for (int index = 0; index < producers; index++) {
            tasks[index] = CompletableFuture.runAsync(() -> produce(target, each), system.dispatcher());
        }
        CompletableFuture.allOf(tasks).join();
        long copies = props.routerConfig() instanceof BroadcastPool ? ROUTEES : 1;
        Bench.check(total(counters), copies * producers * Bench.sumBelow(each));
        double rate = Bench.rate(copies * MESSAGES, start);
        system.stop(target);
        return rate;
    }

    private static void produce(ActorRef target, long count) {
        for (long number = 0; number < count; number++) {
            target.tell(number, ActorRef.noSender());
        }
    }

    private static long total(List<ActorRef> counters) {
        long total = 0;
        for (ActorRef counter : counters) {
            total += Counters.get(counter);
        }
        return total;
    }

    private static List<ActorRef> routees(ActorRef router) {
        Object answer = Patterns.ask(router, GetRoutees.getInstance(), Duration.ofSeconds(60)).toCompletableFuture().join();
        List<ActorRef> refs = new ArrayList<>();
        for (Routee routee : ((Routees) answer).getRoutees()) {
            refs.add(((ActorRefRoutee) routee).ref());
        }
        return refs;
    }
}
