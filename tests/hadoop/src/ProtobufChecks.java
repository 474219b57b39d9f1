import java.io.IOException;
import java.util.List;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.ipc.RetriableException;
import org.apache.hadoop.ipc.StandbyException;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcResponseHeaderProto.RpcErrorCodeProto;
import org.apache.hadoop.thirdparty.protobuf.RpcController;
import org.apache.hadoop.thirdparty.protobuf.ServiceException;

/** Checks of EchoProtocol. */
final class ProtobufChecks {
  static void run(Remote remote) throws IOException {
    int before = remote.socketsOpened();
    EchoProtocol client = remote.protobuf(EchoProtocol.class);
    for (String text : List.of("result", "", WritableChecks.UNICODE, "x".repeat(1 << 20))) {
      Check.equal("protobuf echo", text, () -> echo(client, text));
    }
    Check.equal("protobuf add(5, 6)", 11, () -> add(client, 5, 6));
    Check.equal("a required field that is zero", 0, () -> add(client, -7, 7));
    Check.equal("protobuf add wraps around", Integer.MIN_VALUE, () -> add(client, Integer.MAX_VALUE, 1));
    Check.succeeds("an empty reply", () -> client.sleep(null, Protos.Delay.newBuilder().setMillis(1).build()));

    fails(client, "boom", IOException.class);
    fails(client, "runtime:x", IllegalStateException.class);
    fails(client, "standby:x", StandbyException.class);
    fails(client, "retriable:x", RetriableException.class);

    Check.remoteError("protobuf: unknown protocol", "org.apache.hadoop.ipc.RpcNoSuchProtocolException",
        RpcErrorCodeProto.ERROR_NO_SUCH_PROTOCOL, () -> echo(remote.beside(client, UnknownProtocol.class), "x"));
    Check.remoteError("protobuf: other version", RPC.VersionMismatch.class.getName(),
        RpcErrorCodeProto.ERROR_RPC_VERSION_MISMATCH, () -> echo(remote.beside(client, OtherVersion.class), "x"));
    Check.remoteError("protobuf: unknown method", "org.apache.hadoop.ipc.RpcNoSuchMethodException",
        RpcErrorCodeProto.ERROR_NO_SUCH_METHOD,
        () -> remote.beside(client, UnknownMethod.class).missing(null, phrase("x")));
    Check.equal("protobuf add after the errors", 5, () -> add(client, 2, 3));
    Check.equal("connections used for protobuf", 1, () -> remote.socketsOpened() - before);
  }

  static String echo(EchoProtocol client, String text) throws ServiceException {
    return client.echo(null, phrase(text)).getMessage();
  }

  static int add(EchoProtocol client, int a, int b) throws ServiceException {
    return client.add(null, Protos.Terms.newBuilder().setA(a).setB(b).build()).getSum();
  }

  static void fails(EchoProtocol client, String text, Class<?> type) {
    String what = "protobuf fail(\"" + text + "\")";
    String message =
        Check.remoteError(what, type.getName(), WritableChecks.APPLICATION, () -> client.fail(null, phrase(text)));
    Check.equal(what + ": the message", text, () -> message);
  }

  private static Protos.Phrase phrase(String text) {
    return Protos.Phrase.newBuilder().setMessage(text).build();
  }

  @ProtocolInfo(protocolName = "NoSuchProtocol", protocolVersion = 1)
  public interface UnknownProtocol extends EchoProtocol {}

  @ProtocolInfo(protocolName = "EchoProtocol", protocolVersion = 2)
  public interface OtherVersion extends EchoProtocol {}

  @ProtocolInfo(protocolName = "EchoProtocol", protocolVersion = 1)
  public interface UnknownMethod {
    Protos.Empty missing(RpcController unused, Protos.Phrase request) throws ServiceException;
  }
}
