//! The part of a connection that its calls share with it: the table of calls, and the output.
//!
//! Calls end on any thread, so this is behind a lock, and every change goes through
//! [`ConnectionState::update`]. That keeps two invariants:
//!
//! - No waker is woken, and no call is dropped, under the lock.
//! - If [`State::needs_turn`], the host will give the connection a turn: either it `is_attended`, and asks
//!   `poll_timeout` before it sleeps, or it has been woken.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::{self, Display};
use core::net::SocketAddr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::task::Waker;

use once_cell::race::OnceBox;
use rpc_proto::serve::Responder;
use rpc_proto::wire::{Failure, Window};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::budget::{Account, GRANULE, Holdings};
use super::calls::{Calls, Entry, Ticket};
use super::sync::{Mutex, OwnCacheLines};
use super::{Call, ConnectionInfo, Shared};
use crate::Instant;
use crate::security::Admitted;
use crate::transport::Pipe;

/// How much one `transmit` writes before it lets others have the lock.
const WRITTEN_AT_ONCE: usize = 2 << 20;
/// While this much is unsent, a stream's source is not polled on. However wide its window has grown, the connection's
/// other replies then wait behind little more than this.
pub(super) const STREAM_BACKLOG: usize = 512 << 10;
/// How many pieces one write gathers.
const GATHERED_CHUNKS: usize = 32;
/// A client that has fallen this many large replies behind is taken not to read.
const UNREAD_REPLIES: usize = 64;
/// A client keeps up if it reads a byte for every this many that are queued. One byte is no proof: the
/// system takes a few more now and then for a client that reads nothing.
const QUEUED_PER_READ: usize = 64;

/// How a [`Connection`](super::Connection) reaches its host from other threads.
pub trait Wakeup: Send + Sync + 'static {
    /// Asks the host to give the connection a turn. It must not block, nor give the turn itself: the caller may
    /// hold the host's own locks. A wake-up that comes during a turn must lead to another.
    fn wake(&self);

    /// Offers the calling thread the chance to [`transmit`](Output::transmit), which saves waking the host.
    ///
    /// That write may fill the socket, and the host is not woken for it. So implement this only if the
    /// connection gets a turn whenever its socket becomes writable, as with an edge-triggered poller.
    fn write_now(&self, _output: &Output) {}
}

impl Wakeup for Waker {
    fn wake(&self) {
        self.wake_by_ref();
    }
}

/// A connection's unsent bytes, for any thread to write.
#[derive(Clone)]
pub struct Output(pub(super) Arc<ConnectionState>);

impl Output {
    /// Has the unsent bytes written: by this thread if the host's [`Wakeup`] can, and otherwise by the host.
    pub fn flush(&self) {
        self.0.wakeup.write_now(self);
        self.0.update(|_| {});
    }

    /// Does what [`Connection::transmit`](super::Connection::transmit) does, unless the socket is known to
    /// be full.
    pub fn transmit<E: Display>(&self, write: impl FnMut(&[&[u8]]) -> Result<usize, E>) {
        self.0.update(|state| {
            if state.socket == Socket::Writable {
                state.transmit(write, &self.0.endpoint);
            }
        });
    }
}

impl PartialEq for Output {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.0.id).finish()
    }
}

pub(super) struct ConnectionState {
    pub(super) endpoint: Arc<Shared>,
    pub(super) id: u64,
    pub(super) peer: Option<SocketAddr>,
    pub(super) admitted: OnceBox<Admitted>,
    pub(super) wakeup: Box<dyn Wakeup>,
    state: OwnCacheLines<Mutex<State>>,
    /// Copies from `state`, so that the common case takes no lock. They are written under the lock.
    pub(super) is_clogged: AtomicBool,
    pub(super) has_held_calls: AtomicBool,
    pub(super) abandon_count: AtomicUsize,
    /// Whether the program has closed the connection, so that no further call starts. It is set under the lock.
    pub(super) is_dismissed: AtomicBool,
    /// Whether the client keeps to a window. It is set before the first call.
    pub(super) has_window: AtomicBool,
    /// Written by the call queue: its lane plus one, and whether it must stop reading calls.
    pub(super) lane: AtomicUsize,
    pub(super) fills_queue: AtomicBool,
}

