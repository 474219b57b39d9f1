//! What each frame from the server does to the table.

use rpc_proto::wire::{Buffer, Dialect, Failure, Inbox, ReplyTo, Request, Response, Wire, item_cost, unpack};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{Call, Client, Event};
use crate::Instant;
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
            Response::Open { id, count } => {
                self.advance(id, count, None, out).map(|step| step.map_or_else(|lost| lost, Event::Opened))
            }
            Response::Item { id, index } => self
                .advance(id, index, Some(body_len), out)
                .map(|step| step.map_or_else(|lost| lost, |waiter| Event::Item { waiter, body: &mut [] })),
            Response::Pack { id, index } => {
                let start = frame.len() - body_len;
                return self.take_pack(id, index, &mut frame[start..], out);
            }
            Response::End { id, count } => self.advance(id, count, None, out).map(|step| {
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
                }
                Some(Event::Welcome(welcome))
            }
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
        let (mut rest, mut items, mut cost, mut last) = (&mut *body, 0, 0, 0);
        while let Some(item) = unpack(&mut rest) {
            (items, cost, last) = (items + 1, cost + item_cost(item.len()), item.len());
        }
        let is_whole = items > 0 && rest.is_empty() && self.dialect() != Dialect::Line;
        match self.calls.get_mut(id).and_then(|call| call.stream.as_mut()) {
            Some(stream) if !is_whole || !stream.takes_packs => {
                return Err(Failure::garbage("a pack of items is malformed, or was not asked for"));
            }
            // All but the last are counted here, and the last as if it had come alone.
            Some(stream) => {
                (stream.items, stream.used) = (stream.items + items - 1, stream.used + cost - item_cost(last))
            }
            None => {}
        }
        let step = self.advance(id, index.saturating_add(items.saturating_sub(1)), Some(last), out);
        Ok(step.map(|step| step.map_or_else(|lost| lost, |waiter| Event::Pack { waiter, body })))
    }

    /// Checks that `count` items of a stream came before this frame, and counts the frame if it is an item.
    /// Gives the waiter, or the event that ends a broken stream.
    fn advance(
        &mut self,
        id: u64,
        count: u64,
        item_len: Option<usize>,
        out: &mut impl Buffer,
    ) -> Option<Result<T, Event<'static, T>>> {
        let on_line = self.dialect() == Dialect::Line;
        let Some(call) = self.calls.get_mut(id) else {
            if on_line {
                self.signal(Request::Cancel(id), out);
            }
            return None;
        };
        let (kind, cause) = match &mut call.stream {
            Some(stream) if on_line && count < stream.items => return None,
            Some(stream) if count != stream.items => {
                (ErrorKind::ConnectionLost, "an item of the stream was lost")
            }
            Some(stream) if item_len.is_none() || stream.used < stream.credit => {
                if let Some(len) = item_len {
                    stream.items += 1;
                    stream.used += item_cost(len);
                }
                return Some(Ok(call.waiter));
            }
            _ => (ErrorKind::Protocol, "the server sent an item without credit"),
        };
        let error = RpcError::new(kind, Outcome::Unknown).because(cause);
        self.cancel(id, out).map(|waiter| Err(Event::failed(waiter, error)))
    }
}
