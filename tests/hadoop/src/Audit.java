import java.net.InetAddress;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.hdfs.server.namenode.AuditLogger;
import org.apache.hadoop.ipc.CallerContext;
import org.apache.hadoop.ipc.Server;

/** Remembers the last call on each path: the port of the NameNode that ran it, and its caller context. */
public final class Audit implements AuditLogger {
  static final Map<String, String> LAST = new ConcurrentHashMap<>();

  @Override
  public void initialize(Configuration conf) {}

  @Override
  public void logAuditEvent(
      boolean succeeded, String user, InetAddress address, String command, String path, String target, FileStatus status) {
    if (path != null && Server.get() != null) {
      CallerContext context = CallerContext.getCurrent();
      LAST.put(path, "127.0.0.1:" + Server.get().getPort() + " " + (context == null ? "" : context.getContext()));
    }
  }
}
