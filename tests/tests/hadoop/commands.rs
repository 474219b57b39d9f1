//! Commands that a Hadoop daemon carries out on itself in any HA state must not reach a second daemon.

use std::time::Duration;

use rpc_std::method::Engine;
use rpc_std::wire::Target;
use rpc_std::{Client, Outcome};

use crate::mock_namenode::{MockCluster, Role};
use crate::site::Site;
use crate::support::{alice, lose_first_reply};

pub(crate) const CLIENT: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const HA: &str = "org.apache.hadoop.ha.HAServiceProtocol";

pub(crate) fn call(client: &Client, protocol: &str, method: &str) -> Result<(), Outcome> {
    let target = Target::Named { engine: Engine::Protobuf, protocol, version: 1, method, methods_hash: 0 };
    client.raw(target, vec![0]).ended.map_err(|error| error.outcome())
}

#[test]
fn a_slow_command_is_not_copied_to_the_other_namenode() {
    for (protocol, method) in [(CLIENT, "saveNamespace"), (CLIENT, "setSafeMode"), (HA, "transitionToActive")]
    {
        // The second one answers everything, as a standby does these commands.
        let cluster = MockCluster::start(&[Role::Frozen, Role::Active]);
        let client = Site::nameservice(&cluster.addresses()).connect("hdfs://prod-ns").unwrap();
        let ended = call(&client.with_timeout(Duration::from_secs(2)), protocol, method);
        assert_eq!((ended, cluster.calls()), (Err(Outcome::Unknown), format!("0 {method}")));
    }
}

#[test]
fn a_transition_whose_reply_is_lost_does_not_go_on_to_the_other_namenode() {
    let cluster = MockCluster::start(&[Role::Active, Role::Active]);
    let [first, second] = [0, 1].map(|place| cluster.servers[place].local_addr());
    let client = alice(format!("{},{second}", lose_first_reply(first, first)));
    assert_eq!(call(&client, HA, "transitionToActive"), Err(Outcome::Unknown));
    assert_eq!(cluster.calls(), "0 transitionToActive");
}
