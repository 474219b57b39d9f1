//! Single calls: their results, their errors and what runs around them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rpc_std::ErrorKind::*;
use rpc_std::Outcome::{Failed, NotRun, Unknown};
use rpc_std::wire::{Dialect, MetadataBuf};
use rpc_std::{CallInfo, Error, Interceptor, RemoteError, RpcError, service};

use crate::clients::{LONG, SHORT, each, fails, promptly};
use crate::lab::{Host, Overdrawn, lab_methods};
use crate::relay::silent;
use crate::servers::Settings;

#[service(name = "Elsewhere", wires(native, writable))]
trait Stranger {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[service(name = "Lab", version = 2, wires(native, writable))]
trait Newer {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[service(name = "Lab", wires(native, writable))]
trait Changed {
    fn add(&self, a: f64, b: f64) -> Result<f64, RemoteError>;
    fn subtract(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[test]
fn bodies_of_every_size_come_back_whole() {
    let host = Host::start();
    each(|setup| {
        let (lab, mut random) = (connect!(setup, &host.address), fastrand::Rng::with_seed(1));
        for size in (0..22).flat_map(|bits| [(1 << bits) - 1, 1 << bits]) {
            let mut bytes = vec![0; size];
            random.fill(&mut bytes);
            assert!(lab.echo(&bytes).unwrap().0 == bytes, "{size} bytes");
        }
    });
}

#[test]
fn each_routing_error_names_the_method_and_the_connection_lives_on() {
    let host = Host::start();
    each(|setup| {
        let lab = connect!(setup, &host.address);
        let (client, connection) = (&lab.client, lab.connection().unwrap());
        // Java takes other types for another overload.
        let changed = if setup.wire == Dialect::Native { ChangedTypes } else { UnknownMethod };
        for (result, kind, name) in [
            (StrangerProxy::new(client).add(1, 2), UnknownProtocol, "Elsewhere.add"),
            (NewerProxy::new(client).add(1, 2), VersionMismatch, "Lab.add"),
            (ChangedProxy::new(client).subtract(1, 2), UnknownMethod, "Lab.subtract"),
            (ChangedProxy::new(client).add(1.0, 2.0).map(|_| 0), changed, "Lab.add"),
        ] {
            assert!(fails(result, kind, NotRun).contains(name));
        }
        assert_eq!(lab.connection(), Ok(connection));
    });
}

#[test]
fn a_handlers_error_arrives_typed_and_its_panic_fails_only_that_call() {
    let host = Host::with(Settings { handlers: 1, ..Default::default() });
    each(|setup| {
        let lab = connect!(setup, &host.address);
        let connection = lab.connection();
        assert_eq!(lab.withdraw(7), Err(Error::Application(Overdrawn(7))));
        fails(promptly(|| lab.panic()), Panicked, Failed);
        assert_eq!(lab.connection(), connection);
    });
}

#[test]
fn garbage_closes_only_its_own_connection() {
    let host = Host::start();
    each(|setup| {
        let lab = connect!(setup, &host.address);
        let connection = lab.connection().unwrap();
        for garbage in [
            &b"GET / HTTP/1.1\r\n\r\n"[..],
            b"hrpc\x09\0\0\x7f\xff\xff\xff",
            b"hrpc\x09\0\0\0\0\0\x02\xff\xff",
        ] {
            let mut socket = TcpStream::connect(&host.address).unwrap();
            socket.set_read_timeout(Some(LONG)).unwrap();
            socket.write_all(garbage).unwrap();
            let _ = promptly(|| socket.read_to_end(&mut Vec::new()));
        }
        assert_eq!(lab.connection(), Ok(connection));
    });
}

#[test]
fn a_peer_that_is_no_server_is_named_as_such() {
    each(|setup| {
        let (listener, address) = silent();
        let peer = std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
            socket
        });
        let error = promptly(|| connect!(setup, &address).add(1, 2)).unwrap_err();
        assert_eq!(error.kind(), WrongPeer, "{error}");
        peer.join().unwrap();
    });
}

#[test]
fn oversize_frames_fail_with_their_cause_and_the_next_call_works() {
    let limits = rpc_smol::Limits { max_frame: 40_000, ..Default::default() };
    let (strict, lenient) = (Host::with(Settings { limits, ..Default::default() }), Host::start());
    each(|setup| {
        let lab = connect!(setup, &lenient.address, max_frame(40_000));
        fails(lab.echo(&[0; 50_000]), TooLarge, NotRun);
        fails(lab.zeros(50_000), TooLarge, Unknown);
        assert_eq!(lab.add(5, 6), Ok(11));

        let lab = connect!(setup, &strict.address);
        let request = promptly(|| lab.echo(&[0; 50_000]));
        match setup.wire {
            Dialect::Native => _ = fails(request, TooLarge, NotRun),
            _ => assert_eq!(request.unwrap_err().outcome(), Unknown),
        }
        assert_eq!(lab.zeros(50_000).unwrap_err().outcome(), Failed);
        assert_eq!(lab.add(5, 6), Ok(11));
    });
}

struct Recorder(&'static str, Arc<Mutex<Vec<String>>>);

impl Interceptor for Recorder {
    fn before(&self, call: &CallInfo<'_>, metadata: &mut MetadataBuf) -> Result<(), RpcError> {
        self.1.lock().unwrap().push(format!("{} {}.{}", self.0, call.protocol, call.method));
        metadata.set_caller_context(self.0);
        if call.method == "bump" { Err(RpcError::new(Denied, Unknown)) } else { Ok(()) }
    }

    fn after(&self, _: &CallInfo<'_>, ended: Result<(), &RpcError>, _: Duration) {
        self.1.lock().unwrap().push(format!("{} {:?}", self.0, ended.map_err(RpcError::kind)));
    }
}

#[test]
fn interceptors_run_once_around_every_call_however_it_ends() {
    each(|setup| {
        let (host, log) = (Host::start(), Arc::<Mutex<Vec<String>>>::default());
        let recorder = |name| Recorder(name, log.clone());
        let lab =
            connect!(setup, &host.address, user("alice"), intercept(recorder("a")), intercept(recorder("b")));
        let seen = || std::mem::take(&mut *log.lock().unwrap()).join(", ");

        assert_eq!(lab.caller().unwrap(), "alice:b");
        assert_eq!(seen(), "a Lab.caller, b Lab.caller, b Ok(()), a Ok(())");
        fails(lab.bump(), Denied, NotRun);
        assert_eq!((&*seen(), host.counter()), ("a Lab.bump, a Err(Denied)", 0));
        lab.insist(3).unwrap();
        assert_eq!(seen(), "a Lab.insist, b Lab.insist, b Ok(()), a Ok(())");
        handle!(lab, with_timeout(SHORT)).meet(0, 0).unwrap_err();
        assert!(seen().ends_with("b Err(TimedOut), a Err(TimedOut)"));
        lab.client.abandon::<lab_methods::Meet>((0, 0), || true);
        assert!(seen().ends_with("b Err(Cancelled), a Err(Cancelled)"));
    });
}