pub(super) struct State {
    pub(super) calls: Calls,
    /// Calls that wait to start until the client has read what is unsent.
    pub(super) held: VecDeque<Call>,
    pub(super) pipe: Pipe,
    pub(super) socket: Socket,
    /// All the bytes ever sent.
    pub(super) sent: u64,
    /// The large replies that have been queued since the client last kept up: how many, and their bytes.
    unread_replies: usize,
    unread_bytes: usize,
    /// The memory that holds received bytes.
    pub(super) inbox: usize,
    pub(super) account: Account,
    pub(super) window: Option<Box<WindowState>>,
    /// The calls admitted since the connection last was not clogged. Each may add a refusal to its output.
    pub(super) admitted_while_clogged: usize,
    /// Why the connection must end, until the host's next turn takes it.
    pub(super) fault: Option<RpcError>,
    pub(super) awaited: Awaited,
    /// Whether the host is giving the connection a turn, or has been asked to.
    pub(super) is_attended: bool,
    pub(super) slot: Slot,
    /// Whether a stream waits until less than [`STREAM_BACKLOG`] is unsent.
    pub(super) has_backlogged_streams: bool,
    /// How many calls have ever been abandoned.
    abandon_count: usize,
    pub(super) to_wake: Vec<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Socket {
    Writable,
    /// The last write took nothing. The host tries again when it has room.
    Full,
    Broken,
}

/// What the sleeping host wants a turn for, beside output and faults.
#[derive(Clone, Copy, Default)]
pub(super) struct Awaited {
    /// Room for another call.
    pub(super) room: bool,
    /// The end of the last call, with all output sent.
    pub(super) quiet: bool,
    /// Whether it has a timer at which it asks for the server's budget again.
    pub(super) budget: bool,
}

/// The connection's place among the limited number of connections.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Open,
    /// It has closed, and keeps the place until its one-way calls have run.
    Closed,
    Released,
}

/// What a client that keeps to a window has been told.
#[derive(Default)]
pub(super) struct WindowState {
    pub(super) told: Option<Window>,
    /// How many one-way calls have been read.
    pub(super) acknowledged: u64,
    /// When the next window frame may go.
    pub(super) next_frame: Instant,
    /// Whether the host has a timer for that moment.
    pub(super) is_scheduled: bool,
}

/// Why nobody waits for a call any longer.
#[derive(Clone, Copy)]
pub(super) enum Abandonment {
    Cancelled,
    Disconnected,
    /// The server answers in the handler's place.
    Failed(Failure<'static>),
}

impl ConnectionState {
    pub(super) fn new(
        endpoint: Arc<Shared>,
        id: u64,
        peer: Option<SocketAddr>,
        pipe: Pipe,
        wakeup: Box<dyn Wakeup>,
    ) -> Self {
        let state = State {
            calls: Calls::new(),
            held: VecDeque::new(),
            pipe,
            socket: Socket::Writable,
            sent: 0,
            unread_replies: 0,
            unread_bytes: 0,
            inbox: 0,
            account: Account::default(),
            window: None,
            admitted_while_clogged: 0,
            fault: None,
            awaited: Awaited::default(),
            is_attended: true,
            slot: Slot::Open,
            has_backlogged_streams: false,
            abandon_count: 0,
            to_wake: Vec::new(),
        };
        Self {
            endpoint,
            id,
            peer,
            admitted: OnceBox::new(),
            wakeup,
            state: OwnCacheLines(Mutex::new(state)),
            is_clogged: false.into(),
            has_held_calls: false.into(),
            abandon_count: 0.into(),
            is_dismissed: false.into(),
            has_window: false.into(),
            lane: 0.into(),
            fills_queue: false.into(),
        }
    }

    pub(super) fn info(&self) -> Option<ConnectionInfo<'_>> {
        let admitted = self.admitted.get()?;
        Some(ConnectionInfo {
            id: self.id,
            client_id: admitted.client,
            user: admitted.user(),
            peer: self.peer,
        })
    }

