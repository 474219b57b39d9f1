import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.util.ToolRunner;

/**
 * A NameNode with an empty /tmp, and a shell in the same JVM. Each line on stdin holds the shell's arguments. The
 * answer is one line: the exit status and the output, with a tab for each line end.
 */
public final class OlderPeer {
  public static void main(String[] args) throws Exception {
    PrintStream out = System.out;
    System.setOut(System.err);
    File storage = Files.createTempDirectory("namenode").toFile();
    try {
      out.println("listening on 127.0.0.1:" + start(storage).getNameNodeAddress().getPort());
      BufferedReader stdin = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = stdin.readLine()) != null; ) {
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        System.setOut(new PrintStream(output, true));
        int status = ToolRunner.run(new Configuration(), new FsShell(), line.split(" "));
        out.println(status + " " + output.toString().replace('\n', '\t'));
      }
    } catch (Exception e) {
      e.printStackTrace();
    }
    FileUtil.fullyDelete(storage);
    System.exit(0);
  }

  private static NameNode start(File storage) throws Exception {
    Configuration conf = new HdfsConfiguration();
    conf.set("fs.defaultFS", "hdfs://127.0.0.1:0");
    conf.set("dfs.namenode.http-address", "127.0.0.1:0");
    conf.set("dfs.namenode.name.dir", storage.toURI().toString());
    NameNode.format(conf);
    NameNode namenode = new NameNode(conf);
    namenode.getRpcServer().mkdirs("/tmp", new FsPermission("777"), false);
    return namenode;
  }
}
