import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.ProtobufRpcEngine2;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.ipc.WritableRpcEngine;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authorize.ProxyUsers;

/** The `server` command: the test protocols on one port. */
final class TestServer {
  @SuppressWarnings("deprecation") // WritableRpcEngine
  static void run(Options options) throws IOException {
    Configuration conf = Security.configure(options);
    conf.set("hadoop.proxyuser.alice.hosts", "*");
    conf.set("hadoop.proxyuser.alice.users", "*");
    ProxyUsers.refreshSuperUserGroupsConfiguration(conf);

    String password = options.text("token-password", null);
    if (options.has("kerberos")) {
      UserGroupInformation.loginUserFromKeytab(Security.SERVER_PRINCIPAL, Security.file(options, "server.keytab"));
    } else if (password != null) {
      // A copy, because only the server may see this: a process cannot log in by token.
      conf = new Configuration(conf);
      conf.set("hadoop.security.authentication", "token");
    }

    RPC.setProtocolEngine(conf, EchoProtocol.class, ProtobufRpcEngine2.class);
    RPC.Server server = new RPC.Builder(conf)
        .setProtocol(EchoProtocol.class)
        .setInstance(Protos.EchoService.newReflectiveBlockingService(new ProtobufService()))
        .setBindAddress("127.0.0.1")
        .setPort(options.number("port", 0))
        .setNumReaders(options.number("readers", 1))
        .setNumHandlers(options.number("handlers", 10))
        .setSecretManager(password == null ? null : new Tokens.OnePassword(password))
        .build();
    WritableRpcEngine.ensureInitialized();
    server.addProtocol(RPC.RpcKind.RPC_WRITABLE, ClientProtocol.class, new WritableService());
    server.addProtocol(RPC.RpcKind.RPC_WRITABLE, TypesProtocol.class, new WritableService());
    server.addProtocol(RPC.RpcKind.RPC_WRITABLE, LateFailureProtocol.class, new LateFailureService());
    Peer.serve(server);
  }
}