    /// Makes a change, and then wakes the tasks and the host that it concerns.
    #[inline]
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.update_and_wake(change, true)
    }

    /// Like [`update`](Self::update), for a caller who will update again or flush before it rests.
    #[inline]
    pub(super) fn update_quietly<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.update_and_wake(change, false)
    }

    #[inline]
    fn update_and_wake<T>(&self, change: impl FnOnce(&mut State) -> T, may_wake_host: bool) -> T {
        let mut state = self.state.0.lock();
        let result = change(&mut state);
        self.settle(&mut state);
        let wakes_host = may_wake_host && !state.is_attended && state.needs_turn(&self.endpoint);
        state.is_attended |= wakes_host;
        let wakers = (!state.to_wake.is_empty()).then(|| core::mem::take(&mut state.to_wake));
        drop(state);
        if let Some(wakers) = wakers {
            wakers.into_iter().for_each(Waker::wake);
        }
        if wakes_host {
            self.wakeup.wake();
        }
        result
    }

    /// Brings all that follows from the state up to date.
    #[inline]
    fn settle(&self, state: &mut State) {
        let budget = &self.endpoint.budget;
        let requests = state.calls.all.bytes + state.calls.uploads.bytes;
        let held = Holdings { requests, inbox: state.inbox, unsent: state.pipe.kept() };
        state.account.settle(held, budget);
        let is_clogged = state.is_clogged(&self.endpoint);
        if is_clogged != self.is_clogged.load(Relaxed) {
            self.is_clogged.store(is_clogged, Relaxed);
            if !is_clogged {
                state.admitted_while_clogged = 0;
                state.wake_streams();
            }
        }
        if state.held.is_empty() == self.has_held_calls.load(Relaxed) {
            self.has_held_calls.store(!state.held.is_empty(), Relaxed);
        }
        if state.abandon_count != self.abandon_count.load(Relaxed) {
            self.abandon_count.store(state.abandon_count, Relaxed);
        }
        if state.slot == Slot::Closed && state.calls.all.calls == 0 {
            state.slot = Slot::Released;
            budget.release_connection();
        }
    }
}

impl Drop for ConnectionState {
    fn drop(&mut self) {
        if let Some(lane) = self.lane.get_mut().checked_sub(1) {
            self.endpoint.departed_lanes.lock().push(super::fair_queue::Lane(lane));
        }
    }
}

impl State {
    /// Ends a call with `frames` as its last. Gives `false`, and drops them, if it had been abandoned.
    #[inline]
    pub(super) fn finish(&mut self, ticket: Ticket, frames: &mut Vec<u8>, shared: &Shared) -> bool {
        let wake_reader =
            |entry: &mut Entry| self.to_wake.extend(entry.stream.as_mut().and_then(|it| it.reader()));
        let was_open = self.calls.remove(ticket, shared, wake_reader).is_some();
        match was_open {
            true => self.queue(frames),
            false => ticket.release_abandoned(shared),
        }
        was_open
    }

    /// Takes a call out of the table before it has ended, and lets its handler know.
    pub(super) fn abandon(&mut self, ticket: Ticket, why: Abandonment, shared: &Shared) {
        let take = |entry: &mut Entry| {
            (entry.replier, entry.is_cached, entry.cancellation.take(), entry.stream.take())
        };
        let Some((replier, is_cached, cancellation, stream)) = self.calls.remove(ticket, shared, take) else {
            return;
        };
        ticket.count_as_abandoned(shared);
        self.abandon_count = self.abandon_count.wrapping_add(1);
        if let Some(mut stream) = stream {
            self.to_wake.extend(stream.reader().into_iter().chain(stream.waker));
        }
        let may_come_back = match why {
            Abandonment::Cancelled => false,
            Abandonment::Disconnected => is_cached,
            Abandonment::Failed(failure) => {
                replier.responder(self.pipe.frames()).fail(failure);
                false
            }
        };
        if let Some(cancellation) = cancellation.filter(|_| !may_come_back) {
            cancellation.set(&mut self.to_wake);
        }
    }

    /// Adds frames to the output, and leaves `frames` empty.
    #[inline]
    pub(super) fn queue(&mut self, frames: &mut Vec<u8>) {
        match self.socket {
            Socket::Broken => frames.clear(),
            _ => self.pipe.append(frames),
        }
    }

    /// Adds the pieces of a frame to the output, with no copy.
    pub(super) fn queue_pieces(&mut self, pieces: Vec<bytes::Bytes>) {
        if !matches!(self.socket, Socket::Broken) {
            pieces.into_iter().for_each(|piece| self.pipe.push(piece));
        }
    }

    /// Counts a large reply that nothing could hold back. Gives whether there is memory to keep it.
    pub(super) fn takes_large_reply(&mut self, len: usize, shared: &Shared) -> bool {
        let budget = &shared.budget;
        let is_unread =
            self.unread_replies >= UNREAD_REPLIES && self.unread_bytes >= budget.limits().server_bytes / 2;
        self.unread_replies += 1;
        self.unread_bytes = self.unread_bytes.saturating_add(len);
        !(budget.is_past_ceiling() || is_unread && budget.is_spent())
    }

    /// Whether so much is unsent that the connection's calls must not produce more yet.
    #[inline]
    pub(super) fn is_clogged(&self, shared: &Shared) -> bool {
        let (unsent, budget) = (self.pipe.kept(), &shared.budget);
        unsent >= budget.limits().connection_bytes || unsent >= GRANULE && budget.is_spent()
    }

