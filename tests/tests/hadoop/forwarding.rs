//! Raw calls and the fallback handler, which together make a proxy.

use std::fmt::Display;
use std::time::Duration;

use rpc_smol::method::Engine;
use rpc_smol::wire::Target;
use rpc_smol::{AsyncClient, CallIds, Error, ErrorKind, Outcome, RawCall, Server, ServerBuilder};
use rpc_std::Client;
use trunkline_tests::hadoop::protocols::*;
use trunkline_tests::hadoop::{Servant, server};

use crate::context::{Watched, WitnessProxy};
use crate::support::{CounterProtocolProxy, NOWHERE, alice, bind, counter, lose_first_reply};

pub(crate) fn forwarding_to(upstream: impl Display) -> ServerBuilder {
    let upstream =
        AsyncClient::builder().hadoop().user("proxy").connect_retries(0).connect(upstream).unwrap();
    Server::builder().readers(1).fallback(move |call: RawCall| {
        let answer = upstream.forwarding(call.context()).raw(call.target(), call.body().to_vec());
        async move { call.reply(&answer.await) }
    })
}

#[test]
fn a_raw_call_carries_bytes_to_any_method() {
    let server = bind(server());
    let (engine, protocol) = (Engine::Protobuf, "EchoProtocol");
    let target = Target::Named { engine, protocol, version: 1, method: "add", methods_hash: 0 };
    let answer = alice(server.local_addr()).raw(target, vec![4, 0x08, 5, 0x10, 6]);
    assert_eq!((answer.ended, &answer.body[..]), (Ok(()), &[2, 0x08, 11][..]));
}

#[test]
fn every_type_and_error_passes_through_a_proxy() {
    let server = bind(server());
    let proxy = bind(forwarding_to(server.local_addr()));
    crate::types::check_with_both_clients(proxy.local_addr());
    crate::versions::check_signatures(&alice(proxy.local_addr()));
}

#[test]
fn a_proxy_keeps_users_ids_and_context() {
    let watched = Watched::start();
    let proxy = bind(forwarding_to(watched.server.local_addr()));
    let [direct, proxied] = [&watched.server, &proxy].map(|server| {
        let client = alice(server.local_addr()).with_proxy_user("bob").with_caller_context("job 7");
        let client = client.with_state_id(3).with_connection_protocol("Other");
        watched.look(&client.with_ids(CallIds { client: [7; 16], call: 41, retry: 2 }), None)
    });
    assert_eq!(proxied, direct);
}

#[test]
fn a_state_id_passes_a_proxy_both_ways_and_stays_with_its_client() {
    let watched = Watched::start();
    let proxy = bind(forwarding_to(watched.server.local_addr()));
    let client = alice(proxy.local_addr()).with_state_id(0);
    watched.look(&client, Some(7));
    assert_eq!(watched.look(&client, None).state_id, Some(7));
    assert_eq!(watched.look(&alice(proxy.local_addr()), None).state_id, None);
    assert_eq!(watched.look(&alice(proxy.local_addr()).with_state_id(0), None).state_id, Some(0));
}

#[test]
fn a_proxy_keeps_an_exceptions_class_and_stack_trace_and_retries_nothing() {
    let watched = Watched::start();
    let proxy = bind(forwarding_to(watched.server.local_addr()));
    for class in [
        "java.io.IOException",
        "com.example.Odd$Exception",
        "org.apache.hadoop.ipc.StandbyException",
        "org.apache.hadoop.ipc.ObserverRetryOnActiveException",
        "org.apache.hadoop.ipc.RetriableException",
    ] {
        let client = Client::builder().hadoop().max_retries(0).connect(proxy.local_addr()).unwrap();
        let exception = match WitnessProxy::new(client).throw(class).unwrap_err() {
            Error::Application(exception) => exception,
            Error::Rpc(error) => error.detail().clone(),
        };
        let parts = (exception.class(), exception.message(), exception.stack_trace());
        assert_eq!(parts, (class, "boom", "\tat Some.where(Some.java:1)"));
        assert_eq!(watched.seen.try_iter().count(), 1);
    }
}

#[test]
fn a_call_retried_through_a_second_proxy_runs_once() {
    let server = counter();
    let [first, second] = [(); 2].map(|()| bind(forwarding_to(server.local_addr())));
    let address = lose_first_reply(first.local_addr(), second.local_addr());
    let client = Client::builder().hadoop().shared_retry_cache(Duration::from_secs(600));
    let counter = CounterProtocolProxy::new(client.connect(address).unwrap());
    assert_eq!([counter.increment(), counter.increment()], [Ok(1), Ok(2)]);
}

#[test]
fn a_call_that_a_proxy_lost_sight_of_is_of_unknown_outcome() {
    let server = counter();
    let proxy = bind(forwarding_to(lose_first_reply(server.local_addr(), server.local_addr())));
    let counter = CounterProtocolProxy::new(alice(proxy.local_addr()));
    assert_eq!(counter.increment().unwrap_err().outcome(), Outcome::Unknown);
    assert_eq!(counter.increment(), Ok(2));
}

#[test]
fn a_client_leaves_a_proxy_whose_upstream_is_down() {
    let server = counter();
    let [stranded, working] = [forwarding_to(NOWHERE), forwarding_to(server.local_addr())].map(bind);
    let client = alice(format!("{},{}", stranded.local_addr(), working.local_addr()));
    assert_eq!(CounterProtocolProxy::new(client).increment(), Ok(1));
}

#[test]
fn a_proxy_passes_over_an_upstream_on_standby() {
    let standby = bind(Server::builder().fallback(|call: RawCall| async move {
        call.reply(&Err(rpc_smol::RpcError::new(ErrorKind::Standby, Outcome::NotRun)).into())
    }));
    let active = counter();
    let proxy = bind(forwarding_to(format!("{},{}", standby.local_addr(), active.local_addr())));
    assert_eq!(CounterProtocolProxy::new(alice(proxy.local_addr())).increment(), Ok(1));
}

#[test]
fn a_proxy_with_one_thread_holds_many_calls_at_once() {
    let (sender, held) = smol::channel::unbounded();
    let upstream =
        bind(Server::builder().fallback(move |call| std::future::ready(_ = sender.try_send(call))));
    let proxy = bind(forwarding_to(upstream.local_addr()));
    let echo = EchoProtocolProxy::new(alice(proxy.local_addr()).pipelined());
    let calls: Vec<_> = (0..1000).map(|index| echo.echo(index.to_string().as_str().into())).collect();
    trunkline_tests::wait::until("all are upstream", || !calls[0].is_ready() && held.len() == calls.len());
    while let Ok::<RawCall, _>(call) = held.try_recv() {
        let answer = rpc_smol::Answer { body: call.body().to_vec().into(), ..Ok(()).into() };
        call.reply(&answer);
    }
    for (index, call) in calls.into_iter().enumerate() {
        assert_eq!(call.wait().unwrap().message, index.to_string());
    }
}

#[test]
fn a_fallback_gets_only_what_no_service_takes_and_dropping_its_call_fails_it() {
    let server = Server::builder().service(ClientProtocolService(Servant));
    let server = bind(server.fallback(|call: RawCall| async { drop(call) }));
    let client = alice(server.local_addr());
    assert_eq!(EchoProtocolProxy::new(&client).whoami(()).unwrap_err().kind(), ErrorKind::Panicked);
    assert_eq!(ClientProtocolProxy::new(&client).add(5, 6), Ok(11));
}
