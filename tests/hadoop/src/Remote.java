import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.Client;
import org.apache.hadoop.ipc.ProtobufRpcEngine2;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.net.StandardSocketFactory;
import org.apache.hadoop.security.UserGroupInformation;

/** Makes proxies of one server, and counts the sockets that they open. */
final class Remote {
  final InetSocketAddress address;
  private final Configuration conf;
  private final UserGroupInformation user;
  private final AtomicInteger sockets = new AtomicInteger();
  private final StandardSocketFactory factory = new StandardSocketFactory() {
    @Override
    public Socket createSocket() throws IOException {
      sockets.incrementAndGet();
      return super.createSocket();
    }
  };

  Remote(Options options) throws IOException {
    address = options.address();
    conf = Security.configure(options);
    conf.setInt("ipc.client.connect.max.retries", 0);
    conf.setInt("ipc.client.connect.max.retries.on.sasl", 0);
    conf.setInt("ipc.client.async.calls.max", Integer.MAX_VALUE);
    user = Security.alice(options);
  }

  /** A proxy on the Writable engine, which is Hadoop's default. */
  <T> T writable(Class<T> protocol) throws IOException {
    return proxy(protocol, user);
  }

  <T> T protobuf(Class<T> protocol) throws IOException {
    return protobuf(protocol, user);
  }

  /** Each user object gets a connection of its own, even if the names are the same. */
  <T> T protobuf(Class<T> protocol, UserGroupInformation as) throws IOException {
    RPC.setProtocolEngine(conf, protocol, ProtobufRpcEngine2.class);
    return proxy(protocol, as);
  }

  /** A protobuf proxy that shares the connection of another. */
  <T> T beside(Object proxy, Class<T> protocol) throws IOException {
    RPC.setProtocolEngine(conf, protocol, ProtobufRpcEngine2.class);
    Client.ConnectionId connection = RPC.getConnectionIdForProxy(proxy);
    return RPC.getProtocolProxy(protocol, RPC.getProtocolVersion(protocol), connection, conf, factory).getProxy();
  }

  UserGroupInformation onBehalfOf(String name) {
    return UserGroupInformation.createProxyUser(name, user);
  }

  int socketsOpened() {
    return sockets.get();
  }

  private <T> T proxy(Class<T> protocol, UserGroupInformation as) throws IOException {
    int timeoutMillis = 30_000;
    return RPC.getProxy(protocol, RPC.getProtocolVersion(protocol), address, as, conf, factory, timeoutMillis);
  }
}
