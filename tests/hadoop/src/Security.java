import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.NullGroupsMapping;
import org.apache.hadoop.security.UserGroupInformation;

/** Turns the security options into Hadoop's configuration and users. */
final class Security {
  static final String SERVER_PRINCIPAL_KEY = "dfs.namenode.kerberos.principal";
  static final String SERVER_PRINCIPAL = "nn/localhost@EXAMPLE.COM";
  static final String ALICE_PRINCIPAL = "alice@EXAMPLE.COM";

  /** Must come before anything else that touches Kerberos or users, as both are process-wide. */
  static Configuration configure(Options options) {
    String protection = options.text("protection", "authentication");
    if (!Set.of("authentication", "integrity", "privacy").containsAll(List.of(protection.split(",")))) {
      throw new Options.Misuse("unknown protection " + protection);
    }
    Configuration conf = new Configuration();
    conf.set("hadoop.rpc.protection", protection);
    conf.set("hadoop.security.group.mapping", NullGroupsMapping.class.getName());
    if (options.has("kerberos")) {
      System.setProperty("java.security.krb5.conf", file(options, "krb5.conf"));
      conf.set("hadoop.security.authentication", "kerberos");
      conf.set(SERVER_PRINCIPAL_KEY, SERVER_PRINCIPAL);
    }
    UserGroupInformation.setConfiguration(conf);
    return conf;
  }

  /** A file that the `kdc` script wrote. */
  static String file(Options options, String name) {
    return new File(options.text("kerberos", null), name).getAbsolutePath();
  }

  /** Alice, with the credential that the options name. A token wins over Kerberos. */
  static UserGroupInformation alice(Options options) throws IOException {
    if (options.has("token-password")) {
      // Another local name, so that only the token can make the server say "alice".
      return Tokens.holder("token-holder", options.text("token-password", null), options.address());
    }
    if (options.has("kerberos")) {
      return UserGroupInformation.loginUserFromKeytabAndReturnUGI(ALICE_PRINCIPAL, file(options, "alice.keytab"));
    }
    return UserGroupInformation.createRemoteUser("alice");
  }
}
