//! Interceptors, and the events of connections.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rpc_smol::wire::MetadataBuf;
use rpc_smol::{CallInfo, ErrorKind, Interceptor, Outcome, RpcError, Server};

use crate::lab::lab_methods::{Beat, Later};
use crate::lab::{LabProxy, Rig};

#[track_caller]
fn next<const N: usize>(events: &Receiver<String>) -> [String; N] {
    [(); N].map(|()| events.recv_timeout(Duration::from_secs(20)).unwrap())
}

/// Says what it sees. The inner one refuses the user `refused`, and panics for the user `fatal`.
struct Witness(&'static str, Sender<String>);

impl Interceptor for Witness {
    fn before(&self, call: &CallInfo<'_>, _: &mut MetadataBuf) -> Result<(), RpcError> {
        self.1.send(format!("{} before {}", self.0, call.method)).unwrap();
        match (self.0, call.user.claimed_name()) {
            ("inner", Some("refused")) => Err(RpcError::new(ErrorKind::Denied, Outcome::NotRun)),
            ("inner", Some("fatal")) => panic!("an interceptor's panic, on purpose"),
            _ => Ok(()),
        }
    }

    fn after(&self, _: &CallInfo<'_>, ended: Result<(), &RpcError>, _: Duration) {
        self.1.send(format!("{} after {:?}", self.0, ended.map_err(RpcError::kind))).unwrap();
    }
}

#[test]
fn interceptors_nest_around_every_call_however_it_ends() {
    let (sender, events) = channel();
    let witness = |name| Witness(name, sender.clone());
    let expect = |method: &str, ended: &str| {
        let steps = [
            ("outer before", method),
            ("inner before", method),
            ("inner after", ended),
            ("outer after", ended),
        ];
        assert_eq!(next(&events), steps.map(|(step, what)| format!("{step} {what}")));
    };
    for rig in Rig::each(|| Server::builder().intercept(witness("outer")).intercept(witness("inner"))) {
        let lab = |user| LabProxy::new(rig.client().with_user(user));
        lab("alice").beat(1).unwrap();
        expect("beat", "Ok(())");
        lab("alice").blob(-1).unwrap_err();
        expect("blob", "Err(Application)");
        lab("alice").crash().unwrap_err();
        expect("crash", "Err(Panicked)");
        assert_eq!(lab("refused").beat(2).unwrap_err().kind(), ErrorKind::Denied);
        expect("beat", "Err(Denied)");
        assert_eq!(lab("fatal").beat(3).unwrap_err().kind(), ErrorKind::Panicked);
        expect("beat", "Err(Panicked)");
        assert_eq!(rig.state.started(), [1, -1]);

        let mut raw = rig.raw("patient");
        raw.send::<Later>([(1,)]);
        rig.state.await_started(3);
        assert_eq!(events.try_iter().count(), 2);
        rig.state.open();
        assert_eq!(next(&events), ["inner after Ok(())", "outer after Ok(())"]);
    }
}

#[test]
fn a_master_learns_once_that_a_worker_has_come_and_why_it_has_left() {
    let (sender, events) = channel();
    let builder = || {
        let (came, left) = (sender.clone(), sender.clone());
        Server::builder()
            .on_connect(move |who| came.send(format!("{} came", who.user.claimed_name().unwrap())).unwrap())
            .on_disconnect(move |who, cause| {
                left.send(format!("{} left: {:?}", who.user.claimed_name().unwrap(), cause.kind())).unwrap()
            })
    };
    for rig in Rig::each(builder) {
        drop(rig.socket());
        let mut waiting = rig.raw("alice");
        waiting.send::<Later>([(1,)]);
        rig.state.await_started(1);
        drop(waiting);
        assert_eq!(next(&events), ["alice came", "alice left: ConnectionLost"]);
        let mut tidy = rig.raw("dave");
        tidy.send::<Beat>([(1,)]);
        tidy.expect_replies(1);
        tidy.socket.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(next(&events), ["dave came", "dave left: Closed"]);
        let mut torn = rig.raw("erin");
        torn.stall(100, 10);
        torn.socket.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(next(&events), ["erin came", "erin left: ConnectionLost"]);
        rig.raw("bob").stall(u32::MAX, 0);
        assert_eq!(next(&events), ["bob came", "bob left: TooLarge"]);
        let _staying = rig.raw("carol");
        assert_eq!(next(&events), ["carol came"]);
        rig.state.open();
        assert!(rig.server.shutdown());
        assert_eq!(events.try_iter().collect::<Vec<_>>(), ["carol left: Closing"]);
    }
}

#[test]
fn a_hook_that_panics_takes_no_other_connection_with_it() {
    let builder = || {
        Server::builder()
            .readers(1)
            .on_connect(|who| assert_ne!(who.user.claimed_name(), Some("fatal"), "on purpose"))
            .on_disconnect(|_, _| panic!("a hook's panic, on purpose"))
    };
    for rig in Rig::each(builder) {
        assert!(crate::raw::last_words(&rig.raw("fatal").socket).contains("a hook panicked"));
        rig.assert_serves();
        rig.await_empty();
        assert!(rig.server.shutdown());
    }
}
