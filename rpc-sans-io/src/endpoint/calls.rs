//! A connection's table of open calls.
//!
//! A call is in the table from when it is admitted until it is answered or abandoned, and only meanwhile
//! does it count against its connection. It leaves through [`Calls::remove`] alone. An abandoned call may
//! still be queued or running: it then counts against its method until it ends.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;

use rpc_proto::ErrorKind;
use rpc_proto::wire::{Dialect, Failure, Window};

use super::budget::GRANULE;
use super::sync::Cancellation;
use super::upload::{UploadEntry, UploadLoad};
use super::{Placement, Shared};
use crate::server::Replier;
use crate::table::Table;
use crate::{Growable, Instant};

/// What a call is taken to hold beside its request.
const CALL_BYTES: usize = 512;

/// Names a call in its connection's table, and says what it counts as.
#[derive(Clone, Copy, Default)]
pub(super) struct Ticket {
    /// The call's id if a client can cancel it by that, and otherwise any unused number.
    key: u64,
    /// Tells the call from a later one with the same id.
    serial: u64,
    /// The index of its method.
    pub(super) method: usize,
    /// The memory that it holds.
    bytes: usize,
}

/// A call that asks to be admitted.
pub(super) struct Arrival {
    pub(super) replier: Replier<Dialect>,
    pub(super) method: usize,
    pub(super) deadline: Instant,
    /// The length of its request, and the memory that holds that.
    pub(super) len: usize,
    pub(super) bytes: usize,
    /// A stream's first credit, or 0.
    pub(super) credit: u32,
    pub(super) has_upload: bool,
}

pub(super) struct Entry {
    pub(super) ticket: Ticket,
    pub(super) replier: Replier<Dialect>,
    cost: u64,
    /// Made when the handler first waits for it, or taken from the retry cache.
    pub(super) cancellation: Option<Arc<Cancellation>>,
    /// Whether the retry cache has the call, so that its caller may come back on another connection.
    pub(super) is_cached: bool,
    pub(super) stream: Option<Box<StreamEntry>>,
}

/// What a call has whose items go either way.
#[derive(Default)]
pub(super) struct StreamEntry {
    pub(super) upload: Option<UploadEntry>,
    /// The total that the client has granted: 0 if the call has one reply.
    pub(super) credit: u64,
    /// The producer, to be woken by credit, by room in the output and by the stream's end.
    pub(super) waker: Option<Waker>,
    /// Whether the client has been told that the stream is open.
    pub(super) is_open: bool,
    pub(super) progress: Progress,
    /// How many items it had sent when a shutdown last looked.
    pub(super) sent_at_last_look: u64,
}

/// What a stream's producer last reported, from which a shutdown judges whether to wait for it.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub(super) sent: u64,
    pub(super) has_credit: bool,
    /// The source has at least this many items left.
    pub(super) least_left: usize,
    /// Whether the source is known to end by itself.
    pub(super) is_finite: bool,
}

impl StreamEntry {
    /// Takes the waker of whoever waits for its upload.
    pub(super) fn reader(&mut self) -> Option<Waker> {
        self.upload.as_mut()?.waker.take()
    }

    /// The progress of both halves.
    pub(super) fn progress(&self) -> Progress {
        let Some(upload) = &self.upload else { return self.progress };
        let sent = self.progress.sent + upload.moves();
        match self.credit {
            0 => Progress { sent, has_credit: true, least_left: 0, is_finite: upload.is_over() },
            _ => Progress { sent, ..self.progress },
        }
    }
}

/// How many calls, and what they count as.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) calls: usize,
    /// Their part of the window.
    pub(super) cost: u64,
    pub(super) bytes: usize,
}

pub(super) struct Calls {
    table: Table<Entry, Growable>,
    serial: u64,
    pub(super) all: Load,
    /// Two parts of `all`.
    pub(super) one_way: Load,
    pub(super) streams: Load,
    pub(super) uploads: UploadLoad,
}

impl Calls {
    pub(super) fn new() -> Self {
        let none = Load::default();
        Self {
            table: Table::new(),
            serial: 0,
            all: none,
            one_way: none,
            streams: none,
            uploads: UploadLoad::default(),
        }
    }

