import java.util.concurrent.CountDownLatch;
import org.apache.pekko.actor.ActorRef;
import org.apache.pekko.actor.ActorSystem;
import org.apache.pekko.actor.Props;
import org.apache.pekko.actor.UntypedAbstractActor;

/** Savina's Big workload. */
final class Big {
    private static final int ACTORS = 120;
    private static final long PINGS = 20_000;

    enum Signal { PING, PONG }

    static final class Pinger extends UntypedAbstractActor {
        private final ActorRef[] neighbours;
        private final CountDownLatch finished;
        private int random;
        private long left = PINGS;

        Pinger(int index, ActorRef[] neighbours, CountDownLatch finished) {
            this.random = index;
            this.neighbours = neighbours;
            this.finished = finished;
        }

        @Override
        public void onReceive(Object message) {
            if (message == Signal.PING) {
                getSender().tell(Signal.PONG, getSelf());
            } else if (left-- == 0) {
                finished.countDown();
            } else {
                random = (random * 1309 + 13849) % 65536;
                neighbours[random % ACTORS].tell(Signal.PING, getSelf());
            }
        }
    }

    static double run(ActorSystem system) throws InterruptedException {
        CountDownLatch finished = new CountDownLatch(ACTORS);
        ActorRef[] pingers = new ActorRef[ACTORS];
        for (int index = 0; index < ACTORS; index++) {
            int own = index;
            pingers[index] = system.actorOf(Props.create(Pinger.class, () -> new Pinger(own, pingers, finished)));
        }
        long start = System.nanoTime();
        for (ActorRef pinger : pingers) {
            pinger.tell(Signal.PONG, ActorRef.noSender());
        }
        finished.await();
        return Bench.rate(2 * PINGS * ACTORS, start);
    }
}
