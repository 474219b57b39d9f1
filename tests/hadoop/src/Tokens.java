import java.io.DataOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.List;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenIdentifier;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.SecretManager;
import org.apache.hadoop.security.token.Token;

/** The test token: an HDFS delegation token that alice owns, with every other field empty or zero. */
final class Tokens {
  static final String PASSWORD = "test-password";
  private static final byte[] IDENTIFIER = HexFormat.of().parseHex("0005616c696365000000000000");

  /** The `token-file` command. */
  static void writeFile(Options options) throws IOException {
    Credentials.SerializedFormat format = switch (options.text("format", "writable")) {
      case "writable" -> Credentials.SerializedFormat.WRITABLE;
      case "protobuf" -> Credentials.SerializedFormat.PROTOBUF;
      default -> throw new Options.Misuse("--format is writable or protobuf");
    };
    write(options.word(1, "FILE"), format, List.of(token(PASSWORD, new Text(options.word(2, "SERVICE")))));
  }

  /** Writes a credentials file in which each token's alias is its service. */
  static void write(String file, Credentials.SerializedFormat format, List<Token<?>> tokens) throws IOException {
    Credentials credentials = new Credentials();
    tokens.forEach(token -> credentials.addToken(token.getService(), token));
    try (var out = new DataOutputStream(new FileOutputStream(file))) {
      credentials.writeTokenStorageToStream(out, format);
    }
  }

  /** A user who holds the test token for this server. */
  static UserGroupInformation holder(String name, String password, InetSocketAddress server) {
    UserGroupInformation user = UserGroupInformation.createRemoteUser(name);
    user.addToken(token(password, SecurityUtil.buildTokenService(server)));
    return user;
  }

  private static Token<DelegationTokenIdentifier> token(String password, Text service) {
    return new Token<>(
        IDENTIFIER, password.getBytes(StandardCharsets.UTF_8), DelegationTokenIdentifier.HDFS_DELEGATION_KIND, service);
  }

  /** A secret store in which every token has the same password. */
  static final class OnePassword extends SecretManager<DelegationTokenIdentifier> {
    private final byte[] password;

    OnePassword(String password) {
      this.password = password.getBytes(StandardCharsets.UTF_8);
    }

    @Override
    protected byte[] createPassword(DelegationTokenIdentifier identifier) {
      return password;
    }

    @Override
    public byte[] retrievePassword(DelegationTokenIdentifier identifier) {
      return password;
    }

    @Override
    public DelegationTokenIdentifier createIdentifier() {
      return new DelegationTokenIdentifier();
    }
  }
}
