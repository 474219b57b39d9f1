/** The `client` command. */
final class Suites {
  static void run(Options options) throws Exception {
    Remote remote = new Remote(options);
    switch (options.word(2, "SUITE")) {
      case "basic" -> WritableChecks.basic(remote);
      case "full" -> {
        WritableChecks.basic(remote);
        WritableChecks.errors(remote);
        TypeChecks.run(remote);
        ProtobufChecks.run(remote);
        VersionChecks.run(remote);
        UserChecks.claimed(remote);
      }
      case "retry" -> RetryChecks.run(remote);
      case "failover" -> RetryChecks.failover(remote, options);
      case "secure" -> UserChecks.proven(remote, options);
      case "refused" -> UserChecks.refused(remote);
      default -> throw new Options.Misuse("SUITE is basic, full, retry, failover, secure or refused");
    }
    Check.finish();
  }
}
