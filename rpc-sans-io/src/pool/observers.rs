//! Observer reads: sends a read to an observer NameNode, and to the active one if that fails.
//!
//! Such a read takes a detour of up to three kinds of step: `msync` on the active NameNode, asking servers for their
//! HA state, and the read itself on an observer. Each step is an ordinary call that borrows the read's ticket, with an
//! id of its own, so that a late reply to one step cannot be taken for the answer to the next.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use rpc_proto::hadoop_protocols::Access;
use rpc_proto::method::{Engine, MethodKind, Repeat};
use rpc_proto::wire::fields::{Cursor, Fields};
use rpc_proto::wire::{Dialect, Target};
use rpc_proto::{ErrorKind, RpcError};

use super::call::State;
use super::retry::Attempts;
use super::{Answer, Options, Pool, Request, Ticket};
use crate::Instant;
use crate::transport::Address;

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const RETRY_ON_ACTIVE: &str = "org.apache.hadoop.ipc.ObserverRetryOnActiveException";
/// The number of `OBSERVER` in Hadoop's `HAServiceStateProto`.
const OBSERVER: u64 = 3;
/// How long a server may take to tell its state, and an observer to catch up and answer. No step on a single server
/// gets more than half of the time that the read has left.
const PROBE_LIMIT: Duration = Duration::from_secs(2);
const READ_LIMIT: Duration = Duration::from_secs(10);
/// How long reads go to the active NameNode after a search for an observer has begun.
const SEARCH_INTERVAL: Duration = Duration::from_secs(30);

/// What the pool knows about the observers in one list of servers.
#[derive(Default)]
pub(super) struct Observers {
    /// The place in the list of the observer that takes the reads.
    current: Option<usize>,
    /// When the last `msync` that succeeded was started.
    synced_at: Option<Instant>,
    searched_at: Option<Instant>,
}

/// A read that is set aside while its ticket runs a step.
pub(super) struct Detour {
    read: Request,
    deadline: Instant,
    began: Instant,
    step: Step,
}

#[derive(Clone, Copy)]
enum Step {
    Sync,
    /// Asks the server at this place in the list for its state.
    Probe(usize),
    Read(usize),
    /// The detour is over, and the read goes on as any other call. With no state id, an observer refuses a
    /// coordinated read.
    Active,
}

impl Detour {
    /// Whether the present step is for one server, and so is not retried.
    pub(super) fn is_single_attempt(&self) -> bool {
        !matches!(self.step, Step::Sync)
    }

    fn key(&self) -> &Arc<Address> {
        &self.read.options.servers.list[0]
    }

    /// The step that asks the first server at or after `place`, other than the active one.
    fn probe_from(&self, place: usize) -> Step {
        let servers = &self.read.options.servers;
        let mut others = (place..servers.list.len()).filter(|&other| other != servers.active.load(Relaxed));
        others.next().map_or(Step::Active, Step::Probe)
    }
}

impl<X> Pool<X> {
    /// Starts a new call's detour, if it is a read that an observer would answer. The call is left resting.
    pub(super) fn begin_detour(&mut self, ticket: Ticket) {
        let Some(call) = self.calls.get_mut(ticket.0) else { return };
        let (request, options) = (&call.request, &call.request.options);
        // A forwarded call has its caller's ids and state id.
        if self.settings.wire != Dialect::Hadoop
            || options.servers.list.len() < 2
            || options.ids.is_some()
            || request.repeat() == Repeat::AtMostOnce
            || !is_for_observer(request) && !needs_active(request)
        {
            return;
        }
        let known = self.observers.entry(options.servers.list[0].clone()).or_default();
        let is_due = |last: Option<Instant>, interval| last.is_none_or(|last| last + interval <= self.now);
        let step = match known.current {
            _ if needs_active(request) => Step::Sync,
            Some(place) if !is_due(known.synced_at, self.settings.msync_interval) => Step::Read(place),
            Some(_) => Step::Sync,
            None if is_due(known.searched_at, SEARCH_INTERVAL) => {
                known.searched_at = Some(self.now);
                Step::Sync
            }
            None => return,
        };
        let detour = Detour { read: request.clone(), deadline: call.deadline, began: self.now, step };
        self.take_step(ticket, Box::new(detour), step);
    }

