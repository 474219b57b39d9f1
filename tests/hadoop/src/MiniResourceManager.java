import java.io.IOException;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler;

/** A real ResourceManager with no nodes and no web server: the active half of an HA pair. */
final class MiniResourceManager extends ResourceManager {
  @Override
  protected void startWepApp() {}

  /** Starts one, and gives its client and admin addresses with a comma between. */
  static String launch(Configuration base) throws IOException {
    YarnConfiguration conf = new YarnConfiguration(base);
    conf.set(YarnConfiguration.RM_SCHEDULER, FifoScheduler.class.getName());
    conf.setBoolean(YarnConfiguration.RM_HA_ENABLED, true);
    conf.setBoolean(YarnConfiguration.AUTO_FAILOVER_ENABLED, false);
    conf.set(YarnConfiguration.RM_HA_IDS, "rm1,rm2");
    conf.set(YarnConfiguration.RM_HA_ID, "rm2");
    for (String id : List.of("rm1", "rm2")) {
      YarnConfiguration.getServiceAddressConfKeys(conf).forEach(key -> conf.set(key + "." + id, "127.0.0.1:0"));
    }
    MiniResourceManager manager = new MiniResourceManager();
    manager.init(conf);
    manager.start();
    int admin = manager.getConfig().getSocketAddr(YarnConfiguration.RM_ADMIN_ADDRESS, "", 0).getPort();
    manager.getRMContext().getRMAdminService()
        .transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
    return "127.0.0.1:" + manager.getClientRMService().getBindAddress().getPort() + ",127.0.0.1:" + admin;
  }
}
