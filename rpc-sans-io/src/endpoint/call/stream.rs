//! A stream on the server: items go out within the client's credit, pulled from a source or pushed by a feed.

use alloc::boxed::Box;
use core::future::poll_fn;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use rpc_proto::serve::{DeferredStream, Described, Responder, Source};
use rpc_proto::wire::{Dialect, Failure};
use rpc_proto::{CallContext, ErrorKind, Outcome};

use super::Incoming;
use crate::endpoint::budget::LARGE_REPLY;
use crate::endpoint::calls::{Progress, StreamEntry, Ticket};
use crate::endpoint::state::{STREAM_BACKLOG, State};
use crate::endpoint::sync::catch_panic;
use crate::endpoint::{Output, Placement, Shared};
use crate::server::{Packer, Producer};

/// How many bytes of items an async source may yield before they are queued.
const GATHERED: usize = 8 << 10;
/// How much is queued before the producer writes it, so that its consumer works meanwhile.
const WRITTEN_EARLY: usize = 48 << 10;
/// How long a producer keeps its thread before it yields to other tasks.
const TIME_SLICE: Duration = Duration::from_micros(500);
/// The most items between two looks at the clock, which costs as much as a small item.
const MOST_UNTIMED: u32 = 32;

/// Runs the stream of `method`.
pub(in crate::endpoint) async fn produce_stream<S: Described>(
    service: &S,
    method: usize,
    mut call: Box<Incoming>,
) {
    let mut source = match service.open(method, &mut call.body, &call.state) {
        Ok(source) => source,
        Err(failure) => return call.fail(failure),
    };
    let mut sender = StreamSender::new(call);
    let mut untimed = 1;
    let ending = poll_fn(|cx| sender.pump(&mut source, &mut untimed, cx)).await;
    // The handler's resources are free by the time that the client sees the end.
    catch_panic(|| drop(source));
    sender.end(ending);
}

/// The sending end of an open stream.
pub(super) struct StreamSender {
    /// Its body's buffer gathers the frames.
    call: Box<Incoming>,
    producer: Producer<Dialect>,
    packer: Packer,
    /// What the source said when it was last polled.
    size_hint: (usize, Option<usize>),
    /// What its connection had unsent when it last queued items.
    unsent: usize,
}

enum Ending {
    /// The source has ended, or yielded an error, and that frame is gathered.
    Done,
    Abandoned,
    Panicked,
}

impl StreamSender {
    pub(super) fn new(mut call: Box<Incoming>) -> Self {
        call.body.reuse();
        let producer = Producer::new(call.state.replier, call.state.first_credit);
        Self { packer: Packer::new(&producer), producer, call, size_hint: (0, None), unsent: 0 }
    }

    /// Sends items for as long as there is credit, the source has any and the time slice lasts. It looks at
    /// the clock after every `untimed` items, which doubles while they are quick.
    fn pump(&mut self, source: &mut impl Source, untimed: &mut u32, cx: &mut Context<'_>) -> Poll<Ending> {
        // A source that blocks must not keep an item back until it has the next.
        let gathered = if self.call.state.method().placement == Placement::Thread { 1 } else { GATHERED };
        let mut looked_at = self.call.state.now();
        let slice_ends = looked_at + TIME_SLICE;
        self.size_hint = catch_panic(|| source.size_hint()).unwrap_or_default();
        let (mut is_dry, mut until_look, first) = (false, *untimed, self.producer.count());
        loop {
            match self.queue_items(Some(cx.waker())) {
                None => return Poll::Ready(Ending::Abandoned),
                Some(may_send) if !may_send || is_dry => return Poll::Pending,
                // Each wake-up is good for some items, so that no stream starves another.
                Some(_) if self.producer.count() > first && self.waits_for_backlog() => return Poll::Pending,
                Some(_) if looked_at > slice_ends => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Some(_) => {}
            }
            while !is_dry
                && self.producer.has_credit()
                && self.call.body.len() < gathered
                && looked_at <= slice_ends
            {
                match self.gather(source, cx) {
                    Poll::Ready(None) => {}
                    Poll::Ready(Some(ending)) => return Poll::Ready(ending),
                    Poll::Pending => is_dry = true,
                }
                until_look -= 1;
                if until_look == 0 {
                    let before = core::mem::replace(&mut looked_at, self.call.state.now());
                    let are_quick = looked_at - before < TIME_SLICE / 8;
                    *untimed = if are_quick { (*untimed * 2).min(MOST_UNTIMED) } else { 1 };
                    until_look = *untimed;
                }
            }
        }
    }

    /// Whether so much is unsent that the source should rest. The stream is woken when that has changed.
    fn waits_for_backlog(&self) -> bool {
        self.unsent >= STREAM_BACKLOG
            && self.call.state.connection.update(|state| {
                let must_wait = state.pipe.unsent() >= STREAM_BACKLOG;
                state.has_backlogged_streams |= must_wait;
                must_wait
            })
    }

