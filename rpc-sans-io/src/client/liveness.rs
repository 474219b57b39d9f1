//! Pings, and what it means when none is answered.

use core::time::Duration;

use rpc_proto::wire::{Buffer, Dialect, Request, Wire};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{Client, Event};
use crate::Instant;
use crate::table::Storage;

pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(3);
pub(crate) const DEAD_AFTER: Duration = Duration::from_secs(10);
pub(crate) const LINE_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Liveness {
    interval: Duration,
    /// How long a ping may go unanswered. It counts from the ping, so that a client that was not run for a
    /// while does not blame the server.
    patience: Duration,
    next_ping: Instant,
    dead_at: Instant,
    /// Whether a ping has been written since the count of the silence started.
    pub(super) has_pinged: bool,
}

impl Liveness {
    pub(super) fn new(wire: Dialect) -> Self {
        let mut liveness = Self {
            interval: LINE_INTERVAL,
            patience: Duration::MAX,
            next_ping: Instant::NEVER,
            dead_at: Instant::NEVER,
            has_pinged: false,
        };
        liveness.configure(wire, PING_INTERVAL, DEAD_AFTER);
        liveness
    }

    #[inline]
    pub(super) fn configure(&mut self, wire: Dialect, interval: Duration, dead_after: Duration) {
        if wire != Dialect::Line {
            self.interval = interval.max(Duration::from_millis(1));
        }
        if wire != Dialect::Hadoop {
            self.patience = dead_after.saturating_sub(interval).max(dead_after / 2);
        }
    }

    /// Starts counting the silence from `now`.
    #[inline]
    pub(super) fn start(&mut self, now: Instant) {
        (self.next_ping, self.dead_at, self.has_pinged) = (now + self.interval, Instant::NEVER, false);
    }

    #[inline]
    pub(super) fn note_answer(&mut self) {
        self.dead_at = Instant::NEVER;
    }

    #[inline]
    pub(super) fn due(&self) -> Instant {
        self.next_ping.min(self.dead_at)
    }
}

impl<W: Wire, T: Copy, S: Storage> Client<W, T, S> {
    pub(super) fn check_liveness(
        &mut self,
        now: Instant,
        out: &mut impl Buffer,
    ) -> Option<Event<'static, T>> {
        if self.liveness.dead_at <= now && self.dialect() == Dialect::Line {
            match self.end_silent_stream(out) {
                None => self.liveness.note_answer(),
                event => return event,
            }
        }
        let liveness = &mut self.liveness;
        if liveness.dead_at <= now {
            let error = RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown);
            self.handle_close(error.because("the server does not answer pings"));
        } else if liveness.next_ping <= now {
            (liveness.next_ping, liveness.has_pinged) = (now + liveness.interval, true);
            liveness.dead_at = liveness.dead_at.min(now + liveness.patience);
            self.ping(out);
        }
        None
    }

    /// Writes a ping, as the machine does by itself after a silence. A line may have lost any frame, so there it also repeats each stream's credit.
    pub fn ping(&mut self, out: &mut impl Buffer) {
        if self.dialect() == Dialect::Line {
            for (id, stream) in self.calls.iter().filter_map(|(id, call)| Some((id, call.stream?))) {
                self.signal(Request::Credit { id, total: stream.credit() }, out);
            }
        }
        self.signal(Request::Ping(self.id), out);
    }
}

#[cfg(test)]
mod tests {
    use rpc_proto::method::Key;
    use rpc_proto::wire::{CallHeader, Line, Target};

    use super::*;
    use crate::Fixed;

    #[test]
    fn a_silent_line_leaves_no_timer_due() {
        let (mut client, mut out) =
            (Client::<_, (), Fixed<1>>::new(Line, [1; 16]), heapless::Vec::<u8, 256>::new());
        let header = CallHeader::new(1, Target::Key(Key { protocol: 1, version: 1, method: 1, shape: 1 }));
        client.send(header, Instant::ZERO, Instant::NEVER, (), &mut out, |_| Ok(())).unwrap();
        for now in [1_000, 20_000].map(Instant::from_millis) {
            assert!(client.handle_timeout(now, &mut out).is_none());
            assert_eq!(client.poll_timeout(), Some(now + LINE_INTERVAL));
        }
    }
}