    /// Whether a call of this method must wait before it starts.
    pub(super) fn holds_back(&self, method: usize, shared: &Shared) -> bool {
        self.is_clogged(shared)
            || shared.methods[method].has_large_replies.load(Relaxed) && shared.budget.is_spent_on_replies()
    }

    /// Whether another call may be read. A client that keeps to its window finds no room only while the
    /// server's budget is spent.
    #[inline]
    pub(super) fn has_room(&self, shared: &Shared) -> bool {
        let (load, unsent, limits) = (self.calls.all, self.pipe.kept(), shared.budget.limits());
        let cost = if self.window.is_some() { load.cost } else { load.cost + unsent as u64 };
        load.calls < limits.connection_calls
            && cost < limits.connection_bytes as u64
            && self.admitted_while_clogged <= limits.connection_calls.saturating_mul(2)
            && (load.bytes + unsent < GRANULE
                || !shared.budget.is_spent()
                || self.inbox >= GRANULE && self.account.has_overdraft())
    }

    /// The client's window, if it has one and has been told another.
    #[inline]
    pub(super) fn changed_window(&self, shared: &Shared) -> Option<Window> {
        let state = self.window.as_deref().filter(|_| self.socket != Socket::Broken)?;
        let (limits, one_way) = (shared.budget.limits(), self.calls.one_way);
        let bytes = if shared.budget.is_spent() { GRANULE } else { usize::MAX }.min(limits.connection_bytes);
        // The client forgets a one-way call once it is acknowledged, so those that have not run count here.
        let window = Window {
            calls: limits.connection_calls.saturating_sub(one_way.calls) as u64,
            bytes: (bytes as u64).saturating_sub(one_way.cost),
            acknowledged: state.acknowledged,
        };
        (state.told != Some(window)).then_some(window)
    }

    /// Whether the connection has work that only its host can do.
    #[inline]
    pub(super) fn needs_turn(&self, shared: &Shared) -> bool {
        let unsent = self.pipe.unsent();
        unsent > 0 && self.socket == Socket::Writable
            || self.fault.is_some()
            || self.awaited.room && self.has_room(shared)
            || self.awaited.quiet && self.calls.all.calls == 0 && unsent == 0
            || self.held.front().is_some_and(|call| !self.holds_back(call.method(), shared))
            // Nobody says when the budget is freed, so the host must set a timer.
            || (self.awaited.room || !self.held.is_empty()) && !self.awaited.budget && shared.budget.is_spent()
            || self.window.as_ref().is_some_and(|window| !window.is_scheduled)
                && self.changed_window(shared).is_some()
    }

    /// Writes until the socket is full, or all is sent, or others should have the lock.
    pub(super) fn transmit<E: Display>(
        &mut self,
        mut write: impl FnMut(&[&[u8]]) -> Result<usize, E>,
        shared: &Shared,
    ) {
        let mut total = 0;
        while self.pipe.unsent() > 0 && self.socket == Socket::Writable && total < WRITTEN_AT_ONCE {
            let written = self.pipe.poll_transmit().and_then(|ready| {
                let mut chunks = [&[][..]; GATHERED_CHUNKS];
                match chunks.iter_mut().zip(ready).map(|(place, chunk)| *place = chunk).count() {
                    // A security layer's handshake waits for the peer.
                    0 => Ok(0),
                    count => write(&chunks[..count]).map_err(connection_lost),
                }
            });
            match written {
                Ok(0) => self.socket = Socket::Full,
                Ok(count) => {
                    self.pipe.handle_sent(count);
                    total += count;
                }
                Err(error) => {
                    self.break_socket();
                    self.fault.get_or_insert(error);
                }
            }
        }
        if self.has_backlogged_streams && self.pipe.unsent() < STREAM_BACKLOG / 2 {
            self.has_backlogged_streams = false;
            self.wake_streams();
        }
        if total > 0 {
            self.sent += total as u64;
            self.unread_bytes = self.unread_bytes.saturating_sub(total.saturating_mul(QUEUED_PER_READ));
            if self.unread_bytes == 0 {
                self.unread_replies = 0;
            }
            shared.counters.bytes_sent.add(total);
        }
    }

    /// Drops the output, now and from now on.
    pub(super) fn break_socket(&mut self) {
        self.socket = Socket::Broken;
        self.pipe.discard_unsent();
    }

    #[cold]
    fn wake_streams(&mut self) {
        if self.calls.streams.calls > 0 {
            self.calls.select(|entry| {
                self.to_wake.extend(entry.stream.as_mut().and_then(|stream| stream.waker.take()));
                false
            });
        }
    }
}

pub(super) fn connection_lost(cause: impl Display) -> RpcError {
    RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown).because(cause)
}
