//! The end of a connection's turn: judging it, writing to it, and deciding when its next turn is.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use rpc_sans_io::admission::{Observation, Verdict};
use rpc_sans_io::server::Server as Machine;
use rpc_sans_io::wire::Failure;
use rpc_sans_io::{ErrorKind, RpcError};
use rpc_std::__adapter::recent;

use super::peer::{Halt, Next, Peer};
use super::reader::Desk;

/// How often a connection that waits for the server's budget asks again.
const BUDGET_RETRY: Duration = Duration::from_millis(20);

impl Peer {
    pub(super) fn give_output(&mut self, halt: Halt, desk: &mut Desk<'_, '_>) -> Result<Next, RpcError> {
        self.intake.rest(&mut desk.spare);
        if recent() >= self.next_watch {
            self.judge(halt, desk)?;
        }
        let (connection, budget) = (&*self.connection, &desk.shared.budget);
        let (mut out, mut wakers) = (connection.outbound.lock(), Vec::new());
        out.flow.set_inbox(self.intake.held() + self.wrapped, budget);
        if desk.stop.is_some() && !std::mem::replace(&mut out.is_draining, true) {
            self.machine.iter().for_each(|machine| machine.go_away(&mut desk.signals));
            wakers = out.stream_wakers();
            self.was_idle_at_stop = out.flow.calls() + out.pipe.unsent() == 0;
        }
        connection.queue(&mut out, &mut desk.signals);
        out.is_blocked &= !std::mem::take(&mut self.is_writable);
        connection.write(&mut out);
        if out.has_parked() && !connection.is_clogged.load(Relaxed) {
            if let Some(lane) = self.lane {
                std::mem::take(&mut out.parked).into_iter().for_each(|job| desk.batch.push(lane, job));
            }
            wakers.append(&mut std::mem::take(&mut out.parked_tasks));
        }
        // Asked first, since the budget may be freed at any moment and nobody says so.
        let was_spent = budget.is_spent();
        let takes_calls = out.flow.takes_calls(budget);
        (out.is_attended, out.is_paused) = (false, halt == Halt::Paused && !takes_calls);
        let has_more = halt == Halt::OutOfTime
            || halt == Halt::Paused && takes_calls && !self.fills_queue
            || out.pipe.unsent() > 0 && !out.is_blocked && out.failure.is_none();
        let (failure, is_done) =
            (out.failure.clone(), out.is_draining && out.flow.calls() + out.pipe.unsent() == 0);
        let waits_for_budget = halt == Halt::OverBudget
            || (out.is_paused || out.has_parked()) && (was_spent || budget.is_spent());
        drop(out);
        wakers.into_iter().for_each(Waker::wake);
        let reads_on = desk.stop.is_none()
            && failure.as_ref().is_some_and(|failure| self.is_worth_reading(failure, halt));
        if reads_on && !self.may_have_ended {
            (self.is_readable, self.may_have_ended) = (true, true);
            return Ok(Next::Again);
        }
        match failure.filter(|_| !reads_on) {
            Some(failure) => Err(*failure),
            None if is_done => {
                Err(Failure::not_run(ErrorKind::Closing, "the server is shutting down").into())
            }
            None if has_more => Ok(Next::Again),
            None if waits_for_budget => Ok(Next::Wait(self.next_watch.min(recent() + BUDGET_RETRY))),
            None => Ok(Next::Wait(self.next_watch)),
        }
    }

    /// Whether a client that can no longer be written to may have left one-way calls that are still unread.
    fn is_worth_reading(&self, failure: &RpcError, halt: Halt) -> bool {
        failure.kind() == ErrorKind::ConnectionLost
            && !self.connection.is_clogged.load(Relaxed)
            && (halt != Halt::Drained || !self.may_have_ended)
    }

    /// Fails if the peer has stalled or sat idle for too long.
    fn judge(&mut self, halt: Halt, desk: &mut Desk<'_, '_>) -> Result<(), RpcError> {
        let out = self.connection.outbound.lock();
        if out.flow.may_rest(&desk.shared.budget) {
            self.watch.excuse(recent());
        }
        let seen = Observation {
            is_open: self.machine.as_ref().is_some_and(Machine::is_open),
            is_paused: halt == Halt::Paused,
            calls: out.flow.calls(),
            unread: self.intake.inbox.unread().len() + self.wrapped,
            unsent: if out.failure.is_some() { 0 } else { out.pipe.unsent() },
            received: self.received,
            sent: out.sent,
        };
        match self.watch.check(seen, desk.shared.budget.limits(), recent()) {
            Verdict::Close(failure) => Err(failure.into()),
            Verdict::Keep { until, pong } => {
                self.next_watch = until;
                self.machine.iter().filter(|_| pong).for_each(|machine| machine.pong(&mut desk.signals));
                Ok(())
            }
        }
    }
}
