//! What a server does on a serial line, which has no connection and may repeat frames.

use rpc_proto::wire::{Buffer, CallHeader, Frame, Framer, Request, Response, Wire};

use super::{Call, Event, Phase, Server};

/// Tells a call from the line's repeat of one.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    highest_id: u64,
    highest_retry: u32,
}

impl Repeats {
    /// Each call raises the id or, if it is out of order, the link's count of retries. A repeat raises neither.
    fn is_new(&mut self, call: &CallHeader<'_>) -> bool {
        let is_new = call.id > self.highest_id || call.retry > self.highest_retry;
        self.highest_id = self.highest_id.max(call.id);
        self.highest_retry = self.highest_retry.max(call.retry);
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
        if self.phase == Phase::Greeted {
            self.phase = Phase::Open;
            let _ =
                self.framer.write_response(&Response::Welcome(self.welcome), &mut out.writer(), |_| Ok(()));
            return Some(None);
        }
        self.framer.next_frame(&mut inbox.input()).ok()?.map(|frame| self.handle_line_frame(frame, out))
    }
}

impl<W: Wire> Server<W> {
    /// What is malformed or too long is skipped, since a line cannot be closed.
    #[inline]
    pub(super) fn handle_line_frame<'a>(
        &mut self,
        frame: Frame<'a>,
        out: &mut impl Buffer,
    ) -> Option<Event<'a, W>> {
        let framer = Framer { tag: frame.tag, ..self.framer };
        let is_known = self.phase == Phase::Open && frame.tag == self.framer.tag;
        if frame.bytes.len() > framer.limit as usize {
            return None;
        }
        let (request, body) = frame.into_request()?;
        let answer = match request {
            Request::Hello(hello) => {
                self.phase = Phase::Greeted;
                if is_known {
                    return None;
                }
                (self.framer, self.client, self.repeats) = (framer, Some(hello.client), Repeats::default());
                return Some(Event::Hello(hello));
            }
            Request::Call(header) if is_known => {
                let is_new = self.repeats.is_new(&header);
                // The count is the link's, and tells a handler nothing of its own call.
                let header = CallHeader { client: self.client, retry: 0, ..header };
                return is_new.then(|| Event::Call(Call::new(framer, header, body)));
            }
            Request::Cancel(id) if is_known => return Some(Event::Cancel(id)),
            Request::Credit { id, total } if is_known => return Some(Event::Credit { id, total }),
            Request::Ping(_) if is_known => Response::Pong,
            Request::Heartbeat(_) | Request::Sasl | Request::Unknown => return None,
            // Damage gives a random tag, so only a client whose frame came whole can read this reset.
            Request::Call(header) => Response::Reset(Some(header.id)),
            _ => Response::Reset(None),
        };
        let _ = framer.write_response(&answer, &mut out.writer(), |_| Ok(()));
        None
    }
}
