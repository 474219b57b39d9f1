import java.io.IOException;
import org.apache.hadoop.ipc.ProtocolSignature;
import org.apache.hadoop.ipc.RetriableException;
import org.apache.hadoop.ipc.Server;
import org.apache.hadoop.ipc.StandbyException;

/** Serves both Writable protocols. */
final class WritableService implements ClientProtocol, TypesProtocol {
  @Override
  public String echo(String message) {
    return message;
  }

  @Override
  public int add(int a, int b) {
    return a + b;
  }

  @Override
  public void fail(String message) throws IOException {
    switch (String.valueOf(message).replaceFirst("(?s):.*", ":")) {
      case "runtime:" -> throw new IllegalStateException(message);
      case "standby:" -> throw new StandbyException(message);
      case "retriable:" -> {
        if (Server.getCallRetryCount() < 2) {
          throw new RetriableException(message);
        }
      }
      default -> throw new IOException(message);
    }
  }

  @Override
  public int sleep(int millis) throws IOException {
    try {
      Thread.sleep(millis);
      return millis;
    } catch (InterruptedException e) {
      throw new IOException(e);
    }
  }

  @Override
  public long getProtocolVersion(String protocol, long clientVersion) {
    return 1;
  }

  @Override
  public ProtocolSignature getProtocolSignature(String protocol, long clientVersion, int clientHash)
      throws IOException {
    return ProtocolSignature.getProtocolSignature(this, protocol, clientVersion, clientHash);
  }
}
