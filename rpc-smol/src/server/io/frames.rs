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
use super::connection::StreamState;
use super::peer::{Halt, Peer};
use super::reader::Desk;
use crate::server::App;
use crate::server::run::{Job, Place};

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
            self.connection.queue(&mut out, &mut desk.signals);
            out.flow.admit(job.charge(), &shared.budget);
            let takes_more = out.flow.takes_calls(&shared.budget);
            let executor = &desk.executors[usize::from(out.flow.is_heavy())];
            let is_stream = found.as_ref().is_ok_and(|endpoint| endpoint.kind == MethodKind::Stream);
            let refusal = match found {
                _ if desk.stop.is_some() => {
                    Err(Failure::not_run(ErrorKind::Closing, "the server is shutting down").into())
                }
                Ok(_) if is_stream && out.streams.contains_key(&job.id()) => {
                    Err(Failure::not_run(ErrorKind::BadRequest, "a stream with this id is open").into())
                }
                Ok(endpoint) if is_stream => {
                    out.flow.open_stream(job.charge(), &shared.budget).map(|()| endpoint).map_err(Into::into)
                }
                found => found,
            };
            if is_stream && refusal.is_ok() {
                let stream =
                    StreamState { credit: credit.into(), charged: job.charge(), ..StreamState::default() };
                out.streams.insert(job.id(), stream);
            }
            drop(out);

            match refusal {
                Err(error) => job.refuse(error.as_failure()),
                Ok(endpoint) if endpoint.place == Place::Pool => self.enqueue(job, desk),
                Ok(endpoint) => desk.app.runners.start(job, endpoint, &self.connection, executor),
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
