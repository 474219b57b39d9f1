//! What a client does on a serial line, whose server may restart, and says nothing of a frame it cannot hold.

use rpc_proto::body::CodecError;
use rpc_proto::wire::{Buffer, CallHeader, Dialect, Wire};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{Client, Event};
use crate::Instant;
use crate::table::Storage;

/// The length of a frame whose body ends at `end`, without the two bytes that lead it on a line.
#[inline]
pub(super) fn frame_len(start: usize, end: usize) -> u32 {
    end.saturating_sub(start + 2) as u32
}

impl<W: Wire, T: Copy, S: Storage> Client<W, T, S> {
    /// The server takes a call that is out of order for a repeat, unless its retry count is the link's highest.
    #[inline]
    pub(super) fn mark_order(&mut self, header: &mut CallHeader<'_>) {
        if self.dialect() != Dialect::Line {
            return;
        }
        if header.id > self.highest_sent {
            (header.retry, self.highest_sent) = (0, header.id);
        } else {
            self.out_of_order = self.out_of_order.saturating_add(1);
            header.retry = self.out_of_order;
        }
    }

    /// Ends the calls that went before the welcome, and that the server has dropped for their length.
    pub(super) fn expire_oversized(&mut self) {
        let mut cursor = 0;
        while let Some(id) = self.calls.next_from(&mut cursor) {
            if self.is_oversized(id) {
                self.calls.set_timer(id, Instant::ZERO);
            }
            cursor += 1;
        }
    }

    /// The error of a call whose timer has run out.
    pub(super) fn expiry_of(&mut self, id: u64) -> RpcError {
        match self.dialect() == Dialect::Line && self.is_oversized(id) {
            true => CodecError::TooLarge.into(),
            false => RpcError::new(ErrorKind::TimedOut, Outcome::Unknown),
        }
    }

    fn is_oversized(&mut self, id: u64) -> bool {
        self.calls.get_mut(id).zip(self.welcome).is_some_and(|(call, welcome)| call.len > welcome.max_frame)
    }

    /// Ends one stream of a line that has gone silent. Other calls have their deadlines.
    pub(super) fn end_silent_stream(&mut self, out: &mut impl Buffer) -> Option<Event<'static, T>> {
        let (id, _) = self.calls.iter().find(|(_, call)| call.stream.is_some())?;
        let error = RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown);
        Some(Event::failed(self.cancel(id, out)?, error.because("the device does not answer pings")))
    }

    /// The server has restarted, or never heard the hello. The link starts again under a new tag.
    pub(super) fn reset(&mut self, refused: Option<u64>) -> Option<Event<'static, T>> {
        // This one answers a frame from before the waiting calls. Their own will tell that they were not run.
        let names_a_call = refused.is_some_and(|id| self.calls.get_mut(id).is_some());
        if !names_a_call && self.calls.len() > 0 && !self.liveness.has_pinged {
            return None;
        }
        let error =
            RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown).because("the peer reset the line");
        self.framer.tag = self.framer.tag.wrapping_add(0x9e37_79b9);
        (self.owes_hello, self.welcome, self.highest_sent, self.out_of_order) = (true, None, 0, 0);
        self.handle_close(error.clone());
        let call = self.calls.remove(refused?)?;
        Some(Event::failed(call.waiter, error.with_outcome(Outcome::NotRun)))
    }
}
