//! What a server says of its protocols, with no work by its user.

use rpc_smol::builtin::{MetaInfoProxy, SignatureRequest, VersionedProxy, VersionsRequest};
use rpc_smol::method::Method;
use rpc_smol::{Error, RemoteError, service};
use rpc_std::Client;
use trunkline_tests::hadoop::protocols::*;
use trunkline_tests::hadoop::server;

use crate::support::{alice, bind};

pub(crate) const WRITABLE: &str = "RPC_WRITABLE";
pub(crate) const PROTOBUF: &str = "RPC_PROTOCOL_BUFFER";

/// Each version with its sorted fingerprints, from `ProtocolMetaInfoPB`.
pub(crate) fn signatures(
    client: &Client,
    interface: &str,
    kind: &str,
) -> Result<Vec<(u64, Vec<i32>)>, Error> {
    let request = SignatureRequest { protocol: interface.into(), rpc_kind: kind.into() };
    let versions = MetaInfoProxy::new(client).get_protocol_signature(request)?.versions.into_iter();
    Ok(versions.map(|found| (found.version, sorted(found.methods.iter().map(|&bits| bits as i32)))).collect())
}

fn sorted(fingerprints: impl IntoIterator<Item = i32>) -> Vec<i32> {
    std::collections::BTreeSet::from_iter(fingerprints).into_iter().collect()
}

/// Holds for any server of the test protocols.
pub(crate) fn check_signatures(client: &Client) {
    let (add, nothing) = (client_protocol_methods::Add::INFO, types_protocol_methods::Nothing::INFO);
    for (method, count) in [(add, 6), (nothing, 24)] {
        let (name, java) = (method.protocol, method.java.unwrap());
        let versioned = VersionedProxy::new(client.with_connection_protocol(name));
        assert_eq!(versioned.get_protocol_version(name, 1), Ok(1));
        assert_eq!(versioned.get_protocol_signature(name, 1, java.methods_hash).unwrap().methods, None);

        let fingerprints = sorted(versioned.get_protocol_signature(name, 1, 0).unwrap().methods.unwrap());
        assert!(fingerprints.len() == count && fingerprints.contains(&java.fingerprint));
        assert_eq!(signatures(client, name, WRITABLE), Ok(vec![(1, fingerprints)]));
        assert_eq!(signatures(client, name, PROTOBUF), Ok(vec![]));
    }
    let Err(Error::Application(unknown)) = signatures(client, "NoSuchProtocol", WRITABLE) else { panic!() };
    assert_eq!(unknown.class(), "java.lang.ClassNotFoundException");
}

#[test]
fn every_service_has_a_version_and_a_signature() {
    check_signatures(&alice(bind(server()).local_addr()));
}

#[service(name = "ClientProtocol", version = 3, wires(writable), java_interface = "com.example.Third")]
trait Third {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

impl Third for () {
    fn add(&self, _: i32, _: i32) -> Result<i32, RemoteError> {
        Ok(3)
    }
}

#[test]
fn each_version_is_served_and_listed_and_the_highest_is_the_protocols() {
    let server = bind(server().service(ThirdService(())));
    let client = alice(server.local_addr());
    assert_eq!(ClientProtocolProxy::new(&client).add(5, 6), Ok(11));
    assert_eq!(ThirdProxy::new(&client).add(5, 6), Ok(3));
    assert_eq!(VersionedProxy::new(&client).get_protocol_version("ClientProtocol", 1), Ok(3));

    let request = VersionsRequest { protocol: "ClientProtocol".into() };
    let engines = MetaInfoProxy::new(&client).get_protocol_versions(request).unwrap().engines;
    let listed: Vec<_> = engines.iter().map(|engine| (&*engine.rpc_kind, &*engine.versions)).collect();
    assert_eq!(listed, [(WRITABLE, &[1, 3][..])]);
}

#[test]
fn a_protocol_is_found_by_its_java_interface() {
    let server = bind(server().service(ThirdService(())));
    // Java's fingerprints of getProtocolSignature, add and getProtocolVersion.
    let expected = vec![(3, vec![-1603691201, -1090341840, -156921003])];
    assert_eq!(signatures(&alice(server.local_addr()), "com.example.Third", WRITABLE), Ok(expected));
}
