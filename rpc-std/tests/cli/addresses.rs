//! Each kind of address, and each kind of credential.

use std::fs;

use rpc_smol::security::tls::ServerTls;

use crate::services::{Handler, serve};
use crate::{Ran, command, run};

fn credential(name: &str) -> String {
    format!("{}/../tests/credentials/{name}.pem", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn tls_verifies_both_ends() {
    let [pem, root] = ["server", "root"].map(|name| fs::read(credential(name)).unwrap());
    let tls = ServerTls::new(&pem, &pem).unwrap().require_client_certificate(root).unwrap();
    let (server, _) = serve(|server| server.secure(tls));
    let [root, other, alice] = ["root", "other-root", "alice"].map(credential);
    let call = |options: &[&str]| run("call", server.local_addr(), &[&["whoami"], options].concat());
    assert_eq!(call(&["--ca", &root, "--cert", &alice]).ok(), "\"alice\"");
    assert_eq!(
        call(&["--ca", &root, "--cert", &alice, "--key", &alice, "--server-name", "localhost"]).ok(),
        "\"alice\""
    );
    let mut trusting_the_system =
        command("call", server.local_addr(), &["whoami", "--tls", "--cert", &alice]);
    assert_eq!(Ran::of(trusting_the_system.env("SSL_CERT_FILE", &root)).ok(), "\"alice\"");
    call(&["--ca", &root]).fails(3, "TLS");
    call(&["--ca", &other, "--cert", &alice]).fails(3, "TLS");
    call(&["--ca", &root, "--cert", &alice, "--server-name", "other.test"]).fails(3, "TLS");
    call(&[]).fails(3, "TLS");
    call(&["--ca", "no such file"]).fails(2, "cannot use no such file");
    let empty = tempfile::NamedTempFile::new().unwrap();
    let key = empty.path().to_str().unwrap();
    call(&["--ca", &root, "--cert", &alice, "--key", key])
        .fails(2, &format!("the key in {key}: found no private key: its file is empty"));
}

#[test]
fn a_token_comes_from_an_option_a_variable_or_a_file() {
    let check = |token: &[u8]| if token == b"sesame" { Ok("ali".into()) } else { Err("wrong token".into()) };
    let ((server, _), directory) = (serve(|server| server.authenticate(check)), tempfile::tempdir().unwrap());
    let (address, file) = (server.local_addr(), directory.path().join("a token"));
    let with_file = |content: &[u8]| {
        fs::write(&file, content).unwrap();
        Ran::of(
            command("call", address, &["whoami", "--token-file"]).arg(&file).env("TRUNKLINE_TOKEN", "other"),
        )
    };
    assert_eq!(run("call", address, &["whoami", "--token", "sesame"]).ok(), "\"ali\"");
    assert_eq!(
        Ran::of(command("call", address, &["whoami"]).env("TRUNKLINE_TOKEN", "sesame")).ok(),
        "\"ali\""
    );
    assert_eq!(with_file("\u{feff}sesame\r\n".as_bytes()).ok(), "\"ali\"");
    with_file(b"\n").fails(2, "holds no token");
    run("call", address, &["whoami", "--token", " "]).fails(2, "--token is blank");
    with_file(b"\xff\xfes\0").fails(2, "UTF-16");
    with_file(b"barley").fails(3, "wrong token");
    ["list", "ping"].into_iter().for_each(|verb| run(verb, address, &[]).fails(3, "authentication failed"));
    assert!(
        !Ran::of(command("call", "--help", &[]).env("TRUNKLINE_TOKEN", "sesame")).ok().contains("sesame")
    );
}

#[test]
fn the_variable_does_not_shut_out_a_wire_that_takes_no_token() {
    let (server, _) = serve(|server| server);
    let address = format!("hdfs://{}", server.local_addr());
    assert!(
        Ran::of(command("ping", &address, &[]).env("TRUNKLINE_TOKEN", "sesame")).ok().contains("answered in")
    );
    run("ping", &address, &["--token", "sesame"]).fails(2, "carries a bearer token");
}

#[test]
fn a_malformed_address_is_a_mistake_of_the_command_line() {
    run("ping", "localhost", &[]).fails(2, "write it as host:port");
}

#[test]
fn a_hadoop_daemon_at_a_plain_address_asks_for_the_scheme() {
    use std::io::Write;

    // Java gives this answer to every preamble that is not its own.
    let capture = include_str!("../../../tests/captures/wrong-ipc-version-10.txt");
    let answer = hex::decode(capture.lines().find_map(|line| line.strip_prefix("S ")).unwrap()).unwrap();
    let daemon = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = daemon.local_addr().unwrap();
    let ping = std::thread::spawn(move || run("ping", address, &[]));
    let (mut socket, _) = daemon.accept().unwrap();
    socket.write_all(&answer).unwrap();
    ping.join().unwrap().fails(3, "write `hdfs://`");
}

#[cfg(unix)]
#[test]
fn a_unix_socket_is_an_address() {
    let directory = tempfile::tempdir().unwrap();
    let address = format!("unix:{}", directory.path().join("a b.sock").display());
    run("ping", &address, &[]).fails(3, "cannot connect");
    let _server = Handler::new().builder().bind(&address).unwrap();
    assert_eq!(run("call", &address, &["add", "5", "6"]).ok(), "11");
}

#[cfg(unix)]
#[test]
fn a_device_with_small_buffers_is_listed_and_called_on_a_serial_port() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use mio_serial::{SerialPort, SerialStream};
    use rpc_sans_io::driver::{Server, Services};
    use rpc_smol::builtin::{Description, Served};

    use crate::services::{CalcService, MeterService};

    static IS_OVER: AtomicBool = AtomicBool::new(false);
    let (master, slave) = SerialStream::pair().unwrap();
    let (name, handler) = (slave.name().unwrap(), Handler::new());
    let device = std::thread::spawn(move || {
        let (calc, meter) = (CalcService(handler.clone()), MeterService(handler));
        let description = Description([Served::of(&calc), Served::of(&meter)]);
        let mut services = Services::<1>::new().with(&calc).with(&meter).with(&description);
        let (mut server, mut port) = (Server::<96>::new(1), port::Port(master));
        while !IS_OVER.load(SeqCst) {
            if !server.poll(&mut port, &mut services).unwrap() {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
    });
    assert_eq!(run("list", &name, &[]).ok(), run("list", serve(|server| server).0.local_addr(), &[]).ok());
    assert_eq!(run("call", format!("serial:{name}@9600"), &["add", "5", "6"]).ok(), "11");
    assert_eq!(run("call", &name, &["count", "3", "null"]).ok(), "0\n1\n2");
    assert!(
        Ran::of(command("ping", &name, &[]).env("TRUNKLINE_TOKEN", "sesame")).ok().contains("answered in")
    );
    run("ping", &name, &["--token", "sesame"]).fails(2, "carries a bearer token");
    assert!(run("load", &name, &["add", "5", "6", "-n", "20"]).ok().contains("20 succeeded"));
    IS_OVER.store(true, SeqCst);
    device.join().unwrap();
}

#[cfg(unix)]
mod port {
    use std::io::{self, Read, Write};

    use mio_serial::{SerialPort, SerialStream};

    /// A pseudo-terminal as firmware sees its UART.
    pub(super) struct Port(pub(super) SerialStream);

    impl embedded_io::ErrorType for Port {
        type Error = io::Error;
    }

    impl embedded_io::ReadReady for Port {
        fn read_ready(&mut self) -> io::Result<bool> {
            Ok(self.0.bytes_to_read()? > 0)
        }
    }

    impl embedded_io::Read for Port {
        fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
            self.0.read(bytes)
        }
    }

    impl embedded_io::Write for Port {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
}
