//! A client that owns its server, and reaches it through memory.

use std::sync::Arc;

use rpc_smol::wire::Dialect;
use rpc_smol::{AsyncClient, ErrorKind, Limits, Outcome, Server, ServerBuilder};
use rpc_std::Client;
use trunkline_tests::wait::until;

use crate::rig::{Caller, HOUR, Kind, Setup};
use crate::services::{BoardProxy, BoardService, Handler, MIB, State, TopicsProxy, bytes};

fn serve(setup: Setup, builder: ServerBuilder) -> (Caller, Arc<State>) {
    let (builder, state) = setup.add_services(builder.grace(HOUR));
    let caller = match setup.client {
        Kind::Blocking => builder.into_client_with(Client::builder().wire(setup.wire)).map(Caller::Blocking),
        Kind::Async => builder.into_client_with(AsyncClient::builder().wire(setup.wire)).map(Caller::Async),
    };
    (caller.unwrap(), state)
}

#[test]
fn it_carries_calls_large_messages_and_streams() {
    for setup in Setup::all() {
        let (caller, state) = serve(setup, Server::builder());
        state.open();
        let calls: Vec<_> = (0..300).map(|number| start!(caller, BoardProxy::double(number))).collect();
        assert!(calls.into_iter().map(|call| call().unwrap()).eq((0..600).step_by(2)));
        assert_eq!(call!(caller, BoardProxy::hold(1, bytes(MIB))), Ok(1));
        assert!(call!(caller, BoardProxy::blob(MIB as i32)) == Ok(bytes(MIB)));
        if setup.wire == Dialect::Native {
            assert!(items!(caller, TopicsProxy::count(20_000, 10)).map(|item| item.unwrap().0).eq(0..20_000));
        }
    }
}

#[test]
fn limits_and_panics_end_calls_as_over_a_socket_and_a_closed_connection_is_opened_again() {
    for setup in Setup::all() {
        let (caller, _) =
            serve(setup, Server::builder().limits(Limits { max_frame: 1_000, ..Limits::default() }));
        assert_eq!(call!(caller, BoardProxy::crash()).unwrap_err().kind(), ErrorKind::Panicked);
        assert_eq!(call!(caller, BoardProxy::blob(2_000)).unwrap_err().outcome(), Outcome::Failed);
        // A native client refuses this itself. On Hadoop's wire the server closes the connection.
        call!(caller, BoardProxy::hold(1, bytes(2_000))).unwrap_err();
        caller.assert_is_served();
    }
}

#[test]
fn dropping_the_client_waits_for_no_handler_and_ends_the_server_after_its_one_way_calls() {
    for setup in Setup::native() {
        let (caller, state) = serve(setup, Server::builder());
        call!(caller, TopicsProxy::note(1, Vec::new())).unwrap();
        caller.delivered().unwrap();
        drop(caller);
        state.open();
        until("the services are dropped", || Arc::strong_count(&state) == 1);
        assert_eq!(state.notes_ended.load(std::sync::atomic::Ordering::SeqCst), 1);
    }
}

#[test]
fn the_server_checks_the_clients_credentials() {
    let builder = || {
        Server::builder()
            .service(BoardService(Handler(State::new().into())))
            .authenticate(|token| String::from_utf8(token.into()).map_err(|error| error.to_string()))
            .authorize(|call| call.user.proven_name() == Some("alice"))
    };
    let call_as = |token| {
        let client = builder().into_client_with(Client::builder().bearer_token(token)).unwrap();
        BoardProxy::new(client).double(1).map_err(|error| error.kind())
    };
    assert_eq!(["alice", "bob"].map(call_as), [Ok(2), Err(ErrorKind::Denied)]);
    let anonymous = BoardProxy::new(builder().into_async_client().unwrap());
    assert_eq!(smol::block_on(anonymous.double(1)).unwrap_err().kind(), ErrorKind::Unauthenticated);
}
