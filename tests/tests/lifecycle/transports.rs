//! Listeners, sockets and transports that the program brings.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};

use rpc_smol::wire::Dialect;
use rpc_smol::{Address, Outcome, Server};
use trunkline_tests::wait::until;

use crate::pipe::{self, Link};
use crate::raw::Raw;
use crate::rig::{HOUR, Setup};
use crate::services::board_methods::Double;
use crate::services::{BoardProxy, MIB, TopicsProxy, bytes};

#[test]
fn a_server_listens_on_a_socket_that_had_a_client_waiting() {
    for setup in Setup::all() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut early = Raw::open(TcpStream::connect(address).unwrap(), setup.wire, "early");
        early.send::<Double>([(1,)]);
        let rig = setup.serve_by(Server::builder(), |builder| builder.listen(listener).unwrap());
        assert_eq!(rig.address, address.to_string());
        early.expect_replies(1);
        rig.caller().assert_is_served();
    }
}

#[cfg(unix)]
#[test]
fn a_server_listens_on_an_inherited_unix_socket_and_leaves_its_file() {
    for setup in Setup::all() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("socket");
        let inherited = std::os::fd::OwnedFd::from(std::os::unix::net::UnixListener::bind(&path).unwrap());
        let rig = setup.serve_by(Server::builder(), |builder| builder.listen(inherited).unwrap());
        rig.caller().assert_is_served();
        drop(rig);
        assert!(path.exists());
    }
}

#[test]
fn a_server_that_shares_its_listener_hands_it_over_to_the_next() {
    for setup in Setup::all() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let kept = listener.try_clone().unwrap();
        let old = setup.serve_by(Server::builder(), |builder| builder.listen(listener).unwrap());
        old.caller().assert_is_served();
        let caller = connect!(setup, &old.address, connect_retries(0));
        drop(old);
        let between = start!(caller, BoardProxy::double(4));
        let _new = setup.serve_by(Server::builder(), |builder| builder.listen(kept).unwrap());
        assert_eq!(between(), Ok(8));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_inherited_descriptor_that_is_no_listener_is_refused() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::{UnixDatagram, UnixStream};

    for (descriptor, cause) in [
        (OwnedFd::from(tempfile::tempfile().unwrap()), "not a socket"),
        (UnixDatagram::unbound().unwrap().into(), "not a stream socket"),
        (UnixStream::pair().unwrap().0.into(), "does not listen"),
    ] {
        let refusal = Server::builder().listen(descriptor).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn a_server_with_no_listener_serves_a_socket_that_it_adopts() {
    for setup in Setup::all() {
        let rig = setup.serve_by(Server::builder(), |builder| builder.start().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let caller = connect!(setup, listener.local_addr().unwrap());
        let call = start!(caller, BoardProxy::double(4));
        rig.server.as_ref().unwrap().adopt(listener.accept().unwrap().0).unwrap();
        assert_eq!(call(), Ok(8));
    }
}

#[test]
fn a_transport_with_no_descriptor_carries_calls_large_messages_and_streams() {
    for setup in Setup::all() {
        let (rig, caller, _) = pipe::serve(setup, Server::builder(), HOUR);
        rig.state.open();
        (0..200).for_each(|_| caller.assert_is_served());
        assert_eq!(call!(caller, BoardProxy::hold(1, bytes(MIB))), Ok(1));
        assert!(call!(caller, BoardProxy::blob(MIB as i32)) == Ok(bytes(MIB)));
        if setup.wire == Dialect::Native {
            assert!(items!(caller, TopicsProxy::count(20_000, 10)).map(|item| item.unwrap().0).eq(0..20_000));
        }
        drop(caller);
        until("its connections are closed", || rig.server.stats().connections == 0);
    }
}

#[test]
fn a_transport_that_closes_abandons_its_calls_and_is_dialled_again() {
    for setup in Setup::all() {
        let (rig, caller, links) = pipe::serve(setup, Server::builder(), HOUR);
        let call = start!(caller, BoardProxy::take());
        rig.state.await_started(1);
        links.recv().unwrap().close();
        assert_eq!(call().unwrap_err().outcome(), Outcome::Unknown);
        until("the handler knows", || rig.state.awaited() == 0);
        caller.assert_is_served();
        assert_eq!(links.try_iter().count(), 1);
    }
}

#[test]
fn a_failure_to_dial_is_the_calls_error() {
    for setup in Setup::all() {
        let dial = |_: &Address| Err::<TcpStream, _>(io::Error::other("the tunnel is down"));
        let caller = connect!(setup, "localhost:1", dial(dial), connect_retries(0));
        let error = call!(caller, BoardProxy::double(1)).unwrap_err();
        assert_eq!(error.outcome(), Outcome::NotRun);
        assert!(error.to_string().contains("the tunnel is down"), "{error}");
    }
}

#[test]
fn a_server_with_no_authentication_adopts_no_transport_from_another_machine_unless_told_to() {
    let remote = || {
        let [_, mut end] = Link::default().ends();
        end.peer = Some(([192, 0, 2, 1], 1).into());
        end
    };
    let refusal = Server::builder().start().unwrap().adopt(remote()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
    Server::builder().allow_unauthenticated_remote().start().unwrap().adopt(remote()).unwrap();
}
