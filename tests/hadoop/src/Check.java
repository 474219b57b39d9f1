import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.Callable;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcResponseHeaderProto.RpcErrorCodeProto;

/** Counts checks, and ends the process at the first that fails. */
final class Check {
  private static int passed;

  interface Call {
    void run() throws Exception;
  }

  static void equal(String what, Object expected, Callable<?> call) {
    try {
      Object actual = call.call();
      if (!Objects.deepEquals(expected, actual)) {
        fail(what, "expected " + show(expected) + ", got " + show(actual));
      }
      passed++;
    } catch (Exception e) {
      e.printStackTrace();
      fail(what, "expected " + show(expected) + ", got " + causes(e));
    }
  }

  static void succeeds(String what, Call call) {
    equal(what, "success", () -> {
      call.run();
      return "success";
    });
  }

  /** Expects an error from the server, and returns the first line of its message. */
  static String remoteError(String what, String className, RpcErrorCodeProto code, Call call) {
    Exception thrown = thrownBy(what, call);
    RemoteException remote = find(thrown, RemoteException.class);
    if (remote == null) {
      fail(what, "expected a remote " + className + ", got " + causes(thrown));
    }
    equal(what, className + " " + code, () -> remote.getClassName() + " " + remote.getErrorCode());
    return firstLine(remote.getMessage());
  }

  static Exception thrownBy(String what, Call call) {
    try {
      call.run();
    } catch (Exception e) {
      return e;
    }
    fail(what, "expected an error, but the call succeeded");
    return null;
  }

  /** The first exception of this class in a chain of causes, or null. */
  static <T> T find(Throwable thrown, Class<T> type) {
    return thrown == null || type.isInstance(thrown) ? type.cast(thrown) : find(thrown.getCause(), type);
  }

  static String causes(Throwable thrown) {
    String own = firstLine(thrown.toString());
    String deeper = thrown.getCause() == null ? "" : causes(thrown.getCause());
    return own.contains(deeper) ? own : own + "; caused by " + deeper;
  }

  static String show(Object value) {
    String wrapped = Arrays.deepToString(new Object[] {value});
    String text = wrapped.substring(1, wrapped.length() - 1);
    return text.length() <= 300 ? text : text.substring(0, 100) + "... (" + text.length() + " characters)";
  }

  static void fail(String what, String why) {
    System.err.println("FAILED " + what + ": " + why);
    Peer.OUT.println(passed + " passed, 1 failed");
    System.exit(1);
  }

  static void finish() {
    Peer.OUT.println(passed + " passed, 0 failed");
  }

  private static String firstLine(String text) {
    return String.valueOf(text).lines().findFirst().orElse("");
  }
}
