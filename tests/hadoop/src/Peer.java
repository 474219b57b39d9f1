import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import org.apache.hadoop.ipc.Server;

/** Picks the command, and owns stdin and stdout. */
public final class Peer {
  /** The real stdout. Whatever Hadoop prints goes to stderr instead. */
  static final PrintStream OUT = System.out;

  public static void main(String[] args) {
    System.setOut(System.err);
    Thread.currentThread().setUncaughtExceptionHandler(Peer::die);
    try {
      run(new Options(args));
      System.exit(0);
    } catch (Exception e) {
      die(Thread.currentThread(), e);
    }
  }

  private static void run(Options options) throws Exception {
    switch (options.word(0, "COMMAND")) {
      case "server" -> TestServer.run(options);
      case "client" -> Suites.run(options);
      case "namenode", "bench-namenode" -> MiniNameNode.run(options);
      case "token-file" -> Tokens.writeFile(options);
      case "configuration" -> SiteFiles.print(options);
      case "protocols" -> Protocols.print();
      case "descriptors" -> Protocols.writeDescriptors(options);
      case "bench-server" -> BenchServer.run(options);
      case "bench-client" -> BenchClient.run(options);
      default -> throw new Options.Misuse("unknown command " + options.word(0, "COMMAND"));
    }
  }

  /** Starts the server, announces it, and returns when stdin closes. */
  static void serve(Server server) throws IOException {
    server.start();
    OUT.println("listening on 127.0.0.1:" + server.getPort());
    System.in.transferTo(OutputStream.nullOutputStream());
  }

  /** Ends the process, which Hadoop's threads would otherwise keep alive. */
  static void die(Thread thread, Throwable cause) {
    if (cause instanceof Options.Misuse) {
      System.err.println("peer: " + cause.getMessage() + " (see tests/hadoop/README.md)");
      System.exit(2);
    }
    cause.printStackTrace();
    System.exit(1);
  }
}
