import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;

/** Sends edge values and nulls through every overload of TypesProtocol.same. */
final class TypeChecks {
  private final TypesProtocol client;

  private TypeChecks(TypesProtocol client) {
    this.client = client;
  }

  static void run(Remote remote) throws Exception {
    TypeChecks checks = new TypeChecks(remote.writable(TypesProtocol.class));
    Check.succeeds("nothing()", checks.client::nothing);
    checks.primitives();
    checks.objects();
    checks.arrays();
  }

  private void primitives() throws Exception {
    same(boolean.class, true, false);
    same(byte.class, (byte) 0, (byte) -1, Byte.MIN_VALUE, Byte.MAX_VALUE);
    same(char.class, 'A', '\0', '\u4e16', '\ud83d', Character.MAX_VALUE);
    same(short.class, (short) 300, Short.MIN_VALUE, Short.MAX_VALUE);
    same(int.class, 0, -1, Integer.MIN_VALUE, Integer.MAX_VALUE);
    same(long.class, 5_000_000_000L, Long.MIN_VALUE, Long.MAX_VALUE);
    same(float.class, 1.5f, -0f, Float.MIN_VALUE, Float.NaN, Float.NEGATIVE_INFINITY);
    same(double.class, 2.5, -0d, Double.MIN_VALUE, Double.NaN, Double.POSITIVE_INFINITY);
  }

  private void objects() throws Exception {
    // Java cuts longer strings to 21,845 UTF-16 units, so Trunkline takes one fewer.
    same(String.class, "", WritableChecks.UNICODE, "x".repeat(21_844), "\u4e16".repeat(21_844));
    same(TimeUnit.class, TimeUnit.values());
    // The lengths at which a VInt grows.
    same(Text.class, text(0), text(127), text(128), text(255), text(256), text(65_535), text(65_536),
        new Text(WritableChecks.UNICODE));
    same(BytesWritable.class, new BytesWritable(), new BytesWritable(bytes(3)), new BytesWritable(bytes(200_000)));
    same(IntWritable.class, new IntWritable(42), new IntWritable(Integer.MIN_VALUE));
    same(LongWritable.class, new LongWritable(43), new LongWritable(Long.MIN_VALUE));
    same(Writable.class, text(5), new BytesWritable(bytes(3)), new IntWritable(1), new LongWritable(2));
  }

  private void arrays() throws Exception {
    same(byte[].class, bytes(0), bytes(3), bytes(70_000));
    same(int[].class, new int[0], new int[] {1, -1, Integer.MIN_VALUE, Integer.MAX_VALUE});
    same(long[].class, new long[0], new long[] {1, -1, Long.MIN_VALUE, Long.MAX_VALUE});
    same(int[][].class, new int[0][], new int[][] {{1, 2}, {}, {3}}, new int[][] {null, {1}, null});
    same(String[].class, new String[0], new String[] {"a", "", WritableChecks.UNICODE}, new String[] {null, "b"});
    same(Text[].class, new Text[0], new Text[] {text(1), text(0), text(300)}, new Text[] {text(2), null});
  }

  @SafeVarargs
  private <T> void same(Class<T> type, T... values) throws Exception {
    Method same = TypesProtocol.class.getMethod("same", type);
    List<T> all = new ArrayList<>(Arrays.asList(values));
    if (!type.isPrimitive()) {
      all.add(null);
    }
    for (Object value : all) {
      String what = "same((" + type.getSimpleName() + ") " + Check.show(value) + ")";
      Check.equal(what, value, () -> same.invoke(client, new Object[] {value}));
    }
  }

  private static Text text(int length) {
    return new Text("t".repeat(length));
  }

  static byte[] bytes(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }
}
