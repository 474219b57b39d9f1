//! What a server does on a serial line, which has no connection and may repeat frames.

use rpc_proto::wire::{Buffer, CallHeader, Frame, Framer, Request, Response, Wire};

use super::{Event, Phase, Server};

/// Tells a call from the line's repeat of one.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    highest: u64,
    /// The id and the retry count of the last call.
    last: (u64, u32),
}

impl Repeats {
    /// First attempts come in the order of their ids; a retry has an old id.
    pub(super) fn is_new(&mut self, call: &CallHeader<'_>) -> bool {
        let this = (call.id, call.retry);
        let is_new = call.id > self.highest || (call.retry > 0 && this != self.last);
        (self.highest, self.last) = (self.highest.max(call.id), this);
        is_new
    }
}

#[cfg(feature = "embedded-io")]
impl Server<rpc_proto::wire::Line> {
    /// Like `handle_input`, but writes at most one frame, and none with an event: an answer then has all of
    /// `out`. Gives `None` if it needs more bytes.
    #[inline]
    pub(crate) fn step<'a>(
        &mut self,
        inbox: &'a mut rpc_proto::wire::Inbox<impl Buffer>,
        out: &mut impl Buffer,
    ) -> Option<Option<Event<'a, rpc_proto::wire::Line>>> {
        let input = &mut inbox.input();
        if self.phase == Phase::Greeted {
            return self.open(input, out).ok().map(|_| None);
        }
        self.framer.next_frame(input).ok()?.map(|frame| self.handle_line_frame(frame, out))
    }
}

impl<W: Wire> Server<W> {
    pub(super) fn handle_line_frame<'a>(
        &mut self,
        frame: Frame<'a>,
        out: &mut impl Buffer,
    ) -> Option<Event<'a, W>> {
        let is_known = self.phase == Phase::Open && frame.tag == self.framer.tag;
        match (frame.opens_link(), is_known) {
            (true, true) => {
                self.phase = Phase::Greeted;
                return None;
            }
            (true, false) => {
                (self.framer.tag, self.phase, self.repeats) = (frame.tag, Phase::Hello, Repeats::default());
            }
            (false, true) => {}
            (false, false) => {
                // Damage gives a random tag, so only a client whose frame came whole can read this reset.
                let refused = match self.framer.read_request(frame.bytes).ok()?.0 {
                    Request::Call(call) => Some(call.id),
                    Request::Unknown => return None,
                    _ => None,
                };
                let framer = Framer { tag: frame.tag, ..self.framer };
                let _ = framer.write_response(&Response::Reset(refused), &mut out.writer(), |_| Ok(()));
                return None;
            }
        }
        self.handle_frame(frame.bytes, out).ok()?
    }
}
