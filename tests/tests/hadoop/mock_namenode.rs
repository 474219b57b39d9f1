//! Servers that act as NameNodes do in each HA state, and note the calls that they get.

use std::sync::{Arc, Mutex, MutexGuard};

use rpc_smol::wire::Target;
use rpc_smol::{Answer, ErrorKind, Outcome, RawCall, RemoteError, RpcError, Server};

use crate::support::bind;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Active,
    Standby,
    Observer,
    /// An observer that answers every read with an exception of this class.
    Throwing(&'static str),
    /// An observer that never catches up.
    Lagging,
    /// It answers nothing.
    Frozen,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) roles: Vec<Role>,
    /// The active NameNode's state id. `None` is a cluster that sends none.
    pub(crate) state_id: Option<i64>,
    /// Each call as `PLACE method`, with `@STATE_ID` if it had one.
    log: Vec<String>,
    pub(crate) held: Vec<RawCall>,
}

pub(crate) struct MockCluster {
    pub(crate) servers: Vec<Server>,
    state: Arc<Mutex<State>>,
}

impl MockCluster {
    pub(crate) fn start(roles: &[Role]) -> Self {
        let state =
            Arc::new(Mutex::new(State { roles: roles.into(), state_id: Some(7), ..State::default() }));
        let servers = (0..roles.len()).map(|place| {
            let state = state.clone();
            bind(Server::builder().fallback(move |call| {
                state.lock().unwrap().handle(place, call);
                async {}
            }))
        });
        Self { servers: servers.collect(), state }
    }

    pub(crate) fn addresses(&self) -> String {
        self.servers.iter().map(|server| server.local_addr().to_string()).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The calls since the last time, with commas between.
    pub(crate) fn calls(&self) -> String {
        std::mem::take(&mut self.state().log).join(", ")
    }
}

impl Drop for MockCluster {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.held.clear();
        }
    }
}

impl State {
    fn handle(&mut self, place: usize, call: RawCall) {
        let Target::Named { method, .. } = call.target() else { panic!("{call:?}") };
        let given = call.context().metadata().state_id();
        let suffix =
            given.filter(|_| method != "getHAServiceState").map_or(String::new(), |id| format!("@{id}"));
        self.log.push(format!("{place} {method}{suffix}"));
        let is_observer_read = method == "getFileInfo" && given.is_some();
        let body = match (self.roles[place], method) {
            (Role::Frozen, _) => return self.held.push(call),
            (Role::Active, "getHAServiceState") => vec![2, 0x08, 1],
            (Role::Standby, "getHAServiceState") => vec![2, 0x08, 2],
            (_, "getHAServiceState") => vec![2, 0x08, 3],
            (Role::Active, "mkdirs" | "delete") => {
                self.state_id = self.state_id.map(|id| id + 1);
                vec![2, 0x08, 1]
            }
            (Role::Active, _) => vec![0],
            (Role::Observer, "getQuotaUsage") => vec![0],
            (Role::Observer, _) if is_observer_read => vec![0],
            (Role::Lagging, _) if is_observer_read => return self.held.push(call),
            (Role::Throwing(class), _) if is_observer_read => {
                let error = match class.rsplit('.').next() {
                    Some("RetriableException") => RpcError::new(ErrorKind::Retriable, Outcome::NotRun),
                    Some("ObserverRetryOnActiveException") => {
                        RpcError::new(ErrorKind::Standby, Outcome::NotRun)
                    }
                    _ => RpcError::new(ErrorKind::Application, Outcome::Failed),
                };
                return call.reply(&Err(error.with_detail(RemoteError::with_class(class, "no"))).into());
            }
            _ => return call.reply(&Err(RpcError::new(ErrorKind::Standby, Outcome::NotRun)).into()),
        };
        let state_id = self.state_id.filter(|_| self.roles[place] == Role::Active).or(given);
        call.reply(&Answer { body: body.into(), state_id, ..Ok(()).into() });
    }
}
