//! A client that takes its servers, security and settings from a cluster's configuration.

use std::fmt::Display;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rpc_smol::security::sasl::{ClientSasl, Protection, Secret, ServerSasl, Token};
use rpc_smol::{ErrorKind, Outcome, RawCall, RpcError, Server};
use rpc_std::Client;
use trunkline_tests::hadoop::protocols::EchoProtocolProxy;
use trunkline_tests::hadoop::server;

use crate::environment::with_variables;
use crate::examples::example;
use crate::site::{PROVIDER_KEY, Site, provider};
use crate::support::{CounterProtocolProxy, DEAD, bind, counter, fails, lose_first_reply};

fn standby() -> Server {
    bind(Server::builder().fallback(|call: RawCall| async move {
        call.reply(&Err(RpcError::new(ErrorKind::Standby, Outcome::NotRun)).into())
    }))
}

fn increment(client: Result<Client, RpcError>) -> i32 {
    CounterProtocolProxy::new(client.unwrap()).increment().unwrap()
}

#[test]
fn a_nameservice_reaches_its_active_namenode_past_dead_and_standby_ones() {
    let (standby, active) = (standby(), counter());
    let site = Site::nameservice(&format!("{DEAD},{},{}", standby.local_addr(), active.local_addr()));
    let addresses =
        ["hdfs://prod-ns", " HDFS://prod-ns/user/x ", "hdfs://prod-ns:8020", "hdfs://", "hdfs:///tmp"];
    for (address, count) in addresses.into_iter().zip(1..) {
        assert_eq!(increment(site.connect(address)), count);
    }
    assert_eq!(increment(site.connect(&format!("hdfs://{}", active.local_addr()))), 6);
}

#[test]
fn a_cluster_without_ha_is_reached_by_its_default_file_system_or_its_nameservice() {
    let server = counter();
    let site = Site::empty()
        .with("fs.defaultFS", format!("hdfs://{}/", server.local_addr()))
        .with("dfs.nameservices", "one")
        .with("dfs.namenode.rpc-address.one", server.local_addr());
    assert_eq!([increment(site.connect("hdfs://")), increment(site.connect("hdfs://one"))], [1, 2]);
}

#[test]
fn the_environment_names_the_directory() {
    let (server, home) = (counter(), tempfile::tempdir().unwrap());
    let site = Site::nameservice(&server.local_addr().to_string());
    std::fs::create_dir(home.path().join("etc")).unwrap();
    std::fs::rename(site.path(), home.path().join("etc/hadoop")).unwrap();
    let test = || assert!(increment(Client::connect("hdfs://prod-ns")) > 0);
    let directory = home.path().join("etc/hadoop");
    with_variables(&[("HADOOP_CONF_DIR", directory.to_str().unwrap()), ("HADOOP_HOME", "/absent")], test);
    with_variables(&[("HADOOP_HOME", home.path().to_str().unwrap())], test);
}

#[test]
fn a_nameservice_shares_a_retry_cache_unless_it_is_turned_off() {
    for (is_on, outcome) in [(true, Ok(1)), (false, Err(Outcome::Unknown))] {
        let server = counter();
        let site = Site::nameservice(&lose_first_reply(server.local_addr(), server.local_addr()).to_string());
        let site = if is_on { site } else { site.with("dfs.namenode.enable.retrycache", "FALSE") };
        let calls = CounterProtocolProxy::new(site.connect("hdfs://prod-ns").unwrap());
        assert_eq!(calls.increment().map_err(|error| error.outcome()), outcome);
    }
}

#[test]
fn ipc_keys_apply_and_the_builders_own_settings_win() {
    let server = bind(server());
    let site = Site::nameservice(&server.local_addr().to_string())
        .with("ipc.maximum.response.length", "0x400")
        .with("ipc.client.ping", false)
        .with("ipc.client.connect.timeout", 0)
        .with("ipc.client.rpc-timeout.ms", 0);
    let echoes = |builder: rpc_std::Builder<_>| {
        let client: Client = builder.hadoop_conf_dir(site.path()).connect("hdfs://").unwrap();
        EchoProtocolProxy::new(client).echo("x".repeat(2000).as_str().into()).is_ok()
    };
    assert!(!echoes(Client::builder()));
    assert!(echoes(Client::builder().max_frame(4000)));
    assert!(echoes(Client::builder().hadoop_property("ipc.maximum.response.length", "0")));
}

