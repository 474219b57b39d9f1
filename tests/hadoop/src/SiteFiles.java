import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.TreeSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;

/** The `configuration` command: prints what Hadoop reads from a directory's core-site.xml and hdfs-site.xml. */
final class SiteFiles {
  static void print(Options options) throws Exception {
    HdfsConfiguration.init(); // Registers the old names of keys.
    Configuration conf = new Configuration(false);
    // Hadoop's scripts put the directory on the class path.
    URL directory = new File(options.word(1, "DIR")).toURI().toURL();
    conf.setClassLoader(new URLClassLoader(new URL[] {directory}, null));
    conf.addResource("core-site.xml");
    conf.addResource("hdfs-site.xml");
    TreeSet<String> keys = new TreeSet<>();
    conf.forEach(entry -> keys.add(entry.getKey()));
    for (String key : keys) {
      if (!Configuration.isDeprecated(key)) {
        Peer.OUT.println(key + "=" + conf.getTrimmed(key).replace("\n", "\\n"));
      }
    }
  }
}
