//! Each kind of call, in each direction.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rpc_smol::{AsyncClient, CallInfo, Interceptor, RpcError};
use rpc_std::wire::MetadataBuf;
use rpc_std::{Client, Error, ErrorKind, Outcome};
use trunkline_tests::wait::until;

use crate::changed;
use crate::releases::{Log, bind, new, old};

#[test]
fn an_old_client_calls_a_new_server_with_reflection_on_or_off() {
    for reflection in [true, false] {
        let log = Log::default();
        let server = bind(log.new_server().reflection(reflection));
        let scheduler = old::SchedulerProxy::new(Client::connect(server.local_addr()).unwrap());
        assert_eq!(scheduler.submit(old::job("a", 4)), Ok(1));
        assert_eq!(
            scheduler.submit(old::job("b", 99)),
            Err(Error::Application(old::Refusal::TooLarge { most: 64 }))
        );
        assert_eq!(scheduler.submit(old::job("c", 0)), Err(Error::Application(old::Refusal::Empty)));
        changed(scheduler.submit(old::job("d", 13)), Outcome::Failed, "`error.Reserved` is a variant");
        assert_eq!(scheduler.submit(old::job(&"e".repeat(1 << 20), 2)), Ok(2));
        assert_eq!(log.lines()[0], "new a 4 false");
    }
}

#[test]
fn a_new_client_calls_an_old_server_and_drops_no_argument() {
    let log = Log::default();
    let server = bind(log.old_server());
    let scheduler = new::SchedulerProxy::new(Client::connect(server.local_addr()).unwrap());
    changed(
        scheduler.submit(new::job("a", 4), true),
        Outcome::NotRun,
        "Scheduler.submit: the method's types have changed",
    );
    changed(scheduler.submit(new::job("a", 4), true), Outcome::NotRun, "`dry_run` is unknown to the server");
    changed(scheduler.submit(new::job("a", 256), false), Outcome::NotRun, "`job.threads` does not fit");
    changed(
        scheduler.retyped("7".into()),
        Outcome::NotRun,
        "`id` is `String` in the client, and `u32` in the server",
    );
    assert_eq!(scheduler.submit(new::job("b", 4), false), Ok(1));
    assert_eq!(log.lines(), ["old b 4"]);
}

#[test]
fn calls_in_flight_together_are_each_translated_and_run_once() {
    let log = Log::default();
    let server = bind(log.new_server());
    let scheduler = old::SchedulerProxy::new(Client::connect(server.local_addr()).unwrap().pipelined());
    let pending: Vec<_> = (0..500).map(|_| scheduler.submit(old::job("a", 1))).collect();
    let mut counts: Vec<_> = pending.into_iter().map(|call| call.wait().unwrap()).collect();
    counts.sort();
    assert!(counts.into_iter().eq(1..=500));
}

#[test]
fn the_async_client_translates_too() {
    let server = bind(Log::default().new_server());
    let scheduler = old::SchedulerProxy::new(AsyncClient::connect(server.local_addr()).unwrap());
    assert_eq!(smol::block_on(scheduler.submit(old::job("a", 4))), Ok(1));
}

/// Each stream is many windows long, and its items shrink in one direction and grow in the other.
#[test]
fn a_streams_items_and_its_error_are_translated() {
    const COUNT: u32 = 100_000;
    let (new_server, old_server) = (bind(Log::default().new_server()), bind(Log::default().old_server()));
    let items = old::SchedulerProxy::new(Client::connect(new_server.local_addr()).unwrap()).watch(COUNT, 200);
    let wanted = (0..COUNT).map(|index| Ok(old::job("job", (index % 200) as u8)));
    assert!(items.eq(wanted.chain([Err(Error::Application(old::Refusal::Empty))])));

    let items = new::SchedulerProxy::new(Client::connect(old_server.local_addr()).unwrap()).watch(200, COUNT);
    let wanted = (0..COUNT).map(|index| Ok(new::job("job", index % 200)));
    assert!(items.eq(wanted.chain([Err(Error::Application(new::Refusal::Empty))])));
}

#[test]
fn an_item_that_does_not_fit_ends_its_stream_after_those_before_it() {
    let server = bind(Log::default().new_server());
    let mut items =
        old::SchedulerProxy::new(Client::connect(server.local_addr()).unwrap()).watch(u32::MAX, 1000);
    assert!(items.by_ref().take(256).all(|item| item.is_ok()));
    changed(items.next().unwrap(), Outcome::Failed, "`result.threads` does not fit the client's u8");
    assert!(items.next().is_none());
}