    /// Takes the answer to a step, and either ends the read with it or starts the next step.
    pub(super) fn end_step(&mut self, ticket: Ticket, detour: Box<Detour>, answer: Answer) {
        let known = self.observers.entry(detour.key().clone()).or_default();
        let error = answer.ended.as_ref().err();
        let next = match detour.step {
            Step::Read(_) if error.is_none_or(is_result) => {
                // Another observer must not answer from an older state than this one has shown.
                if let Some(highest) = self.state_ids.get_mut(detour.key()) {
                    *highest = answer.state_id.unwrap_or(i64::MIN).max(*highest);
                }
                return self.end(ticket, answer);
            }
            _ if error.is_some() && detour.deadline <= self.now => return self.end(ticket, answer),
            Step::Read(_) if error.is_some_and(|error| error.detail().class() == RETRY_ON_ACTIVE) => {
                Step::Active
            }
            Step::Read(place) => {
                known.current.take_if(|current| *current == place);
                known.searched_at = Some(self.now);
                detour.probe_from(place + 1)
            }
            // Without state ids from the active NameNode, no observer could be made to catch up.
            Step::Sync if error.is_none() && answer.state_id.is_some() && is_for_observer(&detour.read) => {
                known.synced_at = known.synced_at.max(Some(detour.began));
                known.current.map_or_else(|| detour.probe_from(0), Step::Read)
            }
            Step::Sync
                if error.is_some_and(|error| {
                    matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Standby)
                }) =>
            {
                return self.end(ticket, answer);
            }
            Step::Probe(place) if error.is_none() && ha_state(&answer.body) == Some(OBSERVER) => {
                known.current = Some(place);
                Step::Read(place)
            }
            Step::Probe(place) => detour.probe_from(place + 1),
            Step::Sync | Step::Active => Step::Active,
        };
        self.take_step(ticket, detour, next);
        self.calls.set_timer(ticket.0, self.now);
    }

    /// Makes `step` the ticket's call, and leaves it resting.
    fn take_step(&mut self, ticket: Ticket, mut detour: Box<Detour>, step: Step) {
        let options = &detour.read.options;
        let only_at = |place: usize| {
            // Lists that start with the same server share what is known, and may differ in length.
            let server = options.servers.list.get(place).map(|server| Address::clone(server));
            let mut options = Options::clone(options);
            options.set_servers(server.into_iter().collect());
            let given = options.metadata.view().state_id();
            options.metadata.set_state_id(given.max(self.state_ids.get(detour.key()).copied()).unwrap_or(0));
            Arc::new(options)
        };
        let within = |limit: Duration| self.now + limit.min((detour.deadline - self.now) / 2);
        let (request, deadline) = match step {
            Step::Sync => (empty_request("msync", options.clone()), detour.deadline),
            Step::Probe(place) => (empty_request("getHAServiceState", only_at(place)), within(PROBE_LIMIT)),
            Step::Read(place) => {
                (Request { options: only_at(place), ..detour.read.clone() }, within(READ_LIMIT))
            }
            Step::Active => (detour.read.clone(), detour.deadline),
        };
        let (client, id) = self.take_id();
        let Some(call) = self.calls.get_mut(ticket.0) else { return };
        call.attempts = Attempts::default();
        call.attempts.server = request.options.servers.active.load(Relaxed);
        call.request = request;
        call.client = client;
        call.id = id;
        call.deadline = deadline;
        call.state = State::Resting;
        detour.step = step;
        call.detour = (!matches!(step, Step::Active)).then_some(detour);
        self.calls.set_timer(ticket.0, deadline);
    }
}

fn is_for_observer(request: &Request) -> bool {
    request.hadoop_method().is_some_and(|method| method.access == Access::ObserverRead)
}

/// Whether an observer would answer the read at once, however far behind it is. Only the active NameNode answers
/// `msync`, so that step leaves it as the server to try first.
fn needs_active(request: &Request) -> bool {
    request.hadoop_method().is_some_and(|method| {
        method.access == Access::Read && !matches!(method.name, "msync" | "getHAServiceState")
    })
}

/// Whether the observer ran the read and this is what it came to, as when a path does not exist.
fn is_result(error: &RpcError) -> bool {
    error.kind() == ErrorKind::Application
}

fn empty_request(method: &str, options: Arc<Options>) -> Request {
    let target =
        Target::Named { engine: Engine::Protobuf, protocol: PROTOCOL, version: 1, method, methods_hash: 0 };
    Request::raw(target, MethodKind::Unary, vec![0], options)
}

/// The state in the reply to `getHAServiceState`.
fn ha_state(body: &[u8]) -> Option<u64> {
    Fields::new(Cursor(body).delimited()?).number(1)
}
