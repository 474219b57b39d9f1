import java.io.IOException;
import org.apache.hadoop.ipc.ProtocolInfo;

/** Calls that take effect, and then fail with what looks like a refusal. */
@ProtocolInfo(protocolName = "LateFailureProtocol", protocolVersion = 1)
public interface LateFailureProtocol {
  /** Counts a run, and fails in the way that `how` names. */
  void runAndFail(String how) throws IOException;

  /** The runs since the last call of this method. */
  int takeRuns() throws IOException;
}
