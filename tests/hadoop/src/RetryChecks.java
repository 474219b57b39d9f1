import java.io.IOException;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.retry.AtMostOnce;
import org.apache.hadoop.io.retry.FailoverProxyProvider;
import org.apache.hadoop.io.retry.Idempotent;
import org.apache.hadoop.io.retry.RetryPolicies;
import org.apache.hadoop.io.retry.RetryPolicy;
import org.apache.hadoop.io.retry.RetryProxy;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.net.NetUtils;

/** Checks which calls Java's client sends again, and what it then gets. */
final class RetryChecks {
  @ProtocolInfo(protocolName = "CounterProtocol", protocolVersion = 1)
  public interface CounterProtocol {
    @AtMostOnce
    int increment() throws IOException;
  }

  @ProtocolInfo(protocolName = "AccountProtocol", protocolVersion = 1)
  public interface AccountProtocol {
    int transfer() throws IOException;

    @Idempotent
    int balance() throws IOException;
  }

  /** Checks a server's retry cache, through a link that loses the first reply. */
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

  /** Checks a server that stops while two calls are open, with the retry policy of Hadoop's HA client. */
  static void failover(Remote remote, Options options) throws IOException {
    List<AccountProtocol> servers = List.of(
        remote.writable(AccountProtocol.class),
        RPC.getProxy(AccountProtocol.class, 1, NetUtils.createSocketAddr(options.word(3, "ADDR2")), new Configuration()));
    RetryPolicy policy = RetryPolicies.failoverOnNetworkException(RetryPolicies.TRY_ONCE_THEN_FAIL, 15, 10, 500, 15_000);
    AccountProtocol account = (AccountProtocol) RetryProxy.create(AccountProtocol.class, new InTurn(servers), policy);
    FutureTask<Integer> balance = new FutureTask<>(account::balance);
    new Thread(balance).start();
    Exception thrown = Check.thrownBy("the unmarked call", account::transfer);
    Check.equal("it is answered: " + Check.causes(thrown), true, () -> Check.find(thrown, RemoteException.class) != null);
    Check.equal("the idempotent call", 2, balance::get);
  }

  private static final class InTurn implements FailoverProxyProvider<AccountProtocol> {
    private final List<AccountProtocol> servers;
    private int current;

    InTurn(List<AccountProtocol> servers) {
      this.servers = servers;
    }

    @Override
    public synchronized ProxyInfo<AccountProtocol> getProxy() {
      return new ProxyInfo<>(servers.get(current), "server " + current);
    }

    @Override
    public synchronized void performFailover(AccountProtocol failed) {
      current = (current + 1) % servers.size();
    }

    @Override
    public Class<AccountProtocol> getInterface() {
      return AccountProtocol.class;
    }

    @Override
    public void close() {}
  }
}
