//! What a server does on a serial line, which has no connection and may repeat frames.

use rpc_proto::wire::{Buffer, CallHeader, Frame, Framer, Request, Response, Wire};

use super::{Call, Event, Phase, Server};

/// Tells a call from the line's repeat of one.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    highest: u64,
    /// The low half of the id, and the retry count of the last call.
    last: (u32, u32),
}

impl Repeats {
    /// First attempts come in the order of their ids; a retry has an old id.
    pub(super) fn is_new(&mut self, call: &CallHeader<'_>) -> bool {
        let this = (call.id as u32, call.retry);
        let last = core::mem::replace(&mut self.last, this);
        if call.id > self.highest {
            self.highest = call.id;
            return true;
        }
        call.retry > 0 && this != last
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
                let header = CallHeader { client: self.client, ..header };
                return self.repeats.is_new(&header).then(|| Event::Call(Call::new(framer, header, body)));
            }
            Request::Cancel(id) if is_known => return Some(Event::Cancel(id)),
            Request::Credit { id, total } if is_known => return Some(Event::Credit { id, total }),
            Request::Ping(_) if is_known => Response::Pong,
            Request::Sasl | Request::Unknown => return None,
            // Damage gives a random tag, so only a client whose frame came whole can read this reset.
            Request::Call(header) => Response::Reset(Some(header.id)),
            _ => Response::Reset(None),
        };
        let _ = framer.write_response(&answer, &mut out.writer(), |_| Ok(()));
        None
    }
}
