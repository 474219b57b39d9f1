//! The command on Hadoop's wire. `tests/tests/hadoop/cluster.rs` runs it against real daemons.

use std::sync::mpsc;

use prost_reflect::prost::Message;
use rpc_smol::builtin::SignatureRequest;
use rpc_smol::wire::Target;
use rpc_smol::{Answer, ErrorKind, Outcome, RawCall, RemoteError, RpcError, Server};
use tempfile::TempDir;

use crate::{Ran, command, run};

const PROTO: &str = "syntax = 'proto2'; package hadoop.hdfs;
    enum Kind { FILE = 1; LINK = 2; }
    message Inner { required uint64 big_id = 1; }
    message All {
        required string src = 1; optional Inner inner = 2; repeated Kind kinds = 3;
        optional bytes name = 4; optional float progress = 5;
    }
    message Nothing {}
    service ClientNamenodeProtocol { rpc getEZForPath(All) returns (All); rpc delete(Nothing) returns (Nothing); }
    service Mine { rpc delete(Nothing) returns (All); rpc both(Nothing) returns (Nothing); }
    service Yours { rpc both(Nothing) returns (Nothing); }";

/// A directory with `PROTO` as a descriptor set, and that file's path.
fn descriptors() -> (TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.proto"), PROTO).unwrap();
    let path = directory.path().join("set.binpb");
    std::fs::write(&path, protox::compile(["a.proto"], [&directory]).unwrap().encode_to_vec()).unwrap();
    (directory, path.display().to_string())
}

/// A server that answers by `protocol@version.method` and the request, and its address.
fn serve(answer: impl Fn(&str, &[u8]) -> Answer + Send + Sync + 'static) -> (Server, String) {
    let server = Server::builder().fallback(move |call: RawCall| {
        let Target::Named { protocol, version, method, .. } = call.target() else { panic!() };
        let answer = answer(&format!("{protocol}@{version}.{method}"), call.body());
        async move { call.reply(&answer) }
    });
    let server = server.bind("127.0.0.1:0").unwrap();
    let address = format!("hdfs://{}", server.local_addr());
    (server, address)
}

fn reply(body: &[u8]) -> Answer {
    Answer { body: body.to_vec().into(), ..Ok(()).into() }
}

#[test]
fn list_shows_each_methods_fields_and_markings() {
    let (_directory, set) = descriptors();
    let listing = run("list", "hdfs://", &["--descriptors", &set, "--all"]).ok();
    for line in [
        "service hadoop.hdfs.ClientNamenodeProtocol: protocol org.apache.hadoop.hdfs.protocol.ClientProtocol, version 1",
        "    [read-only] getEZForPath { src: string, inner?: Inner, kinds: [Kind], name?: bytes, progress?: float } -> {",
        "    [at most once] delete {} -> {}",
        "message Inner { big_id: uint64 }",
        "enum Kind { FILE, LINK }",
    ] {
        assert!(listing.contains(line), "{line} is not in {listing}");
    }
}

