import java.io.IOException;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenSelector;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.ipc.VersionedProtocol;
import org.apache.hadoop.security.KerberosInfo;
import org.apache.hadoop.security.token.TokenInfo;

/** The smallest service, on the Writable engine. */
@ProtocolInfo(protocolName = "ClientProtocol", protocolVersion = 1)
@KerberosInfo(serverPrincipal = Security.SERVER_PRINCIPAL_KEY)
@TokenInfo(DelegationTokenSelector.class)
public interface ClientProtocol extends VersionedProtocol {
  String echo(String message) throws IOException;

  int add(int a, int b) throws IOException;

  void fail(String message) throws IOException;

  int sleep(int millis) throws IOException;
}