    /// Adds the source's next frame to those gathered. Gives how the stream ends, if it does.
    #[inline]
    fn gather(&mut self, source: &mut impl Source, cx: &mut Context<'_>) -> Poll<Option<Ending>> {
        let frames = self.call.body.storage();
        let (whole, count) = (frames.len(), self.producer.count());
        match catch_panic(|| self.packer.poll(&mut self.producer, source, cx, frames)) {
            Some(polled) => polled.map(|goes_on| (!goes_on).then_some(Ending::Done)),
            None => {
                // An item that was cut short by the panic must not go out. One that was finished may.
                if self.producer.count() == count {
                    frames.truncate(whole);
                }
                Poll::Ready(Some(Ending::Panicked))
            }
        }
    }

    /// Queues the gathered frames and takes new credit. Gives whether another item may be sent, or `None` if
    /// the stream has been abandoned. `waker` is woken when either changes.
    fn queue_items(&mut self, waker: Option<&Waker>) -> Option<bool> {
        let Incoming { state: call, body, .. } = &mut *self.call;
        let (connection, frames) = (&call.connection, body.storage());
        if frames.len() >= LARGE_REPLY {
            call.method().has_large_replies.store(true, Relaxed);
        }
        let may_send = connection.update(|state| {
            let stream = state.open_stream(call.ticket, &connection.endpoint)?;
            self.producer.grant(stream.credit);
            let (least_left, most_left) = self.size_hint;
            let (sent, has_credit) = (self.producer.count(), self.producer.has_credit());
            stream.progress = Progress { sent, has_credit, least_left, is_finite: most_left.is_some() };
            if let Some(waker) =
                waker.filter(|new| !stream.waker.as_ref().is_some_and(|old| old.will_wake(new)))
            {
                stream.waker = Some(waker.clone());
            }
            state.queue(frames);
            self.unsent = state.pipe.unsent();
            let is_clogged = state.is_clogged(&connection.endpoint);
            if is_clogged {
                // Streams are woken when this flag falls. Another thread may free the budget before `update`
                // looks at it again, and the flag would then never have risen.
                connection.is_clogged.store(true, Relaxed);
            }
            Some(self.producer.has_credit() && !is_clogged)
        });
        frames.clear();
        if self.unsent >= WRITTEN_EARLY {
            connection.wakeup.write_now(&Output(connection.clone()));
        }
        may_send
    }

    fn end(&mut self, ending: Ending) {
        let failure = |kind| Failure::new(kind, Outcome::Failed, "");
        let call = &mut *self.call;
        match ending {
            Ending::Done if self.producer.has_failed() => call.conclude(Err(failure(ErrorKind::Application))),
            Ending::Done => call.conclude(Ok(())),
            Ending::Abandoned => call.conclude(Err(failure(ErrorKind::Cancelled))),
            Ending::Panicked => {
                self.queue_items(None);
                self.call.fail(failure(ErrorKind::Panicked));
            }
        }
    }

    fn has_room(&self) -> bool {
        self.producer.has_credit() && !self.call.state.connection.is_clogged.load(Relaxed)
    }
}

impl DeferredStream for StreamSender {
    fn is_cancelled(&self) -> bool {
        !self.call.must_answer() || self.call.state.is_cancelled()
    }

    fn is_ready(&mut self) -> bool {
        self.has_room() || self.queue_items(None) != Some(false)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.queue_items(Some(cx.waker())) == Some(false) { Poll::Pending } else { Poll::Ready(()) }
    }

    fn send(&mut self, source: &mut impl Source) -> bool {
        if !self.call.must_answer() {
            return false;
        }
        let polled = self.gather(source, &mut Context::from_waker(Waker::noop()));
        let Poll::Ready(Some(ending)) = polled else { return self.queue_items(None).is_some() };
        let (connection, ticket) = (&self.call.state.connection, self.call.state.ticket);
        connection.update_quietly(|state| state.open_stream(ticket, &connection.endpoint).is_some());
        self.end(ending);
        false
    }

    fn fail(&mut self, failure: Failure<'_>) {
        self.call.fail(failure);
    }
}

impl State {
    /// A stream that is still in the table. If its client has not been told that it is open, this does so.
    pub(super) fn open_stream(&mut self, ticket: Ticket, shared: &Shared) -> Option<&mut StreamEntry> {
        let entry = self.calls.get(ticket)?;
        if !core::mem::replace(&mut entry.stream.as_mut()?.is_open, true) {
            // This frame is too short to pass any limit that a call has.
            let _ = entry.replier.open(0, self.pipe.frames());
            self.open_upload(ticket, shared);
        }
        self.calls.get(ticket)?.stream.as_deref_mut()
    }
}