#[test]
fn call_sends_and_prints_json_under_the_protocols_own_names() {
    let ((_directory, set), (sender, targets)) = (descriptors(), mpsc::channel());
    let (_server, address) = serve(move |target, body| {
        sender.send(target.to_owned()).unwrap();
        reply(body)
    });
    let call = |words: &[&str]| Ran::of(command("call", &address, words).args(["--descriptors", &set]));
    let json = r#"{"src":"é\u009b\n","inner":{"big_id":18446744073709551615},"kinds":["LINK"],"name":"YQ==","progress":0.5}"#;
    assert_eq!(call(&["getEZForPath", json]).ok(), json);
    assert_eq!(call(&["delete"]).ok(), "{}");
    assert_eq!(call(&["Mine.both", "--protocol", "com.example.Mine@7"]).ok(), "{}");
    let hdfs = "org.apache.hadoop.hdfs.protocol.ClientProtocol@1";
    let expected =
        [format!("{hdfs}.getEZForPath"), format!("{hdfs}.delete"), "com.example.Mine@7.both".into()];
    assert_eq!(targets.try_iter().collect::<Vec<_>>(), expected);

    call(&["getEZForPath"]).fails(2, "the field `src` of All is missing");
    call(&["getEZForPath", r#"{"src":"","inner":{}}"#]).fails(2, "`big_id` of Inner is missing");
    call(&["getEZForPath", r#"{"path":""}"#]).fails(2, "takes one JSON object, { src: string,");
    call(&["both"]).fails(2, "any of hadoop.hdfs.Mine.both, hadoop.hdfs.Yours.both");
    call(&["nope"]).fails(2, "no method `nope`");
    run("call", &address, &["delete", "--descriptors", file!()]).fails(2, "cannot use");
    assert_eq!(targets.try_iter().count(), 0);
    call(&["Mine.delete"]).fails(3, "the reply is no All");
}

#[test]
fn an_exception_is_printed_as_json() {
    let (_directory, set) = descriptors();
    let thrown = RemoteError::with_class("java.io.FileNotFoundException", "/a");
    let error = RpcError::new(ErrorKind::Application, Outcome::Failed).with_detail(thrown);
    let (_server, address) = serve(move |_, _| Err(error.clone()).into());
    run("call", address, &["delete", "--descriptors", &set])
        .fails(1, r#"{"class":"java.io.FileNotFoundException","message":"/a"}"#);
}

#[test]
fn ha_state_shows_every_server_of_a_nameservice() {
    let (observer, _) = serve(|_, _| reply(&[2, 0x08, 3]));
    let (manager, _) = serve(|target, _| match target {
        "org.apache.hadoop.ha.HAServiceProtocol@1.getServiceStatus" => reply(&[2, 0x08, 1]),
        _ => Err(RpcError::new(ErrorKind::UnknownProtocol, Outcome::NotRun)).into(),
    });
    let servers = ["127.0.0.1:1".into(), observer.local_addr().to_string(), manager.local_addr().to_string()];
    let mut site = String::from("<configuration><property name='dfs.ha.namenodes.ns' value='0,1,2'/>");
    for (id, server) in servers.iter().enumerate() {
        site += &format!("<property name='dfs.namenode.rpc-address.ns.{id}' value='{server}'/>");
    }
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("hdfs-site.xml"), site + "</configuration>").unwrap();

    let states = Ran::of(command("ha-state", "hdfs://ns", &[]).env("HADOOP_CONF_DIR", directory.path())).ok();
    assert!(states.starts_with("127.0.0.1:1 unknown: cannot connect"), "{states}");
    assert!(states.ends_with(&format!("\n{} observer\n{} active", servers[1], servers[2])), "{states}");
    run("ha-state", "hdfs://127.0.0.1:1", &[]).fails(3, "no server told its state");
    run("ha-state", "127.0.0.1:1", &[]).fails(2, "write hdfs://");
}

#[test]
fn a_ping_asks_what_a_daemon_can_answer_without_an_exception() {
    let request = SignatureRequest::probe();
    assert_eq!(
        (&*request.protocol, &*request.rpc_kind),
        ("org.apache.hadoop.ipc.ProtocolMetaInfoPB", "RPC_PROTOCOL_BUFFER")
    );
    let (sender, ended) = mpsc::channel();
    let server = Server::builder().intercept(Outcomes(sender)).bind("127.0.0.1:0").unwrap();
    run("ping", format!("hdfs://{}", server.local_addr()), &["--wait", "10"]).ok();
    assert_eq!([ended.recv().unwrap(), ended.recv().unwrap()], [true, true]);
}

/// Tells whether each call succeeded.
struct Outcomes(mpsc::Sender<bool>);

impl rpc_smol::Interceptor for Outcomes {
    fn after(&self, _: &rpc_smol::CallInfo<'_>, ended: Result<(), &RpcError>, _: std::time::Duration) {
        self.0.send(ended.is_ok()).unwrap();
    }
}
