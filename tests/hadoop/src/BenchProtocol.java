import org.apache.hadoop.ipc.ProtocolInfo;

/** The benchmark's service: an echo of bytes on the protobuf engine. */
@ProtocolInfo(protocolName = "BenchProtocol", protocolVersion = 1)
public interface BenchProtocol extends Protos.BenchService.BlockingInterface {}
