import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.ProtobufRpcEngine2;
import org.apache.hadoop.ipc.RPC;

/** The `bench-server` command. */
final class BenchServer {
  static void run(Options options) throws IOException {
    Configuration conf = Security.configure(options);
    RPC.setProtocolEngine(conf, BenchProtocol.class, ProtobufRpcEngine2.class);
    BenchProtocol echo = (unused, request) -> request;
    Peer.serve(new RPC.Builder(conf)
        .setProtocol(BenchProtocol.class)
        .setInstance(Protos.BenchService.newReflectiveBlockingService(echo))
        .setBindAddress("127.0.0.1")
        .setPort(options.number("port", 0))
        .setNumReaders(options.number("readers", 2))
        .setNumHandlers(options.number("handlers", 4))
        .build());
  }
}
