import com.typesafe.config.ConfigFactory;
import java.util.Arrays;
import java.util.Locale;
import org.apache.pekko.actor.ActorSystem;

/**
 * The local workloads on Pekko's classic actors, which have less overhead than its typed ones. The
 * sizes are those of workloads/src.
 */
public final class Bench {
    /** A turn is as long as Airside's. Pekko's default of 5 messages would be several times slower. */
    private static final String CONFIG = """
        pekko.loglevel = ERROR
        pekko.log-dead-letters = off
        pekko.actor.default-dispatcher {
          throughput = 256
          fork-join-executor { parallelism-min = 2, parallelism-max = 2 }
        }
        pekko.actor.default-mailbox.mailbox-type = org.apache.pekko.dispatch.SingleConsumerOnlyUnboundedMailbox
        pinned { type = PinnedDispatcher, executor = thread-pool-executor, throughput = 256 }
        thread-pool { executor = thread-pool-executor, thread-pool-executor.fixed-pool-size = 2, throughput = 256 }
        priority.mailbox-type = "Variants$QueriesLast"
        """;

    /** The JIT compiler gets at least this long, and at least one run, before anything is measured. */
    private static final long WARM_UP_NANOS = 1_000_000_000L;

    /** Runs a workload once, checks its result, and returns its rate per second. */
    interface Workload {
        double run(ActorSystem system) throws Exception;
    }

    public static void main(String[] arguments) {
        ActorSystem system = ActorSystem.create("bench", ConfigFactory.parseString(CONFIG));
        String name = arguments[0];
        try {
            switch (name) {
                case "tell" -> report(system, name, 1, Counters::tell);
                case "ask" -> report(system, name, 1, Counters::ask);
                case "spawn" -> report(system, name, 1, Counters::spawn);
                case "pingpong" -> report(system, name, 1, Ring::pingpong);
                case "ring" -> report(system, name, 1, Ring::ring);
                case "skynet" -> report(system, name, 1, Skynet::run);
                case "big" -> report(system, name, 1, Big::run);
                case "variants" -> Variants.reportAll(system);
                default -> throw new IllegalArgumentException("there is no workload " + name);
            }
        } catch (Exception error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        // Tearing down is not measured, and it is slow.
        Runtime.getRuntime().halt(0);
    }

    /** Warms the workload up, and prints the median of so many further runs. */
    static void report(ActorSystem system, String name, int runs, Workload workload) throws Exception {
        long start = System.nanoTime();
        do {
            workload.run(system);
        } while (System.nanoTime() - start < WARM_UP_NANOS);
        double[] rates = new double[runs];
        for (int run = 0; run < runs; run++) {
            rates[run] = workload.run(system);
        }
        Arrays.sort(rates);
        System.out.printf(Locale.ROOT, "%s %.0f%n", name, rates[runs / 2]);
    }

    static double rate(long count, long startNanos) {
        return count * 1e9 / (System.nanoTime() - startNanos);
    }

    static long sumBelow(long count) {
        return count * (count - 1) / 2;
    }

    static void check(long actual, long expected) {
        if (actual != expected) {
            throw new IllegalStateException("expected " + expected + ", but got " + actual);
        }
    }
}
