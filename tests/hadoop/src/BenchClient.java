import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;
import org.apache.hadoop.ipc.Client;
import org.apache.hadoop.ipc.ProtobufRpcEngine2;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.thirdparty.protobuf.ByteString;
import org.apache.hadoop.thirdparty.protobuf.Message;
import org.apache.hadoop.thirdparty.protobuf.ServiceException;
import org.apache.hadoop.util.concurrent.AsyncGet;

/** The `bench-client` command. Each instance is one thread that keeps `depth` calls in flight. */
final class BenchClient extends Thread {
  private enum Phase { WARMING, MEASURING, DONE }

  private record Pending(Protos.Payload request, long startNanos, AsyncGet<Message, Exception> reply) {}

  private static volatile Phase phase = Phase.WARMING;

  private final BenchProtocol server;
  private final int depth;
  /** Distinct and used in turn, so that a reply to the wrong call is caught. */
  private final List<Protos.Payload> requests = new ArrayList<>();
  private final LongStream.Builder latencyNanos = LongStream.builder();

  static void run(Options options) throws Exception {
    Remote remote = new Remote(options);
    int connections = options.number("connections", 1);
    int inFlight = options.number("in-flight", 1);
    int depth = options.has("async") ? inFlight : 1;
    List<BenchClient> clients = new ArrayList<>();
    for (int i = 0; i < connections; i++) {
      BenchProtocol server = remote.protobuf(BenchProtocol.class, UserGroupInformation.createRemoteUser("alice"));
      for (int calls = 0; calls < inFlight; calls += depth) {
        clients.add(new BenchClient(server, depth, options.number("size", 32)));
      }
    }
    clients.forEach(Thread::start);
    Thread.sleep(options.millis("warmup", 10));

    var os = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    Peer.OUT.println("measuring");
    long cpuBefore = os.getProcessCpuTime();
    long start = System.nanoTime();
    phase = Phase.MEASURING;
    Thread.sleep(options.millis("seconds", 2));
    phase = Phase.DONE;
    long nanos = System.nanoTime() - start;
    long cpuNanos = os.getProcessCpuTime() - cpuBefore;

    for (BenchClient client : clients) {
      client.join();
    }
    if (remote.socketsOpened() != connections) {
      throw new IllegalStateException("opened " + remote.socketsOpened() + " connections, not " + connections);
    }
    report(clients.stream().flatMapToLong(client -> client.latencyNanos.build()).sorted().toArray(), nanos, cpuNanos);
  }

  private static void report(long[] sorted, long nanos, long cpuNanos) {
    int calls = sorted.length;
    if (calls == 0) {
      throw new IllegalStateException("no call ended in the measured window");
    }
    Peer.OUT.printf(Locale.ROOT,
        "{\"calls\":%d,\"seconds\":%.6f,\"p50_us\":%.1f,\"p99_us\":%.1f,\"p999_us\":%.1f,\"cpu_us\":%d}%n",
        calls, nanos / 1e9, sorted[calls / 2] / 1e3, sorted[(int) (calls * 0.99)] / 1e3,
        sorted[(int) (calls * 0.999)] / 1e3, cpuNanos / 1000);
  }

  private BenchClient(BenchProtocol server, int depth, int size) {
    this.server = server;
    this.depth = depth;
    setUncaughtExceptionHandler(Peer::die);
    for (int i = 0; i <= depth; i++) {
      byte[] bytes = new byte[size];
      new Random().nextBytes(bytes);
      requests.add(Protos.Payload.newBuilder().setPayload(ByteString.copyFrom(bytes)).build());
    }
  }

  @Override
  public void run() {
    try {
      if (depth == 1) {
        block();
      } else {
        pipeline();
      }
    } catch (Exception e) {
      Peer.die(this, e);
    }
  }

  private void block() throws ServiceException {
    for (int i = 0; phase != Phase.DONE; i++) {
      Protos.Payload request = requests.get(i % requests.size());
      long start = System.nanoTime();
      finish(request, start, server.echo(null, request));
    }
  }

  private void pipeline() throws Exception {
    Client.setAsynchronousMode(true);
    Queue<Pending> pending = new ArrayDeque<>();
    for (int i = 0; phase != Phase.DONE; i++) {
      Protos.Payload request = requests.get(i % requests.size());
      long start = System.nanoTime();
      server.echo(null, request);
      pending.add(new Pending(request, start, ProtobufRpcEngine2.getAsyncReturnMessage()));
      if (pending.size() == depth) {
        Pending oldest = pending.remove();
        finish(oldest.request, oldest.startNanos, (Protos.Payload) oldest.reply.get(30, TimeUnit.SECONDS));
      }
    }
  }

  private void finish(Protos.Payload request, long startNanos, Protos.Payload reply) {
    long nanos = System.nanoTime() - startNanos;
    // ByteString.equals compares byte by byte; ByteBuffer's is vectorized.
    if (!reply.getPayload().asReadOnlyByteBuffer().equals(request.getPayload().asReadOnlyByteBuffer())) {
      throw new IllegalStateException("a reply differs from its request");
    }
    if (phase == Phase.MEASURING) {
      latencyNanos.add(nanos);
    }
  }
}
