import java.io.IOException;
import javax.security.sasl.SaslException;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcResponseHeaderProto.RpcErrorCodeProto;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.thirdparty.protobuf.ServiceException;

/** Checks of who the server takes the caller for. */
final class UserChecks {
  /** Against a server without security. */
  static void claimed(Remote remote) {
    Check.equal("whoami", "alice", () -> whoami(remote.protobuf(EchoProtocol.class)));
    Check.equal("whoami as a proxy user", "bob",
        () -> whoami(remote.protobuf(EchoProtocol.class, remote.onBehalfOf("bob"))));
    // Any token makes Java open with SASL. The server must wave it through, and believe the context.
    UserGroupInformation carol = Tokens.holder("carol", Tokens.PASSWORD, remote.address);
    Check.equal("whoami while holding a token", "carol", () -> whoami(remote.protobuf(EchoProtocol.class, carol)));
  }

  static void proven(Remote remote, Options options) throws IOException {
    if (!options.has("token-password") && !options.has("kerberos")) {
      throw new Options.Misuse("the secure suite needs --token-password or --kerberos");
    }
    ClientProtocol writable = remote.writable(ClientProtocol.class);
    Check.equal("add(5, 6)", 11, () -> writable.add(5, 6));
    Check.equal("echo", WritableChecks.UNICODE, () -> writable.echo(WritableChecks.UNICODE));
    BytesWritable bytes = new BytesWritable(TypeChecks.bytes(200_000));
    Check.equal("same(200 kB)", bytes, () -> remote.writable(TypesProtocol.class).same(bytes));

    EchoProtocol protobuf = remote.protobuf(EchoProtocol.class);
    Check.equal("whoami", options.has("token-password") ? "alice" : Security.ALICE_PRINCIPAL, () -> whoami(protobuf));
    // Every length of a block cipher's padding, then several wrapped tokens for one call.
    for (int length : new int[] {0, 1, 2, 3, 4, 5, 6, 7, 8, 200_000}) {
      String text = "x".repeat(length);
      Check.equal("protobuf echo of " + length + " bytes", text, () -> ProtobufChecks.echo(protobuf, text));
    }
    ProtobufChecks.fails(protobuf, "boom", IOException.class);
    Check.equal("protobuf add(5, 6)", 11, () -> ProtobufChecks.add(protobuf, 5, 6));
    Check.equal("connections used, one for each protocol", 3, remote::socketsOpened);
  }

  /** Either end may refuse, but a dead server or a dropped connection is no refusal. */
  static void refused(Remote remote) {
    String what = "a call without a valid credential";
    Exception thrown = Check.thrownBy(what, () -> remote.writable(ClientProtocol.class).add(5, 6));
    RemoteException answer = Check.find(thrown, RemoteException.class);
    // Hadoop drops the code of an error that arrives during SASL.
    boolean refused = answer != null
        ? answer.getErrorCode() == RpcErrorCodeProto.FATAL_UNAUTHORIZED || answer.getErrorCode() == null
        : Check.find(thrown, SaslException.class) != null || Check.find(thrown, AccessControlException.class) != null;
    Check.equal(what, "a refusal", () -> refused ? "a refusal" : Check.causes(thrown));
    Peer.OUT.println("refused: " + Check.causes(thrown));
  }

  private static String whoami(EchoProtocol client) throws ServiceException {
    return client.whoami(null, Protos.Empty.getDefaultInstance()).getMessage();
  }
}
