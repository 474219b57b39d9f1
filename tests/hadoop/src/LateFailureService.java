import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.ipc.RetriableException;
import org.apache.hadoop.ipc.RpcNoSuchMethodException;
import org.apache.hadoop.ipc.RpcNoSuchProtocolException;
import org.apache.hadoop.ipc.RpcServerException;
import org.apache.hadoop.ipc.Server;
import org.apache.hadoop.ipc.StandbyException;

/** Serves LateFailureProtocol. */
final class LateFailureService implements LateFailureProtocol {
  private final AtomicInteger runs = new AtomicInteger();

  /** The same protocol, with a method that the server lacks. */
  @ProtocolInfo(protocolName = "LateFailureProtocol", protocolVersion = 1)
  public interface Newer {
    void missing() throws IOException;
  }

  @Override
  public void runAndFail(String how) throws IOException {
    runs.incrementAndGet();
    switch (how) {
      case "abort" -> abort(new IOException(how));
      case "abort as retriable" -> abort(new RetriableException(how));
      case "abort as standby" -> abort(new StandbyException(how));
      case "reflection" -> reflect();
      case "nested call" -> callMissingMethod();
      case "no such method" -> throw new RpcNoSuchMethodException(how);
      case "no such protocol" -> throw new RpcNoSuchProtocolException(how);
      case "unknown protocol" -> throw new RpcServerException("Unknown protocol: gopher");
      case "version" -> throw new RPC.VersionMismatch("Another", 1, 2);
      default -> { }
    }
  }

  @Override
  public int takeRuns() {
    return runs.getAndSet(0);
  }

  /** What a NameNode does to a call whose edit it has applied and cannot sync. */
  private static void abort(IOException cause) throws IOException {
    Server.Call call = Server.getCurCall().get();
    call.postponeResponse();
    call.abortResponse(cause);
  }

  private static void reflect() throws IOException {
    try {
      String.class.getMethod("missing");
    } catch (NoSuchMethodException e) {
      throw new IOException(e);
    }
  }

  /** Passes on the engine's own refusal of another call, whose message holds the engine's stack trace. */
  private static void callMissingMethod() throws IOException {
    InetSocketAddress self = Server.get().getListenerAddress();
    try {
      RPC.getProxy(Newer.class, 1, self, new Configuration()).missing();
    } catch (RemoteException e) {
      throw new IOException(e.getMessage());
    }
  }
}
