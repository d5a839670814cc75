import java.util.concurrent.CompletableFuture;
import org.apache.pekko.actor.ActorRef;
import org.apache.pekko.actor.ActorSystem;
import org.apache.pekko.actor.Props;
import org.apache.pekko.actor.UntypedAbstractActor;

/** The Skynet workload. */
final class Skynet {
    private static final int CHILDREN = 10;
    private static final long LEAVES = 1_000_000;
    private static final long ACTORS = 1_111_111;

    /** Pekko checks each new `Props` by reflection, so all actors share one and get this message. */
    record Start(long firstLeaf, long leaves, CompletableFuture<Long> result) {}

    private static final Props PROPS = Props.create(Summer.class, Summer::new);

    static final class Summer extends UntypedAbstractActor {
        /** Only the root has it. */
        private CompletableFuture<Long> result;
        private long total;
        private int answers;

        @Override
        public void onReceive(Object message) {
            if (message instanceof Start start) {
                begin(start);
                return;
            }
            total += (Long) message;
            if (++answers == CHILDREN) {
                finish(total);
            }
        }

        private void begin(Start start) {
            result = start.result;
            if (start.leaves == 1) {
                finish(start.firstLeaf);
                return;
            }
            long each = start.leaves / CHILDREN;
            for (int index = 0; index < CHILDREN; index++) {
                Start child = new Start(start.firstLeaf + index * each, each, null);
                getContext().actorOf(PROPS).tell(child, ActorRef.noSender());
            }
        }

        private void finish(long sum) {
            if (result == null) {
                getContext().getParent().tell(sum, ActorRef.noSender());
            } else {
                result.complete(sum);
            }
            getContext().stop(getSelf());
        }
    }

    static double run(ActorSystem system) {
        CompletableFuture<Long> result = new CompletableFuture<>();
        long start = System.nanoTime();
        system.actorOf(PROPS).tell(new Start(0, LEAVES, result), ActorRef.noSender());
        Bench.check(result.join(), Bench.sumBelow(LEAVES));
        return Bench.rate(ACTORS, start);
    }
}
