import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenSelector;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.security.KerberosInfo;
import org.apache.hadoop.security.token.TokenInfo;

/** The test service on the protobuf engine. */
@ProtocolInfo(protocolName = "EchoProtocol", protocolVersion = 1)
@KerberosInfo(serverPrincipal = Security.SERVER_PRINCIPAL_KEY)
@TokenInfo(DelegationTokenSelector.class)
public interface EchoProtocol extends Protos.EchoService.BlockingInterface {}
