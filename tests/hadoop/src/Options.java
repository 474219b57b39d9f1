import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.net.NetUtils;

/** A command line: words, and options that start with two dashes. */
final class Options {
  private static final Set<String> FLAGS = Set.of("ha", "observer", "async");
  private static final Set<String> VALUED = Set.of(
      "port", "readers", "handlers", "token-password", "kerberos", "protection", "format",
      "connections", "in-flight", "size", "warmup", "seconds");

  private final List<String> words = new ArrayList<>();
  private final Map<String, String> values = new HashMap<>();

  Options(String[] args) {
    for (int i = 0; i < args.length; i++) {
      String name = args[i].startsWith("--") ? args[i].substring(2) : null;
      if (name == null) {
        words.add(args[i]);
      } else if (FLAGS.contains(name)) {
        values.put(name, "");
      } else if (VALUED.contains(name) && i + 1 < args.length) {
        values.put(name, args[++i]);
      } else {
        throw new Misuse(VALUED.contains(name) ? args[i] + " needs a value" : "unknown option " + args[i]);
      }
    }
  }

  String word(int index, String meaning) {
    if (index >= words.size()) {
      throw new Misuse("missing " + meaning);
    }
    return words.get(index);
  }

  InetSocketAddress address() {
    return NetUtils.createSocketAddr(word(1, "ADDR"));
  }

  boolean has(String name) {
    return values.containsKey(name);
  }

  String text(String name, String otherwise) {
    return values.getOrDefault(name, otherwise);
  }

  int number(String name, int otherwise) {
    return has(name) ? Integer.parseInt(values.get(name)) : otherwise;
  }

  long millis(String name, int otherwiseSeconds) {
    return Math.round(1000 * (has(name) ? Double.parseDouble(values.get(name)) : otherwiseSeconds));
  }

  static final class Misuse extends RuntimeException {
    Misuse(String message) {
      super(message);
    }
  }
}
