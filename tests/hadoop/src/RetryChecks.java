import java.io.IOException;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.io.retry.AtMostOnce;
import org.apache.hadoop.io.retry.RetryPolicy;
import org.apache.hadoop.io.retry.RetryProxy;
import org.apache.hadoop.ipc.ProtocolInfo;

/** Checks a server's retry cache, through a link that loses the first reply. */
final class RetryChecks {
  @ProtocolInfo(protocolName = "CounterProtocol", protocolVersion = 1)
  public interface CounterProtocol {
    @AtMostOnce
    int increment() throws IOException;
  }

  static void run(Remote remote) throws IOException {
    AtomicInteger failures = new AtomicInteger();
    RetryPolicy policy = (failure, retries, failovers, mayRepeat) ->
        mayRepeat && failures.incrementAndGet() < 5 ? RetryPolicy.RetryAction.RETRY : RetryPolicy.RetryAction.FAIL;
    CounterProtocol counter =
        (CounterProtocol) RetryProxy.create(CounterProtocol.class, remote.writable(CounterProtocol.class), policy);
    Check.equal("the call whose reply was lost", 1, counter::increment);
    Check.equal("attempts that failed", 1, failures::get);
    Check.equal("the next call", 2, counter::increment);
  }
}
