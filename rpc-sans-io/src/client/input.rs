//! What each frame from the server does to the table.

use rpc_proto::wire::{Buffer, Dialect, Extensions, Failure, Inbox, ReplyTo, Request, Response, Wire};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{Call, Client, Event};
use crate::Instant;
use crate::stream::{Break, PackSize, RecvHalf};
use crate::table::Storage;

impl<W: Wire, T: Copy, S: Storage> Client<W, T, S> {
    /// Consumes frames up to the next event. Call it when bytes have come, until it gives `None`; then see
    /// whether there is an [`error`](Self::error).
    #[inline]
    pub fn handle_input<'a>(
        &mut self,
        now: Instant,
        inbox: &'a mut Inbox<impl Buffer>,
        out: &mut impl Buffer,
    ) -> Option<Event<'a, T>> {
        // On a line the pings go on, since bytes for one call do not show that another's were not lost.
        if self.dialect() != Dialect::Line {
            self.liveness.start(now);
        }
        let input = &mut inbox.input();
        while self.failure.is_none() {
            if !self.opened {
                match self.framer.read_server_preamble(input) {
                    Ok(false) => return None,
                    Ok(true) => self.opened = true,
                    Err(failure) => self.handle_close(failure.into()),
                }
                continue;
            }
            let event = self.framer.next_frame(input).transpose()?.and_then(|frame| {
                match frame.tag == self.framer.tag {
                    true => self.handle_frame(frame.bytes, out),
                    false => Ok(None),
                }
            });
            match event {
                Ok(None) => {}
                Ok(event) => return event,
                // A line that echoes shows the client its own frames.
                Err(_) if self.dialect() == Dialect::Line => {}
                Err(failure) => self.handle_close(failure.into()),
            }
        }
        self.drain()
    }

    #[inline]
    fn handle_frame<'a>(
        &mut self,
        frame: &'a mut [u8],
        out: &mut impl Buffer,
    ) -> Result<Option<Event<'a, T>>, Failure<'static>> {
        let (response, body_len) = self.framer.read_response(frame)?;
        self.liveness.note_answer();
        let mut event = match response {
            Response::Reply { to, state_id, ended } => self.finish(to)?.map(|call| {
                let uncounted = Failure::garbage("a stream ended without its count of items");
                let ended = ended.and(call.stream.map_or(Ok(()), |_| Err(uncounted))).map_err(RpcError::from);
                Event::Ended { waiter: call.waiter, ended, body: &mut [], state_id }
            }),
            Response::Fatal { to, failure } => {
                self.handle_close(failure.into());
                let culprit = to.and_then(|to| self.calls.remove(to.id));
                let error = RpcError::from(failure).with_outcome(Outcome::NotRun);
                culprit.map(|call| Event::failed(call.waiter, error))
            }
            Response::Open { id, count } => self
                .advance(id, count, |_| Ok(()), out)
                .map(|step| step.map_or_else(|lost| lost, Event::Opened)),
            Response::Item { id, index } => self
                .advance(id, index, |stream| stream.take_item(body_len), out)
                .map(|step| step.map_or_else(|lost| lost, |waiter| Event::Item { waiter, body: &mut [] })),
            Response::Pack { id, index } => {
                let start = frame.len() - body_len;
                return self.take_pack(id, index, &mut frame[start..], out);
            }
            Response::End { id, count } => self.advance(id, count, |_| Ok(()), out).map(|step| {
                self.calls.remove(id);
                step.map_or_else(
                    |lost| lost,
                    |waiter| Event::Ended { waiter, ended: Ok(()), body: &mut [], state_id: None },
                )
            }),
            Response::Welcome(welcome) => {
                self.welcome = Some(welcome);
                if self.dialect() == Dialect::Line {
                    self.expire_oversized();
                } else {
                    self.extensions = Extensions::read(&frame[frame.len() - body_len..]);
                }
                Some(Event::Welcome(welcome))
            }
            Response::Window(window) if self.dialect() != Dialect::Line => Some(Event::Window(window)),
            Response::Credit { id, total } => {
                self.calls.get_mut(id).map(|call| Event::Credit { waiter: call.waiter, total })
            }
            Response::Stop(id) => self.calls.get_mut(id).map(|call| Event::Stopped(call.waiter)),
            Response::GoAway => Some(Event::GoAway),
            Response::Reset(refused) if self.dialect() == Dialect::Line => self.reset(refused),
            Response::Reset(_) | Response::Window(_) | Response::Pong | Response::Unknown => None,
        };
        if let Some(Event::Ended { body, .. } | Event::Item { body, .. }) = &mut event {
            let start = frame.len() - body_len;
            *body = &mut frame[start..];
        }
        Ok(event)
    }

    #[inline]
    fn finish(&mut self, to: ReplyTo) -> Result<Option<Call<T>>, Failure<'static>> {
        // The end of the id counts how often the call ids have wrapped.
        if to.client.is_some_and(|client| client[..8] != self.id[..8]) {
            return Err(Failure::garbage("a reply names another client"));
        }
        let call = self.calls.remove(to.id);
        self.late_replies += u64::from(call.is_none());
        Ok(call)
    }

    fn take_pack<'a>(
        &mut self,
        id: u64,
        index: u64,
        body: &'a mut [u8],
        out: &mut impl Buffer,
    ) -> Result<Option<Event<'a, T>>, Failure<'static>> {
        let size = (self.dialect() != Dialect::Line).then(|| PackSize::of(body)).flatten();
        if self
            .calls
            .get_mut(id)
            .and_then(|call| call.stream)
            .is_some_and(|it| size.is_none() || !it.takes_packs())
        {
            return Err(Failure::garbage("a pack of items is malformed, or was not asked for"));
        }
        let step = self.advance(id, index, |stream| stream.take_pack(size.unwrap_or_default()), out);
        Ok(step.map(|step| step.map_or_else(|lost| lost, |waiter| Event::Pack { waiter, body })))
    }

    /// Checks that `count` items of a stream came before this frame, and lets `take` count the frame's own.
    /// Gives the waiter, or the event that ends a broken stream.
    fn advance(
        &mut self,
        id: u64,
        count: u64,
        take: impl FnOnce(&mut RecvHalf) -> Result<(), Break>,
        out: &mut impl Buffer,
    ) -> Option<Result<T, Event<'static, T>>> {
        let on_line = self.dialect() == Dialect::Line;
        let Some(call) = self.calls.get_mut(id) else {
            if on_line {
                self.signal(Request::Cancel(id), out);
            }
            return None;
        };
        let stream = call.stream.as_mut().ok_or(Break::NoCredit);
        let (kind, cause) = match stream.and_then(|stream| stream.check(count).and_then(|()| take(stream))) {
            Ok(()) => return Some(Ok(call.waiter)),
            Err(Break::Repeat) if on_line => return None,
            Err(Break::Repeat | Break::Gap) => (ErrorKind::ConnectionLost, "an item of the stream was lost"),
            Err(Break::NoCredit) => (ErrorKind::Protocol, "the server sent an item without credit"),
        };
        let error = RpcError::new(kind, Outcome::Unknown).because(cause);
        self.cancel(id, out).map(|waiter| Err(Event::failed(waiter, error)))
    }
}
