//! Calls the NameNodes and ResourceManagers in `HADOOP_CONF_DIR`, with no address or signature written by hand.

use hadoop::hdfs;
use hadoop::{common, yarn};
use rpc_std::Client;
use rpc_std::hadoop_protocols::HadoopProtocol;
use rpc_std::method::{Engine, Method, Repeat};
use rpc_std::wire::Target;

include!(concat!(env!("OUT_DIR"), "/protos.rs"));

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result {
    let client = Client::connect("hdfs://prod-ns")?;
    let name_node = hdfs::ClientNamenodeProtocolProxy::new(&client);
    let status = name_node.get_file_info(hdfs::GetFileInfoRequestProto { src: "/tmp".into() })?.fs;
    assert_eq!(status.map(|status| status.owner).as_deref(), Some("hdfs"));
    let (src, masked) = (String::from("/tmp/generated"), hdfs::FsPermissionProto { perm: 0o750 });
    name_node.mkdirs(hdfs::MkdirsRequestProto { src: src.clone(), masked, ..Default::default() })?;
    let status = name_node.get_file_info(hdfs::GetFileInfoRequestProto { src: src.clone() })?.fs;
    assert_eq!(status.map(|status| status.permission), Some(masked));
    assert_eq!(name_node.get_ez_for_path(hdfs::GetEzForPathRequestProto { src: src.clone() })?.zone, None);
    assert!(name_node.delete(hdfs::DeleteRequestProto { src, recursive: false })?.result);
    assert_eq!(hdfs::client_namenode_protocol_methods::Delete::INFO.repeat, Repeat::AtMostOnce);
    check_known(&client, "hadoop.hdfs.ClientNamenodeProtocol")?;

    let client = Client::connect("yarn://")?;
    let manager = yarn::ApplicationClientProtocolServiceProxy::new(&client);
    assert!(manager.get_new_application(Default::default())?.application_id.is_some_and(|id| id.id() > 0));
    let metrics = manager.get_cluster_metrics(Default::default())?.cluster_metrics;
    assert_eq!(metrics.map(|metrics| metrics.num_node_managers), Some(Some(0)));
    check_known(&client, "hadoop.yarn.ApplicationClientProtocolService")?;

    let admin =
        common::HaServiceProtocolServiceProxy::new(Client::connect("yarn:///admin")?.with_user("hdfs"));
    assert_eq!(admin.get_service_status(Default::default())?.state(), common::HaServiceStateProto::Active);
    Ok(())
}

/// Calls every method with a request that cannot be parsed. The daemon must know the method, and cannot run it.
fn check_known(client: &Client, service: &str) -> Result {
    let known @ &HadoopProtocol { name: protocol, version, .. } =
        HadoopProtocol::of_service(service).ok_or(service)?;
    for method in known.methods().map(|method| method.name) {
        let target = Target::Named { engine: Engine::Protobuf, protocol, version, method, methods_hash: 0 };
        let error = client.raw(target, vec![1, 0xff]).ended.expect_err(method);
        assert!(error.detail().class().ends_with("InvalidProtocolBufferException"), "{method}: {error}");
    }
    println!("{} methods of {protocol}", known.methods().count());
    Ok(())
}
