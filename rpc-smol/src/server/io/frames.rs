//! What a reader does with each of a connection's frames.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use rpc_sans_io::method::MethodKind;
use rpc_sans_io::server::{Event, Server as Machine};
use rpc_sans_io::wire::{Failure, Hello};
use rpc_sans_io::{ErrorKind, Instant, Outcome, RpcError};
use rpc_std::__adapter::recent;

use super::Connection;
use super::connection::{Outbound, StreamState};
use super::peer::{Halt, Peer};
use super::reader::Desk;
use crate::server::App;
use crate::server::run::{Endpoint, Job, Place};

/// After this many calls of a long read, their replies go ahead to keep the client busy meanwhile.
const HEAD_START: usize = 24;

impl Peer {
    /// Handles the frames that have come, until there is a reason to stop.
    pub(super) fn take_frames(
        &mut self,
        desk: &mut Desk<'_, '_>,
        slice_ends: Instant,
    ) -> Result<Halt, RpcError> {
        let shared = desk.shared;
        if self.machine.is_none() {
            let limits = shared.budget.limits();
            self.machine =
                Machine::for_opening(self.intake.inbox.unread(), shared.incarnation).map(|machine| {
                    machine.with_max_frame(limits.max_frame).with_retention(limits.retry_cache_time)
                });
        }
        let mut started = 0;
        loop {
            let Some(machine) = &mut self.machine else { return Ok(Halt::Drained) };
            let call = match machine.handle_input(&mut self.intake.inbox, &mut desk.signals)? {
                None => return Ok(Halt::Drained),
                Some(Event::Call(call)) => call,
                Some(Event::Hello(hello)) => {
                    self.connection.greet(&hello, desk.app)?;
                    continue;
                }
                Some(Event::Cancel(id)) => {
                    self.connection.steer(id, None);
                    continue;
                }
                Some(Event::Credit { id, total }) => {
                    self.connection.steer(id, Some(total));
                    continue;
                }
            };
            let found = shared.services.find(&call.header, call.body);
            let (mut job, len) = (Job::new(self.connection.clone(), &call, &found), call.body.len());
            let credit = call.header.credit;
            job.set_body(self.intake.take_body(len));
            let mut out = self.connection.outbound.lock();
            let admitted = self.connection.admit(&mut out, &job, found, credit, desk);
            let takes_more = out.flow.takes_calls(&shared.budget);
            let executor = &desk.executors[usize::from(out.flow.is_heavy())];
            drop(out);
            match admitted {
                Err(error) => job.refuse(error.as_failure()),
                Ok(endpoint) if endpoint.place == Place::Pool => self.enqueue(job, desk),
                Ok(endpoint) => {
                    desk.app.runners.start(job, endpoint, &self.connection, executor);
                    started += 1;
                    if started == HEAD_START && self.intake.inbox.unread().len() > HEAD_START * len {
                        self.connection.write(&mut self.connection.outbound.lock());
                    }
                }
            }
            if !takes_more || self.fills_queue {
                return Ok(Halt::Paused);
            }
            if recent() > slice_ends {
                return Ok(Halt::OutOfTime);
            }
        }
    }

    #[inline]
    fn enqueue(&mut self, job: Box<Job>, desk: &mut Desk<'_, '_>) {
        let (handlers, connection) = (&desk.shared.handlers, &self.connection);
        let user = || connection.admitted.get().and_then(|admitted| admitted.user().claimed_name());
        let lane = *self.lane.get_or_insert_with(|| handlers.join(user().unwrap_or_default()));
        self.fills_queue = handlers.offer(lane, job, &mut desk.batch);
    }
}

impl Connection {
    /// Counts a call, and opens its stream if it is one.
    #[inline]
    fn admit<'a>(
        &self,
        out: &mut Outbound,
        job: &Job,
        found: Result<&'a Endpoint, RpcError>,
        credit: u32,
        desk: &mut Desk<'_, '_>,
    ) -> Result<&'a Endpoint, RpcError> {
        let budget = &desk.shared.budget;
        self.queue(out, &mut desk.signals);
        out.flow.admit(job.charge(), budget);
        let refuse = |kind, message| Err(Failure::not_run(kind, message).into());
        match found {
            _ if desk.stop.is_some() => refuse(ErrorKind::Closing, "the server is shutting down"),
            Ok(endpoint) if endpoint.kind != MethodKind::Stream => found,
            Ok(_) if out.streams.contains_key(&job.id()) => {
                refuse(ErrorKind::BadRequest, "a stream with this id is open")
            }
            Ok(endpoint) => out.flow.open_stream(job.charge(), budget).map_err(Into::into).map(|()| {
                let stream =
                    StreamState { credit: credit.into(), charged: job.charge(), ..StreamState::default() };
                out.streams.insert(job.id(), stream);
                endpoint
            }),
            Err(_) => found,
        }
    }

    fn greet(&self, hello: &Hello<'_>, app: &App) -> Result<(), RpcError> {
        let proven = self.outbound.lock().pipe.identity().cloned();
        let greeted = catch_unwind(AssertUnwindSafe(|| {
            let admitted = app.gate.admit(hello, proven, self.peer)?;
            self.admitted.get_or_init(|| admitted);
            if let Some(info) = self.info() {
                tracing::debug!(id = info.id, peer = ?info.peer, user = ?info.user.claimed_name(), "a client has connected");
                app.hooks.on_connect.iter().for_each(|hook| hook(&info));
            }
            Ok(())
        }));
        greeted.unwrap_or_else(|_| {
            Err(RpcError::new(ErrorKind::Panicked, Outcome::NotRun).because("a hook panicked"))
        })
    }

    /// Gives a stream credit, or with none cancels a call or a stream.
    fn steer(&self, id: u64, credit: Option<u64>) {
        let mut out = self.outbound.lock();
        let waker = out.streams.get_mut(&id).and_then(|stream| {
            stream.credit = stream.credit.max(credit.unwrap_or(0));
            stream.is_cancelled |= credit.is_none();
            stream.waker.take()
        });
        // The call may have ended already, so these ids are not all removed one by one.
        if credit.is_none() && out.flow.calls() > 0 {
            out.cancelled.insert(id);
            if out.cancelled.len() > 2 * out.flow.calls() + 64 {
                out.cancelled.pop_first();
            }
            self.has_cancels.store(true, Relaxed);
        }
        drop(out);
        waker.into_iter().for_each(Waker::wake);
    }
}
