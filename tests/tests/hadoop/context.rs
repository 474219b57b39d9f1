//! What a client says of a call, and a handler reads.

use std::sync::mpsc::{self, Receiver, Sender};

use rpc_smol::{
    Answer, CallIds, Context, ErrorKind, Outcome, RawCall, RemoteError, RpcError, Server, service,
};
use rpc_std::Client;

use crate::support::{alice, bind};

#[service(wires(native, writable))]
pub(crate) trait Witness {
    /// Answers with this state id.
    fn look(&self, context: &Context, state_id: Option<String>) -> Result<(), RemoteError>;
    /// Fails in this way.
    fn throw(&self, context: &Context, class: &str) -> Result<(), RemoteError>;
}

#[derive(Debug, PartialEq)]
pub(crate) struct Seen {
    pub(crate) user: Option<String>,
    pub(crate) real_user: Option<String>,
    pub(crate) caller_context: Option<String>,
    pub(crate) state_id: Option<i64>,
    pub(crate) protocol: Option<String>,
    pub(crate) ids: CallIds,
}

struct Reporter(Sender<Seen>);

impl Witness for Reporter {
    fn look(&self, context: &Context, state_id: Option<String>) -> Result<(), RemoteError> {
        assert_eq!(context.user().proven_name(), None);
        state_id.into_iter().for_each(|id| context.set_state_id(id.parse().unwrap()));
        let (client, call, retry) = (context.client_id().unwrap(), context.call_id(), context.retry_count());
        let seen = Seen {
            user: context.user().claimed_name().map(Into::into),
            real_user: context.user().real_user().map(Into::into),
            caller_context: context.metadata().caller_context().map(Into::into),
            state_id: context.metadata().state_id(),
            protocol: context.connection_protocol().map(Into::into),
            ids: CallIds { client, call, retry },
        };
        self.0.send(seen).map_err(RemoteError::new)
    }

    fn throw(&self, context: &Context, class: &str) -> Result<(), RemoteError> {
        self.look(context, None)
            .and(Err(RemoteError::with_class(class, "boom\n\tat Some.where(Some.java:1)")))
    }
}

/// A server that reports the context of each call.
pub(crate) struct Watched {
    pub(crate) server: Server,
    pub(crate) seen: Receiver<Seen>,
}

impl Watched {
    pub(crate) fn start() -> Self {
        let (sender, seen) = mpsc::channel();
        Self { server: bind(Server::builder().service(WitnessService(Reporter(sender)))), seen }
    }

    pub(crate) fn look(&self, client: &Client, reply_state_id: Option<i64>) -> Seen {
        WitnessProxy::new(client).look(reply_state_id.map(|id| id.to_string())).unwrap();
        self.seen.try_recv().unwrap()
    }

    fn on_both_wires(&self) -> [Client; 2] {
        let address = self.server.local_addr();
        [alice(address), Client::builder().user("alice").connect(address).unwrap()]
    }
}

#[test]
fn a_handler_reads_the_user_and_the_proxy_user() {
    let watched = Watched::start();
    for client in watched.on_both_wires() {
        for (client, user, real_user) in [
            (client.clone(), "alice", None),
            (client.with_user("zoë"), "zoë", None),
            (client.with_proxy_user("bob"), "bob", Some("alice")),
            (client.with_proxy_user("bob").with_proxy_user("carol"), "carol", Some("alice")),
        ] {
            let seen = watched.look(&client, None);
            assert_eq!((seen.user.as_deref(), seen.real_user.as_deref()), (Some(user), real_user));
        }
    }
}

#[test]
fn a_client_with_no_name_is_anonymous_on_hadoops_wire() {
    let watched = Watched::start();
    let nameless = alice(watched.server.local_addr()).with_user("");
    assert_eq!(watched.look(&nameless, None).user.as_deref(), Some("anonymous"));
    assert_eq!(watched.look(&nameless.with_proxy_user("bob"), None).real_user.as_deref(), Some("anonymous"));
}

#[test]
fn a_caller_context_goes_only_with_the_calls_of_its_handle() {
    let watched = Watched::start();
    for client in watched.on_both_wires() {
        let labelled = client.with_caller_context("old").with_caller_context("job 7");
        assert_eq!(watched.look(&labelled, None).caller_context.as_deref(), Some("job 7"));
        assert_eq!(watched.look(&client, None).caller_context, None);
    }
}

#[test]
fn calls_share_a_client_id_and_differ_in_call_id_unless_the_caller_gives_ids() {
    let watched = Watched::start();
    for client in watched.on_both_wires() {
        let [first, second] = [(); 2].map(|()| watched.look(&client, None).ids);
        assert_eq!((first.client, first.retry, second.retry), (second.client, 0, 0));
        assert_ne!(first.call, second.call);
        for call in [0, i32::MAX as u64] {
            let ids = CallIds { client: [7; 16], call, retry: 3 };
            assert_eq!(watched.look(&client.with_ids(ids), None).ids, ids);
        }
    }
}

#[test]
fn a_retry_keeps_its_ids_and_counts_up() {
    let watched = Watched::start();
    let client = Client::builder().hadoop().max_retries(2).connect(watched.server.local_addr()).unwrap();
    WitnessProxy::new(client).throw("org.apache.hadoop.ipc.RetriableException").unwrap_err();
    let seen: Vec<_> = watched.seen.try_iter().map(|seen| seen.ids).collect();
    assert_eq!(seen, [0, 1, 2].map(|retry| CallIds { retry, ..seen[0] }));
}

#[test]
fn a_state_id_is_sent_only_by_a_handle_that_was_given_one() {
    let watched = Watched::start();
    for client in watched.on_both_wires() {
        assert_eq!([Some(7), None].map(|reply| watched.look(&client, reply).state_id), [None, None]);
        assert_eq!(watched.look(&client.with_state_id(0), None).state_id, Some(7));
        assert_eq!(watched.look(&client, None).state_id, None);
    }
}

#[test]
fn a_refusal_teaches_no_state_id() {
    let standby = bind(Server::builder().fallback(|call: RawCall| async move {
        let refusal = Err(RpcError::new(ErrorKind::Standby, Outcome::NotRun));
        call.reply(&Answer { state_id: Some(7), ..refusal.into() })
    }));
    let active = Watched::start();
    let client = alice(format!("{},{}", standby.local_addr(), active.server.local_addr())).with_state_id(1);
    assert_eq!(active.look(&client, None).state_id, Some(1));
}

#[test]
fn the_highest_state_id_is_carried_forward() {
    let watched = Watched::start();
    for client in watched.on_both_wires().map(|client| client.with_state_id(0)) {
        let sent = [Some(7), Some(5), None, Some(9)].map(|reply| watched.look(&client, reply).state_id);
        assert_eq!(sent, [Some(0), Some(7), Some(7), Some(7)]);
        assert_eq!(watched.look(&client.with_user("bob"), None).state_id, Some(9));
        assert_eq!(watched.look(&client.with_state_id(8), None).state_id, Some(9));
        assert_eq!(watched.look(&client.with_state_id(20), None).state_id, Some(20));
    }
}

#[test]
fn one_clusters_state_id_is_not_sent_to_another() {
    let (one, other) = (Watched::start(), Watched::start());
    let client = alice(one.server.local_addr()).with_state_id(0);
    one.look(&client, Some(7));
    assert_eq!(other.look(&client.with_servers(other.server.local_addr()).unwrap(), None).state_id, Some(0));
}
