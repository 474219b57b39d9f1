import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.file.Files;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;

/** The `namenode` command: one real NameNode, an HA pair, or a pair and an observer, with no DataNodes. */
final class MiniNameNode {
  private final Options options;
  private final Configuration conf;
  private final MiniDFSCluster cluster;
  private int active;

  static void run(Options options) throws Exception {
    File storage = Files.createTempDirectory("namenode").toFile();
    try {
      MiniNameNode namenode = new MiniNameNode(options, storage);
      namenode.populate();
      namenode.obeyStdin();
      namenode.cluster.shutdown();
    } finally {
      FileUtil.fullyDelete(storage);
    }
  }

  private MiniNameNode(Options options, File storage) throws IOException {
    this.options = options;
    conf = new HdfsConfiguration(Security.configure(options));
    conf.set("dfs.namenode.audit.loggers", Audit.class.getName());
    if (options.has("kerberos")) {
      conf.set("hadoop.proxyuser.nn.hosts", "127.0.0.1");
      conf.set("hadoop.proxyuser.nn.users", "alice");
      conf.set("dfs.namenode.keytab.file", Security.file(options, "server.keytab"));
      conf.set("dfs.web.authentication.kerberos.principal", "HTTP/localhost@EXAMPLE.COM");
      conf.setBoolean("dfs.block.access.token.enable", true);
    } else {
      // The superuser is whoever runs the NameNode. A fixed name keeps the tests' own user out of it.
      UserGroupInformation.setLoginUser(UserGroupInformation.createRemoteUser("hdfs"));
    }
    MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(conf, storage).numDataNodes(0);
    if (options.has("observer")) {
      conf.setBoolean("dfs.namenode.state.context.enabled", true);
      // The observer reads no edits while a test runs, so whatever it answers is stale.
      conf.set("dfs.ha.tail-edits.period", "1h");
      builder.nnTopology(MiniDFSNNTopology.simpleHATopology(3));
      active = 2;
    } else if (options.has("ha")) {
      builder.nnTopology(MiniDFSNNTopology.simpleHATopology());
    }
    cluster = builder.build();
    if (cluster.getNumNameNodes() > 1) {
      cluster.transitionToActive(active);
    }
    if (options.has("observer")) {
      cluster.transitionToObserver(1);
    }
  }

  private void populate() throws IOException {
    var namespace = cluster.getNameNodeRpc(active);
    for (int i = 0; i < 2500; i++) {
      namespace.mkdirs(String.format("/big/entry-%04d", i), new FsPermission("755"), true);
    }
    namespace.mkdirs("/private", new FsPermission("700"), false);
    namespace.mkdirs("/tmp", new FsPermission("777"), false);
  }

  private void obeyStdin() throws Exception {
    Peer.OUT.println("listening on " + String.join(",", addresses()));
    BufferedReader stdin = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = stdin.readLine()) != null; ) {
      if (line.equals("failover") && options.has("ha")) {
        cluster.transitionToStandby(active);
        active = 1 - active;
        cluster.transitionToActive(active);
        Peer.OUT.println("active " + active);
      } else if (line.equals("demote") && options.has("observer")) {
        cluster.transitionToStandby(active);
        cluster.transitionToObserver(active);
        active = 0;
        cluster.transitionToActive(active);
        Peer.OUT.println("active " + active);
      } else if (line.equals("catch-up") && options.has("observer")) {
        cluster.getNameNodeRpc(active).rollEditLog();
        cluster.getNamesystem(1).getEditLogTailer().doTailEdits();
        Peer.OUT.println("caught up");
      } else if (line.startsWith("stop ")) {
        cluster.shutdownNameNode(Integer.parseInt(line.substring("stop ".length())));
        Peer.OUT.println("stopped");
      } else if (line.startsWith("activate ")) {
        active = Integer.parseInt(line.substring("activate ".length()));
        cluster.transitionToActive(active);
        Peer.OUT.println("active " + active);
      } else if (line.startsWith("audit ")) {
        Peer.OUT.println(Audit.LAST.getOrDefault(line.substring("audit ".length()), "none"));
      } else if (line.equals("yarn")) {
        Peer.OUT.println(MiniResourceManager.launch(Security.configure(options)));
      } else if (line.startsWith("token ") && options.has("kerberos")) {
        writeToken(line.substring("token ".length()));
        Peer.OUT.println("written");
      } else {
        throw new Options.Misuse("with these options, stdin does not take: " + line);
      }
    }
  }

  /** Fetches a token as alice, and stores it for each NameNode's address, or for the service after the file. */
  private void writeToken(String request) throws Exception {
    String[] words = request.split(" for ");
    URI uri = URI.create("hdfs://" + addresses().get(active));
    Token<?> token = Security.alice(options).doAs((PrivilegedExceptionAction<Token<?>>) () -> {
      try (FileSystem fs = FileSystem.newInstance(uri, conf)) {
        return fs.getDelegationToken("alice");
      }
    });
    List<Token<?>> copies = new ArrayList<>();
    for (String address : words.length > 1 ? List.of(words[1]) : addresses()) {
      copies.add(new Token<>(token.getIdentifier(), token.getPassword(), token.getKind(), new Text(address)));
    }
    Tokens.write(words[0], Credentials.SerializedFormat.WRITABLE, copies);
  }

  private List<String> addresses() {
    return IntStream.range(0, cluster.getNumNameNodes())
        .mapToObj(i -> "127.0.0.1:" + cluster.getNameNodePort(i))
        .toList();
  }
}