#[test]
fn the_configured_timeout_ends_a_call() {
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let site =
        Site::nameservice(&frozen.local_addr().unwrap().to_string()).with("ipc.client.rpc-timeout.ms", 50);
    let call = CounterProtocolProxy::new(site.connect("hdfs://").unwrap().pipelined()).increment();
    std::thread::sleep(Duration::from_millis(100));
    assert!(call.is_ready());
    assert_eq!(call.wait().unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn yarn_addresses_reach_the_resource_managers() {
    let (client, admin) = (counter(), counter());
    let site = Site::empty()
        .with("yarn.resourcemanager.cluster-id", "prod")
        .with_resource_managers("address", DEAD, client.local_addr())
        .with_resource_managers("admin.address", DEAD, admin.local_addr());
    let direct = format!("yarn://{}", client.local_addr());
    let counts =
        ["yarn://", "yarn://prod", &direct, "yarn:///admin"].map(|address| increment(site.connect(address)));
    assert_eq!(counts, [1, 2, 3, 1]);

    let by_host = Site::empty().with("yarn.resourcemanager.hostname", "rm.example.test");
    let client = format!("{:?}", by_host.connect("yarn:///scheduler").unwrap());
    assert!(client.contains(r#"host: "rm.example.test", port: 8030"#), "{client}");
}

#[test]
fn a_mistake_is_named_with_its_file_and_key() {
    let check = |site: Site, address, key: &str, file: &str, cause: &str| {
        let error = site.connect(address).unwrap_err().to_string();
        let file = site.path().join(file).display().to_string();
        assert!([&format!("{key} in "), &file, cause].iter().all(|part| error.contains(*part)), "{error}");
    };
    let site = || Site::nameservice(DEAD);
    check(
        site(),
        "hdfs://prod",
        "dfs.nameservices",
        "hdfs-site.xml",
        "no nameservice `prod` (it lists other-ns, prod-ns)",
    );
    check(site(), "hdfs://other-ns", "dfs.ha.namenodes.other-ns", "hdfs-site.xml", "has no NameNode");
    check(site(), "yarn://", "yarn.resourcemanager.address", "yarn-site.xml", "not set");
    check(site(), "yarn://prod", "yarn.resourcemanager.cluster-id", "yarn-site.xml", "not `prod`");
    for (key, value, cause) in [
        (PROVIDER_KEY, "com.example.Provider", "`com.example.Provider` is not supported"),
        (PROVIDER_KEY, &provider("RouterObserverReadProxyProvider"), "is not supported"),
        ("dfs.client.failover.resolve-needed.prod-ns", "true", "not supported"),
        ("dfs.namenode.rpc-address.prod-ns.nn0", "nn1:80x", "the port is not a number"),
        ("dfs.namenode.rpc-address.prod-ns.nn0", "${host}:8020", "has no value"),
        ("fs.defaultFS", "viewfs://all", "not an hdfs:// address"),
        ("ipc.client.connect.timeout", "soon", "not a time"),
        ("hadoop.security.authentication", "ldap", "not simple or kerberos"),
    ] {
        let file = if key.starts_with("dfs.") { "hdfs-site.xml" } else { "core-site.xml" };
        check(site().with(key, value), "hdfs://", key, file, cause);
    }
    let secure = || site().with("hadoop.security.authentication", "Kerberos");
    check(secure(), "hdfs://", "dfs.namenode.kerberos.principal", "hdfs-site.xml", "not set");
    let key = "hadoop.rpc.protection";
    check(secure().with(key, "secrecy"), "hdfs://", key, "core-site.xml", "none of");

    let error = Client::builder().hadoop_conf_dir("absent").connect("hdfs://prod-ns").unwrap_err();
    assert!(error.to_string().contains("absent: cannot read this directory"), "{error}");
}

/// A server that takes any token with the password `secret`, and calls the user by its identifier.
fn secure_server(protection: Protection) -> Server {
    let secrets = |identifier: &[u8]| Ok(Secret::new(String::from_utf8_lossy(identifier), "secret"));
    bind(server().secure(ServerSasl::new(protection).tokens(secrets)))
}

/// Writes a file in Hadoop's Writable format, with a token for each user and service.
fn token_file(site: &Site, tokens: &[(&str, &str)]) -> String {
    let mut bytes = [b"HDTS\0".as_slice(), &[tokens.len() as u8]].concat();
    for &(user, service) in tokens {
        for field in [service, user, "secret", "HDFS_DELEGATION_TOKEN", service] {
            bytes.push(field.len() as u8);
            bytes.extend(field.bytes());
        }
    }
    let path = site.path().join("tokens");
    std::fs::write(&path, bytes).unwrap();
    path.display().to_string()
}

/// A client that names no user, and so calls as the owner of its token.
fn as_token_owner(site: &Site) -> Result<Client, RpcError> {
    Client::builder().hadoop_conf_dir(site.path()).connect("hdfs://prod-ns")
}

fn whoami(client: Result<Client, RpcError>) -> Result<String, String> {
    let answer = EchoProtocolProxy::new(client.unwrap()).whoami(());
    answer.map(|name| name.message).map_err(|error| error.to_string())
}

#[test]
fn a_nameservice_uses_its_own_token_with_the_configured_protection() {
    let scratch = Site::empty();
    let tokens = token_file(&scratch, &[("carol", "ha-hdfs:prod-ns"), ("dave", "ha-hdfs:other-ns")]);
    with_variables(&[("HADOOP_TOKEN_FILE_LOCATION", &tokens)], || {
        let secure = |server: &Server, protection| {
            Site::nameservice(&server.local_addr().to_string())
                .with("hadoop.security.authentication", "kerberos")
                .with("hadoop.rpc.protection", protection)
        };
        let signing = secure_server(Protection::Integrity);
        let site = secure(&signing, "privacy, integrity");
        assert_eq!(whoami(as_token_owner(&site)).unwrap(), "carol");

        let own = ClientSasl::new(Protection::Integrity).token(Token::new("erin", "secret"));
        let client = Client::builder().hadoop_conf_dir(site.path()).secure(own).connect("hdfs://prod-ns");
        assert_eq!(whoami(client).unwrap(), "erin");

        let open = bind(server());
        let site = secure(&open, "privacy");
        assert!(whoami(site.connect("hdfs://prod-ns")).unwrap_err().contains("SIMPLE"));
        let site = site.with("ipc.client.fallback-to-simple-auth-allowed", true);
        assert_eq!(whoami(site.connect("hdfs://prod-ns")).unwrap(), "alice");
    });
}

#[test]
fn the_first_listed_protection_that_the_server_offers_is_used() {
    let scratch = Site::empty();
    let tokens = token_file(&scratch, &[("carol", "ha-hdfs:prod-ns")]);
    with_variables(&[("HADOOP_TOKEN_FILE_LOCATION", &tokens)], || {
        for (least, listed, chosen) in [
            (Protection::Authentication, "privacy,authentication", "qop=auth-conf"),
            (Protection::Authentication, "integrity,privacy,authentication", "qop=auth-int"),
            (Protection::Integrity, "authentication,privacy,integrity", "qop=auth-conf"),
            (Protection::Integrity, "authentication", "qop=auth-int"),
        ] {
            let server = secure_server(least);
            let (address, sent) = record_requests(server.local_addr());
            let site = Site::nameservice(&address.to_string())
                .with("hadoop.security.authentication", "kerberos")
                .with("hadoop.rpc.protection", listed);
            assert_eq!(whoami(as_token_owner(&site)).unwrap(), "carol");
            assert!(String::from_utf8_lossy(&sent.lock().unwrap()).contains(chosen), "{listed}");
        }
    });
}

/// A relay for one connection, and the bytes that its client has sent.
fn record_requests(server: impl Display) -> (SocketAddr, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, sent) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (mut server, record) = (TcpStream::connect(server.to_string()).unwrap(), sent.clone());
    std::thread::spawn(move || {
        let (mut client, mut buffer) = (listener.accept().unwrap().0, [0; 4096]);
        let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            record.lock().unwrap().extend(&buffer[..len]);
            let _ = server.write_all(&buffer[..len]);
        }
    });
    (address, sent)
}

#[test]
#[ignore = "needs the examples to be built"]
fn a_chosen_token_keeps_the_configured_protection() {
    let server = secure_server(Protection::Authentication);
    let (address, sent) = record_requests(server.local_addr());
    let site = Site::nameservice(&address.to_string()).with("hadoop.rpc.protection", "privacy");
    let mut command = example("hdfs");
    command
        .args(["--token-service", "mine", "hdfs://prod-ns", "ls", "/"])
        .env("HADOOP_CONF_DIR", site.path());
    fails(
        command.env("HADOOP_TOKEN_FILE_LOCATION", token_file(&site, &[("carol", "mine")])),
        "ClientProtocol",
    );
    assert!(String::from_utf8_lossy(&sent.lock().unwrap()).contains("qop=auth-conf"));
}

#[test]
fn a_list_takes_the_configured_security_whichever_entry_has_the_scheme() {
    let site = Site::empty().with("hadoop.security.authentication", "kerberos");
    with_variables(&[("HADOOP_CONF_DIR", site.path().to_str().unwrap())], || {
        let error = Client::connect(format!("{DEAD},hdfs://{DEAD}")).unwrap_err().to_string();
        assert!(error.contains("dfs.namenode.kerberos.principal"), "{error}");
    });
}

#[test]
fn yarns_default_of_minus_one_failovers_allows_them() {
    let (standby, active) = (standby(), counter());
    let site = Site::empty()
        .with_resource_managers("admin.address", standby.local_addr(), active.local_addr())
        .with("yarn.client.failover-max-attempts", -1);
    assert_eq!(increment(site.connect("yarn:///admin")), 1);
}

#[test]
fn a_client_without_a_token_names_the_file_that_was_missing() {
    with_variables(&[("HADOOP_TOKEN_FILE_LOCATION", "absent.tokens")], || {
        let server = secure_server(Protection::Integrity);
        let sasl = ClientSasl::from_environment(Protection::Integrity).unwrap();
        let error = whoami(Client::builder().hadoop().secure(sasl).connect(server.local_addr())).unwrap_err();
        assert!(error.contains("do not exist: absent.tokens"), "{error}");
    });
}
