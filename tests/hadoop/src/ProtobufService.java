import java.io.IOException;
import org.apache.hadoop.ipc.Server;
import org.apache.hadoop.thirdparty.protobuf.RpcController;
import org.apache.hadoop.thirdparty.protobuf.ServiceException;

/** Serves EchoProtocol, failing and sleeping as ClientProtocol does. */
final class ProtobufService implements EchoProtocol {
  private final WritableService writable = new WritableService();

  @Override
  public Protos.Phrase echo(RpcController unused, Protos.Phrase request) {
    return request;
  }

  @Override
  public Protos.Sum add(RpcController unused, Protos.Terms request) {
    return Protos.Sum.newBuilder().setSum(request.getA() + request.getB()).build();
  }

  @Override
  public Protos.Empty fail(RpcController unused, Protos.Phrase request) throws ServiceException {
    try {
      writable.fail(request.getMessage());
      return Protos.Empty.getDefaultInstance();
    } catch (IOException e) {
      throw new ServiceException(e);
    }
  }

  @Override
  public Protos.Empty sleep(RpcController unused, Protos.Delay request) throws ServiceException {
    try {
      writable.sleep(request.getMillis());
      return Protos.Empty.getDefaultInstance();
    } catch (IOException e) {
      throw new ServiceException(e);
    }
  }

  @Override
  public Protos.Phrase whoami(RpcController unused, Protos.Empty request) {
    return Protos.Phrase.newBuilder().setMessage(Server.getRemoteUser().getUserName()).build();
  }
}
