import java.io.FileOutputStream;
import java.io.OutputStream;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.hdfs.server.namenode.ha.ReadOnly;
import org.apache.hadoop.io.retry.AtMostOnce;
import org.apache.hadoop.io.retry.Idempotent;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorSet;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.MethodDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.ServiceDescriptor;

/** The `protocols` and `descriptors` commands: what the jars say about Hadoop's client protocols. */
final class Protocols {
  /** The interface that is served, and the one whose methods carry the annotations. */
  private record Pair(String served, String annotated) {}

  private static final List<Pair> PROTOCOLS = List.of(
      new Pair("hdfs.protocolPB.ClientNamenodeProtocolPB", "hdfs.protocol.ClientProtocol"),
      new Pair("hdfs.protocolPB.ClientDatanodeProtocolPB", "hdfs.protocol.ClientDatanodeProtocol"),
      new Pair("hdfs.protocolPB.ReconfigurationProtocolPB", "hdfs.protocol.ReconfigurationProtocol"),
      new Pair("tools.protocolPB.GetUserMappingsProtocolPB", "tools.GetUserMappingsProtocol"),
      new Pair("ha.protocolPB.HAServiceProtocolPB", "ha.HAServiceProtocol"),
      new Pair("ha.protocolPB.ZKFCProtocolPB", "ha.ZKFCProtocol"),
      new Pair("yarn.api.ApplicationClientProtocolPB", "yarn.api.ApplicationClientProtocol"),
      new Pair("yarn.api.ApplicationMasterProtocolPB", "yarn.api.ApplicationMasterProtocol"),
      new Pair("yarn.api.ApplicationHistoryProtocolPB", "yarn.api.ApplicationHistoryProtocol"),
      new Pair("yarn.api.ContainerManagementProtocolPB", "yarn.api.ContainerManagementProtocol"),
      new Pair(
          "yarn.server.api.ResourceManagerAdministrationProtocolPB",
          "yarn.server.api.ResourceManagerAdministrationProtocol"));

  /** The methods whose names in Java are not those on the wire. */
  private static final Map<String, String> JAVA_NAMES = Map.of(
      "getFsStats", "getStats",
      "getFsReplicatedBlockStats", "getReplicatedBlockStats",
      "getFsECBlockGroupStats", "getECBlockGroupStats",
      "cancelDiskBalancerPlan", "cancelDiskBalancePlan",
      "replaceLabelsOnNodes", "replaceLabelsOnNode");

  /** Prints a line for each method: service, protocol, version, interface, method and markings. */
  static void print() throws Exception {
    for (Pair pair : PROTOCOLS) {
      Class<?> served = load(pair.served);
      ServiceDescriptor service = service(served);
      for (MethodDescriptor method : service.getMethods()) {
        Peer.OUT.println(String.join(" ",
            service.getFullName(), RPC.getProtocolName(served), "" + RPC.getProtocolVersion(served),
            served.getName(), method.getName(), markings(load(pair.annotated), method.getName())));
      }
    }
  }

  static void writeDescriptors(Options options) throws Exception {
    Set<FileDescriptor> files = new LinkedHashSet<>();
    for (Pair pair : PROTOCOLS) {
      addWithImports(service(load(pair.served)).getFile(), files);
    }
    FileDescriptorSet.Builder set = FileDescriptorSet.newBuilder();
    files.forEach(file -> set.addFile(file.toProto()));
    try (OutputStream out = new FileOutputStream(options.word(1, "FILE"))) {
      set.build().writeTo(out);
    }
  }

  private static void addWithImports(FileDescriptor file, Set<FileDescriptor> files) {
    file.getDependencies().forEach(imported -> addWithImports(imported, files));
    files.add(file);
  }

  private static String markings(Class<?> annotated, String wireName) {
    String name = JAVA_NAMES.getOrDefault(wireName, wireName);
    List<String> found = Arrays.stream(annotated.getMethods())
        .filter(method -> method.getName().equalsIgnoreCase(name))
        .map(Protocols::markings)
        .distinct()
        .toList();
    return found.size() == 1 ? found.get(0) : "UNMATCHED" + found;
  }

  private static String markings(Method method) {
    ReadOnly read = method.getAnnotation(ReadOnly.class);
    String access = read == null ? "Other" : read.isCoordinated() && !read.activeOnly() ? "ObserverRead" : "Read";
    if (method.isAnnotationPresent(Idempotent.class)) {
      return "Idempotent " + access;
    }
    return (method.isAnnotationPresent(AtMostOnce.class) ? "AtMostOnce " : "Never ") + access;
  }

  private static ServiceDescriptor service(Class<?> served) throws Exception {
    Class<?> generated = served.getInterfaces()[0].getEnclosingClass();
    return (ServiceDescriptor) generated.getMethod("getDescriptor").invoke(null);
  }

  private static Class<?> load(String name) throws ClassNotFoundException {
    return Class.forName("org.apache.hadoop." + name);
  }
}