    /// Enters a call, or refuses it.
    #[inline]
    pub(super) fn admit(&mut self, call: Arrival, shared: &Shared) -> Result<Ticket, Failure<'static>> {
        let (id, is_one_way) = (call.replier.to().id, call.replier.is_one_way());
        let abandoned = shared.methods[call.method].abandoned_bytes.load(Relaxed);
        if !is_one_way && abandoned > shared.budget.limits().server_bytes / 8 {
            let cause = "too many calls of this method are still running for callers who have left";
            return Err(Failure::not_run(ErrorKind::Busy, cause));
        }
        self.serial += 1;
        let is_named = !is_one_way && call.replier.wire() != Dialect::Hadoop;
        let mut key = if is_named { id } else { !self.serial };
        while self.table.get_mut(key).is_some() {
            self.serial += 1;
            key = !self.serial;
        }
        let ticket = Ticket { key, serial: self.serial, method: call.method, bytes: call.bytes + CALL_BYTES };
        let mut entry = Entry {
            ticket,
            replier: call.replier,
            cost: Window::cost(call.len),
            cancellation: None,
            is_cached: false,
            stream: None,
        };
        if call.credit > 0 || call.has_upload {
            self.check_stream(&entry, shared)?;
            let upload = call.has_upload.then(|| UploadEntry::new(&mut self.uploads));
            entry.stream =
                Some(Box::new(StreamEntry { upload, credit: call.credit.into(), ..Default::default() }));
            self.streams.add(&entry);
        } else if is_one_way {
            self.one_way.add(&entry);
        }
        self.all.add(&entry);
        self.table.reserve();
        self.table.insert(key, if is_one_way { Instant::NEVER } else { call.deadline }, entry);
        Ok(ticket)
    }

    /// The entry of a call, unless it has been answered or abandoned.
    #[inline]
    pub(super) fn get(&mut self, ticket: Ticket) -> Option<&mut Entry> {
        self.table.get_mut(ticket.key).filter(|entry| entry.ticket.serial == ticket.serial)
    }

    /// The entry that a client means by `id`.
    pub(super) fn named(&mut self, id: u64) -> Option<&mut Entry> {
        self.table.get_mut(id).filter(|entry| entry.replier.to().id == id && !entry.replier.is_one_way())
    }

    /// The upload of a call that is still open, what answers that call, and the sum of all uploads.
    pub(super) fn upload(
        &mut self,
        ticket: Ticket,
    ) -> Option<(&mut UploadEntry, Replier<Dialect>, &mut UploadLoad)> {
        let entry = self.table.get_mut(ticket.key).filter(|entry| entry.ticket.serial == ticket.serial)?;
        Some((entry.stream.as_mut()?.upload.as_mut()?, entry.replier, &mut self.uploads))
    }

    /// Takes a call out, unless it is out already. `take` may keep parts of its entry.
    #[inline]
    pub(super) fn remove<T>(
        &mut self,
        ticket: Ticket,
        shared: &Shared,
        take: impl FnOnce(&mut Entry) -> T,
    ) -> Option<T> {
        let entry = self.table.get_mut(ticket.key).filter(|entry| entry.ticket.serial == ticket.serial)?;
        self.all.subtract(entry);
        if let Some(stream) = &entry.stream {
            stream.upload.iter().for_each(|upload| upload.count_off(&mut self.uploads));
            self.streams.subtract(entry);
            if shared.methods[ticket.method].placement == Placement::Thread {
                shared.budget.release_stream_thread();
            }
        } else if entry.replier.is_one_way() {
            self.one_way.subtract(entry);
        }
        if let Some(cancellation) = entry.cancellation.as_ref().filter(|_| entry.is_cached) {
            cancellation.remove_attempt();
        }
        let taken = take(entry);
        self.table.remove_with(ticket.key, |_| taken)
    }

    /// The calls that `choose` gives `true` for.
    pub(super) fn select(&mut self, mut choose: impl FnMut(&mut Entry) -> bool) -> Vec<Ticket> {
        self.table.values_mut().filter_map(|entry| choose(entry).then_some(entry.ticket)).collect()
    }

    /// The earliest deadline.
    #[inline]
    pub(super) fn next_deadline(&self) -> Instant {
        self.table.next_due()
    }

    /// A call whose deadline has passed.
    pub(super) fn expired(&mut self, now: Instant) -> Option<Ticket> {
        let (_, key) = self.table.next_timer().filter(|&(due, _)| due <= now)?;
        self.table.get_mut(key).map(|entry| entry.ticket)
    }

    /// Gives an empty table's memory back.
    pub(super) fn shrink(&mut self) {
        if self.all.calls == 0 {
            self.table = Table::new();
        }
    }

    /// Streams alone must never fill the window, since they may stay open for good.
    fn check_stream(&self, entry: &Entry, shared: &Shared) -> Result<(), Failure<'static>> {
        let limits = shared.budget.limits();
        let room = limits.connection_bytes / 4 * 3;
        let refuse = |kind, cause| Err(Failure::not_run(kind, cause));
        if entry.ticket.key != entry.replier.to().id {
            return refuse(ErrorKind::BadRequest, "a call with this stream's id is open");
        }
        if entry.ticket.bytes > room {
            return refuse(ErrorKind::TooLarge, "the stream's arguments would fill its connection");
        }
        if self.streams.calls + 1 >= limits.connection_calls || self.streams.bytes + entry.ticket.bytes > room
        {
            return refuse(ErrorKind::Busy, "too many streams are open on this connection");
        }
        let needs_thread = shared.methods[entry.ticket.method].placement == Placement::Thread;
        if needs_thread && !shared.budget.take_stream_thread() {
            return refuse(ErrorKind::Busy, "too many blocking streams are open");
        }
        Ok(())
    }
}

impl Load {
    #[inline]
    fn add(&mut self, entry: &Entry) {
        self.calls += 1;
        self.cost += entry.cost;
        self.bytes += entry.ticket.bytes;
    }

    #[inline]
    fn subtract(&mut self, entry: &Entry) {
        self.calls -= 1;
        self.cost -= entry.cost;
        self.bytes -= entry.ticket.bytes;
    }
}

impl Ticket {
    /// Counts a call that has left the table without ending against its method.
    pub(super) fn count_as_abandoned(self, shared: &Shared) {
        let bytes = self.abandoned_bytes(shared);
        shared.methods[self.method].abandoned_bytes.fetch_add(bytes, Relaxed);
        shared.budget.charge(bytes);
        shared.counters.abandoned_calls.add(1);
    }

    /// Undoes that, when the call has ended.
    pub(super) fn release_abandoned(self, shared: &Shared) {
        let bytes = self.abandoned_bytes(shared);
        shared.methods[self.method].abandoned_bytes.fetch_sub(bytes, Relaxed);
        shared.budget.refund(bytes);
        shared.counters.abandoned_calls.add(-1);
    }

    /// A blocking stream keeps its thread until its iterator next yields.
    fn abandoned_bytes(self, shared: &Shared) -> usize {
        self.bytes + if shared.methods[self.method].placement == Placement::Thread { GRANULE } else { 0 }
    }
}
