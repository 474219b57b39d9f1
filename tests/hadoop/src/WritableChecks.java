import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.hadoop.io.retry.RetryPolicy;
import org.apache.hadoop.io.retry.RetryProxy;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.ipc.RetriableException;
import org.apache.hadoop.ipc.StandbyException;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcResponseHeaderProto.RpcErrorCodeProto;

/** Checks of ClientProtocol. */
final class WritableChecks {
  static final String UNICODE = "h\u00e9llo \u4e16\u754c \ud83d\ude00 \0.";
  static final RpcErrorCodeProto APPLICATION = RpcErrorCodeProto.ERROR_APPLICATION;

  static void basic(Remote remote) throws Exception {
    ClientProtocol client = remote.writable(ClientProtocol.class);
    Check.equal("add(5, 6)", 11, () -> client.add(5, 6));
    Check.equal("add wraps around", Integer.MIN_VALUE, () -> client.add(Integer.MAX_VALUE, 1));
    for (String text : List.of("result", "", UNICODE)) {
      Check.equal("echo(\"" + text + "\")", text, () -> client.echo(text));
    }
    String message = Check.remoteError("fail(\"boom\")", "java.io.IOException", APPLICATION, () -> client.fail("boom"));
    Check.equal("fail's message", "boom", () -> message);
    outOfOrder(client);
    Check.equal("connections used", 1, remote::socketsOpened);
    mistakes(remote);
  }

  static void errors(Remote remote) throws IOException {
    ClientProtocol client = remote.writable(ClientProtocol.class);
    Check.equal("echo(null)", null, () -> client.echo(null));
    Check.remoteError("standby", StandbyException.class.getName(), APPLICATION, () -> client.fail("standby:x"));
    String message = Check.remoteError("unchecked", "java.io.IOException", APPLICATION, () -> client.fail("runtime:x"));
    Check.equal("unchecked's message", "java.lang.IllegalStateException: runtime:x", () -> message);

    // RetryProxy resends under the same call id, with a retry count of 1 and then 2.
    List<String> failures = new ArrayList<>();
    RetryPolicy policy = (failure, retries, failovers, idempotent) -> {
      failures.add(failure instanceof RemoteException e ? e.getClassName() : failure.toString());
      return retries < 5 ? RetryPolicy.RetryAction.RETRY : RetryPolicy.RetryAction.FAIL;
    };
    ClientProtocol retrying = (ClientProtocol) RetryProxy.create(ClientProtocol.class, client, policy);
    // On a thread of its own: Hadoop leaves the last retry count in a thread-local, and later calls would send it.
    Check.succeeds("a retried call", () -> Executors.newSingleThreadExecutor().submit(() -> {
      retrying.fail("retriable:x");
      return null;
    }).get());
    String retriable = RetriableException.class.getName();
    Check.equal("the failures that were retried", List.of(retriable, retriable), () -> failures);
  }

  private static void outOfOrder(ClientProtocol client) throws InterruptedException {
    ExecutorService threads = Executors.newCachedThreadPool();
    Future<Integer> slow = threads.submit(() -> client.sleep(1000));
    Thread.sleep(200);
    Check.equal("add during sleep", 3, () -> client.add(1, 2));
    Check.equal("add overtakes sleep", true, () -> !slow.isDone());

    List<Future<String>> replies =
        IntStream.range(0, 32).mapToObj(i -> threads.submit(() -> client.echo("thread " + i))).toList();
    for (int i = 0; i < replies.size(); i++) {
      Check.equal("echo from many threads", "thread " + i, replies.get(i)::get);
    }
    Check.equal("sleep(1000)", 1000, slow::get);
  }

  private static void mistakes(Remote remote) throws IOException {
    int before = remote.socketsOpened();
    Mistaken client = remote.writable(Mistaken.class);
    Check.remoteError("unknown protocol", "org.apache.hadoop.ipc.RpcServerException",
        RpcErrorCodeProto.ERROR_RPC_SERVER, () -> client.sleep(0));
    Check.remoteError("other version", RPC.VersionMismatch.class.getName(),
        RpcErrorCodeProto.ERROR_RPC_VERSION_MISMATCH, () -> client.echo("x"));
    noSuchMethod("unknown method", client::missing);
    noSuchMethod("other parameter types", () -> client.add(1L, 2L));
    Check.equal("add after the mistakes", 5, () -> client.add(2, 3));
    Check.equal("connections used for the mistakes", 1, () -> remote.socketsOpened() - before);
  }

  private static void noSuchMethod(String what, Check.Call call) {
    String prefix = "java.lang.NoSuchMethodException: ";
    String message = Check.remoteError(what, "java.io.IOException", APPLICATION, call);
    Check.equal(what + ": start of the message", prefix, () -> message.startsWith(prefix) ? prefix : message);
  }

  /** A call names the interface that declares its method, so one connection carries all of these. */
  @ProtocolInfo(protocolName = "ClientProtocol", protocolVersion = 1)
  public interface Mistaken extends UnknownProtocol, OtherVersion {
    void missing() throws IOException;

    long add(long a, long b) throws IOException;

    int add(int a, int b) throws IOException;
  }

  @ProtocolInfo(protocolName = "NoSuchProtocol", protocolVersion = 1)
  public interface UnknownProtocol {
    int sleep(int millis) throws IOException;
  }

  @ProtocolInfo(protocolName = "ClientProtocol", protocolVersion = 2)
  public interface OtherVersion {
    String echo(String message) throws IOException;
  }
}
