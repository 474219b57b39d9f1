//! What Trunkline knows of Hadoop's own protocols.

use rpc_std::hadoop_protocols::HadoopProtocol;
use rpc_std::method::Method;
use rpc_std::{RemoteError, service};
use trunkline_tests::hadoop::peer;

use crate::support::succeeds;

#[service(name = "org.apache.hadoop.hdfs.protocol.ClientProtocol", wires(protobuf))]
trait Zones {
    fn get_ez_for_path(&self, request: ()) -> Result<(), RemoteError>;
    fn get_later_thing(&self, request: ()) -> Result<(), RemoteError>;
}

#[test]
fn a_method_of_hadoops_goes_out_as_hadoop_spells_it() {
    let methods = [zones_methods::GetEzForPath::INFO, zones_methods::GetLaterThing::INFO];
    assert_eq!(methods.map(|info| info.java.unwrap().name), ["getEZForPath", "getLaterThing"]);
}

#[test]
#[ignore = "needs Java"]
fn the_table_of_protocols_is_what_the_jars_say() {
    let mut ours = Vec::new();
    for protocol @ HadoopProtocol { service, name, version, java_interface, .. } in HadoopProtocol::ALL {
        ours.extend(protocol.methods().map(|method| {
            format!(
                "{service} {name} {version} {java_interface} {} {:?} {:?}",
                method.name, method.repeat, method.access
            )
        }));
    }
    let printed = succeeds(&mut peer(&["protocols"]));
    let mut javas: Vec<_> = printed.lines().collect();
    ours.sort();
    javas.sort();
    assert_eq!(ours, javas);
}
