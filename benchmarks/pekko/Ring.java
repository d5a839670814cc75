import java.util.concurrent.CountDownLatch;
import org.apache.pekko.actor.ActorRef;
import org.apache.pekko.actor.ActorSystem;
import org.apache.pekko.actor.Props;
import org.apache.pekko.actor.UntypedAbstractActor;

/** The pingpong and ring workloads. */
final class Ring {
    private static final long PINGPONG_ROUNDS = 1_000_000;
    private static final int ACTORS = 1000;
    private static final int TOKENS = 100;
    private static final long HOPS = 50_000;

    /** Passes each token to the next actor, until the token has made `hops` hops. */
    static final class RingActor extends UntypedAbstractActor {
        private final long hops;
        private final CountDownLatch finished;
        private ActorRef next;

        RingActor(long hops, CountDownLatch finished) {
            this.hops = hops;
            this.finished = finished;
        }

        @Override
        public void onReceive(Object message) {
            if (!(message instanceof Long made)) {
                next = (ActorRef) message;
            } else if (made == hops) {
                finished.countDown();
            } else {
                next.tell(made + 1, ActorRef.noSender());
            }
        }
    }

    static double pingpong(ActorSystem system) throws InterruptedException {
        return Bench.rate(PINGPONG_ROUNDS, run(system, 2, 1, 2 * PINGPONG_ROUNDS));
    }

    static double ring(ActorSystem system) throws InterruptedException {
        return Bench.rate(TOKENS * HOPS, run(system, ACTORS, TOKENS, HOPS));
    }

    /** Waits until all tokens have finished, and returns the time at which they started. */
    private static long run(ActorSystem system, int actors, int tokens, long hops) throws InterruptedException {
        CountDownLatch finished = new CountDownLatch(tokens);
        ActorRef[] ring = new ActorRef[actors];
        for (int index = 0; index < actors; index++) {
            ring[index] = system.actorOf(Props.create(RingActor.class, () -> new RingActor(hops, finished)));
        }
        for (int index = 0; index < actors; index++) {
            ring[index].tell(ring[(index + 1) % actors], ActorRef.noSender());
        }
        long start = System.nanoTime();
        for (int index = 0; index < actors; index += actors / tokens) {
            ring[index].tell(0L, ActorRef.noSender());
        }
        finished.await();
        return start;
    }
}
