import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenSelector;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.ipc.VersionedProtocol;
import org.apache.hadoop.security.KerberosInfo;
import org.apache.hadoop.security.token.TokenInfo;

/** Every type that the Writable engine carries. The bodies serve the server; a proxy ignores them. */
@ProtocolInfo(protocolName = "TypesProtocol", protocolVersion = 1)
@KerberosInfo(serverPrincipal = Security.SERVER_PRINCIPAL_KEY)
@TokenInfo(DelegationTokenSelector.class)
public interface TypesProtocol extends VersionedProtocol {
  default void nothing() throws IOException {}

  default boolean same(boolean value) throws IOException { return value; }
  default byte same(byte value) throws IOException { return value; }
  default char same(char value) throws IOException { return value; }
  default short same(short value) throws IOException { return value; }
  default int same(int value) throws IOException { return value; }
  default long same(long value) throws IOException { return value; }
  default float same(float value) throws IOException { return value; }
  default double same(double value) throws IOException { return value; }
  default String same(String value) throws IOException { return value; }
  default TimeUnit same(TimeUnit value) throws IOException { return value; }
  default Text same(Text value) throws IOException { return value; }
  default BytesWritable same(BytesWritable value) throws IOException { return value; }
  default IntWritable same(IntWritable value) throws IOException { return value; }
  default LongWritable same(LongWritable value) throws IOException { return value; }
  default Writable same(Writable value) throws IOException { return value; }
  default byte[] same(byte[] value) throws IOException { return value; }
  default int[] same(int[] value) throws IOException { return value; }
  default long[] same(long[] value) throws IOException { return value; }
  default int[][] same(int[][] value) throws IOException { return value; }
  default String[] same(String[] value) throws IOException { return value; }
  default Text[] same(Text[] value) throws IOException { return value; }
}
