import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.ipc.ProtocolMetaInfoPB;
import org.apache.hadoop.ipc.ProtocolSignature;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.ipc.RpcClientUtil;
import org.apache.hadoop.ipc.VersionedProtocol;
import org.apache.hadoop.ipc.protobuf.ProtocolInfoProtos.GetProtocolSignatureRequestProto;
import org.apache.hadoop.ipc.protobuf.ProtocolInfoProtos.ProtocolSignatureProto;
import org.apache.hadoop.thirdparty.protobuf.ServiceException;

/** Checks of VersionedProtocol and ProtocolMetaInfoPB, against fingerprints that Hadoop computes here. */
final class VersionChecks {
  static void run(Remote remote) throws Exception {
    ProtocolMetaInfoPB meta = remote.protobuf(ProtocolMetaInfoPB.class);
    writable("ClientProtocol", remote.writable(ClientProtocol.class), meta);
    writable("TypesProtocol", remote.writable(TypesProtocol.class), meta);

    // A protobuf method's fingerprint depends on the names of Java classes, so only the version is portable.
    Check.equal("EchoProtocol's versions", List.of(1L), () -> signatures(meta, "EchoProtocol", "RPC_PROTOCOL_BUFFER")
        .stream().map(ProtocolSignatureProto::getVersion).toList());
    Check.equal("a kind that is not served", List.of(), () -> signatures(meta, "EchoProtocol", "RPC_WRITABLE"));
    Check.remoteError("the signature of an unknown protocol", ClassNotFoundException.class.getName(),
        WritableChecks.APPLICATION, () -> signatures(meta, "NoSuchProtocol", "RPC_WRITABLE"));

    // This asks in protobuf on the Writable proxy's connection.
    ClientProtocol client = remote.writable(ClientProtocol.class);
    for (String method : List.of("echo", "add", "fail", "sleep")) {
      Check.equal("isMethodSupported(" + method + ")", true,
          () -> RpcClientUtil.isMethodSupported(client, ClientProtocol.class, RPC.RpcKind.RPC_WRITABLE, 1, method));
    }
    Check.equal("isMethodSupported at another version", false,
        () -> RpcClientUtil.isMethodSupported(client, ClientProtocol.class, RPC.RpcKind.RPC_WRITABLE, 2, "echo"));
  }

  private static void writable(String name, VersionedProtocol client, ProtocolMetaInfoPB meta) throws Exception {
    int[] expected = sorted(Arrays.stream(ProtocolSignature.getProtocolSignature(name, 1).getMethods()));
    Check.equal(name + ".getProtocolVersion", 1L, () -> client.getProtocolVersion(name, 1));
    Check.equal(name + "'s signature: version", 1L, () -> client.getProtocolSignature(name, 1, 0).getVersion());
    Check.equal(name + "'s signature: fingerprints", expected,
        () -> sorted(Arrays.stream(client.getProtocolSignature(name, 1, 0).getMethods())));
    Check.equal(name + "'s signature: no fingerprints when the hash matches", null,
        () -> client.getProtocolSignature(name, 1, Arrays.hashCode(expected)).getMethods());
    Check.equal(name + "'s fingerprints from ProtocolMetaInfoPB", expected,
        () -> sorted(signatures(meta, name, "RPC_WRITABLE").stream()
            .flatMap(signature -> signature.getMethodsList().stream()).mapToInt(Integer::intValue)));
  }

  private static List<ProtocolSignatureProto> signatures(ProtocolMetaInfoPB meta, String protocol, String kind)
      throws ServiceException {
    var request = GetProtocolSignatureRequestProto.newBuilder().setProtocol(protocol).setRpcKind(kind).build();
    return meta.getProtocolSignature(null, request).getProtocolSignatureList();
  }

  private static int[] sorted(IntStream fingerprints) {
    return fingerprints.sorted().toArray();
  }
}