#[test]
fn a_one_way_call_is_translated_or_refused_and_never_lost() {
    let log = Log::default();
    let (new_server, old_server) = (bind(log.new_server().reflection(false)), bind(log.old_server()));
    old::SchedulerProxy::new(Client::connect(new_server.local_addr()).unwrap()).report(5).unwrap();
    until("the call has run", || log.lines() == ["new load 5 None"]);

    let scheduler = new::SchedulerProxy::new(Client::connect(old_server.local_addr()).unwrap());
    changed(scheduler.report(Some(1), 6).map_err(Error::<()>::Rpc), Outcome::NotRun, "`zone` is unknown");
    assert_eq!(scheduler.added().unwrap_err().kind(), ErrorKind::UnknownMethod);
    scheduler.report(None, 7).unwrap();
    until("the call has run", || log.lines() == ["new load 5 None", "old load 7"]);
}

#[test]
fn a_caller_learns_the_types_only_of_a_method_that_it_may_call() {
    let log = Log::default();
    let server = bind(log.new_server().reflection(false).authorize(|call| call.method == "submit"));
    let scheduler = old::SchedulerProxy::new(Client::connect(server.local_addr()).unwrap());
    assert_eq!(scheduler.submit(old::job("a", 4)), Ok(1));
    let Err(Error::Rpc(error)) = scheduler.retyped(7) else { panic!("the call was let through") };
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Denied, Outcome::NotRun), "{error}");
}

#[test]
fn a_denied_call_does_not_spoil_the_permitted_ones_on_its_connection() {
    struct NeedsTicket;

    impl Interceptor for NeedsTicket {
        fn before(&self, call: &CallInfo<'_>, metadata: &mut MetadataBuf) -> Result<(), RpcError> {
            match (call.protocol, metadata.view().get("ticket")) {
                ("Scheduler", None) => Err(RpcError::new(ErrorKind::Denied, Outcome::NotRun)),
                _ => Ok(()),
            }
        }
    }

    for reflection in [false, true] {
        let log = Log::default();
        let server = bind(log.new_server().reflection(reflection).intercept(NeedsTicket));
        let client = Client::connect(server.local_addr()).unwrap();
        let stranger = old::SchedulerProxy::new(&client);
        let holder = old::SchedulerProxy::new(client.with_metadata("ticket", b"1"));
        let denied = stranger.report(4);
        holder.report(5).unwrap();
        until("the permitted call has run", || log.lines() == ["new load 5 None"]);
        assert_eq!(denied.unwrap_err().kind(), ErrorKind::Denied);

        // Version 1 of reflection would not show the alias that this call needs.
        assert!(stranger.submit(old::job("a", 4)).is_err());
        assert_eq!(holder.submit(old::job("b", 4)), Ok(2));
    }
}

#[test]
fn calls_are_translated_through_a_proxy_that_has_services_of_its_own() {
    let log = Log::default();
    let server = bind(log.new_server());
    let upstream = AsyncClient::connect(server.local_addr()).unwrap();
    let proxy =
        rpc_smol::Server::builder().service(rpc_smol::builtin::HealthService(())).fallback(move |call| {
            let answer = upstream.raw(call.target(), call.body().to_vec());
            async move { call.reply(&answer.await) }
        });
    let proxy = bind(proxy);
    let scheduler = old::SchedulerProxy::new(Client::connect(proxy.local_addr()).unwrap());
    assert_eq!(scheduler.submit(old::job("a", 4)), Ok(1));
}

#[test]
fn interceptors_see_a_question_about_changed_types_as_a_refused_call_and_no_other() {
    #[derive(Clone, Default)]
    struct Audit(Arc<Mutex<Vec<String>>>);

    impl Interceptor for Audit {
        fn after(&self, call: &CallInfo<'_>, ended: Result<(), &RpcError>, _: Duration) {
            self.0.lock().unwrap().push(format!("{} {:?}", call.method, ended.map_err(RpcError::kind)));
        }
    }

    let audit = Audit::default();
    let server = bind(Log::default().new_server().intercept(audit.clone()));
    let client = Client::connect(server.local_addr()).unwrap();
    old::SchedulerProxy::new(&client).submit(old::job("a", 4)).unwrap();
    new::SchedulerProxy::new(&client).added().unwrap();
    until("the one-way call has run", || audit.0.lock().unwrap().len() == 3);
    assert_eq!(*audit.0.lock().unwrap(), ["submit Err(ChangedTypes)", "submit Ok(())", "added Ok(())"]);
}
