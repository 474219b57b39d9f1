//! The retry cache, by which an at-most-once call runs once however often it comes.
//!
//! It never forgets early that a call has run, unless the client has said that it will not ask again. When
//! it is full it gives up replies, the oldest of the user who has most, and keeps one bit for each such
//! call. What cannot be given up is limited too: a user may hold only as much of it as is still free.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::task::Waker;
use core::time::Duration;

use rpc_proto::wire::{ClientId, Failure};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::sync::Cancellation;
use crate::Instant;
use crate::pool::Answer;

/// What an entry is taken to cost beside its reply and its user's name.
const ENTRY_BYTES: usize = 384;
/// How many consecutive call ids one entry has bits for.
const BLOCK: u64 = 512;

type User = Option<Arc<str>>;

/// Names a call across connections.
#[derive(Clone, Debug)]
pub(super) struct CallKey {
    /// The user, so that nobody can read or block another's calls.
    pub(super) user: User,
    pub(super) client: ClientId,
    pub(super) call: u64,
}

/// An attempt at an at-most-once call that is about to run.
pub(super) struct Attempt {
    /// Any number that tells methods apart.
    pub(super) method: usize,
    /// The client will not send a call with a lower id again.
    pub(super) floor: u64,
    pub(super) deadline: Instant,
    /// Whether an earlier attempt may have run so long ago that it has been forgotten.
    pub(super) is_late_retry: bool,
}

/// What to do with an attempt.
pub(super) enum Lookup<'a, T> {
    /// Run it, and then call [`RetryCache::finish`].
    Run(Arc<Cancellation>),
    /// The call is running. Add what answers this attempt to the list, and `finish` gives it back.
    Wait(Arc<Cancellation>, &'a mut Vec<T>),
    /// The call has run, and this was its answer.
    Replay(Arc<Answer>),
    Refuse(Failure<'static>),
}

pub(super) struct RetryCache<T> {
    max_bytes: usize,
    retention: Duration,
    total: Usage,
    entries: BTreeMap<Key, Entry<T>>,
    expiries: BTreeSet<(Instant, Key)>,
    users: BTreeMap<User, UserShare>,
    /// The users who have replies, by the bytes of those.
    heaviest: BTreeSet<(usize, User)>,
    /// The time that the host was last told, and its waker.
    timer: Option<(Instant, Waker)>,
    to_wake: Vec<Waker>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    client: ClientId,
    user: User,
    subject: Subject,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Call(u64),
    /// The calls whose ids, divided by [`BLOCK`], give this.
    Block(u64),
    Floor,
}

struct Entry<T> {
    value: Value<T>,
    bytes: usize,
    expires: Instant,
}

enum Value<T> {
    Running(Box<Running<T>>),
    Answered {
        method: usize,
        answer: Arc<Answer>,
    },
    /// A bit for each call of a block that has run, and whose reply was given up.
    Ran(Box<[u64; BLOCK as usize / 64]>),
    /// Calls below this id are over for their client, and a late copy of one must not run.
    Floor(u64),
}

struct Running<T> {
    method: usize,
    deadline: Instant,
    cancellation: Arc<Cancellation>,
    waiting: Vec<T>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// The bytes of entries that hold a reply, and so can be given up.
    replies: usize,
    /// The bytes of all the others.
    pinned: usize,
}

#[derive(Default)]
struct UserShare {
    usage: Usage,
    /// The calls whose replies are kept, by when they expire.
    replies: BTreeSet<(Instant, ClientId, Subject)>,
}

impl CallKey {
    fn about(&self, subject: Subject) -> Key {
        Key { client: self.client, user: self.user.clone(), subject }
    }

    fn entry_bytes(&self) -> usize {
        ENTRY_BYTES + self.user.as_deref().map_or(0, str::len)
    }

    /// The word of its block that has the call's bit, and that bit.
    fn bit(&self) -> (usize, u64) {
        ((self.call % BLOCK / 64) as usize, 1 << (self.call % 64))
    }
}

impl<T> RetryCache<T> {
    pub(super) fn new(max_bytes: usize, retention: Duration) -> Self {
        Self {
            max_bytes,
            retention,
            total: Usage::default(),
            entries: BTreeMap::new(),
            expiries: BTreeSet::new(),
            users: BTreeMap::new(),
            heaviest: BTreeSet::new(),
            timer: None,
            to_wake: Vec::new(),
        }
    }

    pub(super) fn begin(&mut self, call: &CallKey, attempt: Attempt, now: Instant) -> Lookup<'_, T> {
        self.handle_timeout(now);
        let refuse = |kind, cause| Lookup::Refuse(Failure::not_run(kind, cause));
        if call.call < self.raise_floor(call, attempt.floor.min(call.call), now) {
            return refuse(ErrorKind::Cancelled, "the client has given this call up");
        }
        let key = call.about(Subject::Call(call.call));
        if self.entries.contains_key(&key) {
            return match self.entries.get_mut(&key).map(|entry| &mut entry.value) {
                Some(Value::Running(running)) if running.method == attempt.method => {
                    Lookup::Wait(running.cancellation.clone(), &mut running.waiting)
                }
                Some(Value::Answered { method, answer }) if *method == attempt.method => {
                    Lookup::Replay(answer.clone())
                }
                _ => refuse(ErrorKind::BadRequest, "a call of another method has had these ids"),
            };
        }
        if self.has_run(call) {
            let cause = "the call has run, but the retry cache had no room to keep its reply";
            return Lookup::Refuse(Failure::new(ErrorKind::TooLarge, Outcome::Failed, cause));
        }
        if attempt.is_late_retry {
            let cause =
                "the retry came after so long a silence that the call may have run and been forgotten";
            return Lookup::Refuse(Failure::new(ErrorKind::Other, Outcome::Unknown, cause));
        }
        if !self.may_pin(call) {
            return refuse(ErrorKind::Busy, "this user's share of the retry cache is full");
        }
        let Attempt { method, deadline, .. } = attempt;
        let cancellation = Arc::new(Cancellation::default());
        let running = Running { method, deadline, cancellation: cancellation.clone(), waiting: Vec::new() };
        let expires = deadline.min(self.next_look(now));
        self.insert(
            key,
            Entry { value: Value::Running(Box::new(running)), bytes: call.entry_bytes(), expires },
        );
        self.make_room();
        Lookup::Run(cancellation)
    }

    /// Records how a call ended, and gives the attempts that waited for it. A call that says that it did
    /// nothing is forgotten.
    pub(super) fn finish(&mut self, call: &CallKey, answer: &Arc<Answer>, now: Instant) -> Vec<T> {
        let key = call.about(Subject::Call(call.call));
        let Some(Entry { value: Value::Running(running), .. }) = self.remove(&key) else { return Vec::new() };
        let error = answer.ended.as_ref().err().map(RpcError::as_failure);
        if error.is_none_or(|error| error.outcome != Outcome::NotRun) {
            let words = error.map_or(0, |error| error.class.len() + error.message.len());
            let (bytes, expires) = (call.entry_bytes() + answer.body.held() + words, now + self.retention);
            if bytes > self.max_bytes - self.total.pinned.min(self.max_bytes) {
                self.note_run(call, expires);
            } else {
                let value = Value::Answered { method: running.method, answer: answer.clone() };
                self.insert(key, Entry { value, bytes, expires });
            }
            self.make_room();
        }
        running.waiting
    }

    /// Forgets what has expired, and cancels the running calls that no caller can come back for.
    pub(super) fn handle_timeout(&mut self, now: Instant) {
        while let Some((_, key)) = self.expiries.first().filter(|(expires, _)| *expires <= now).cloned() {
            let Some(mut entry) = self.remove(&key) else { break };
            if let Value::Running(running) = &entry.value {
                entry.expires = running.deadline.min(self.next_look(now));
                if running.deadline <= now || !running.cancellation.has_attempts() {
                    running.cancellation.set(&mut self.to_wake);
                    entry.expires = Instant::NEVER;
                }
                self.insert(key, entry);
            }
        }
    }

    /// The next expiry. `waker` is among [`take_wakers`](Self::take_wakers) once there is an earlier one.
    pub(super) fn poll_timeout(&mut self, waker: &Waker) -> Option<Instant> {
        let due = self.expiries.first().map(|&(expires, _)| expires);
        self.timer = Some((due.unwrap_or(Instant::NEVER), waker.clone()));
        due
    }

    pub(super) fn take_wakers(&mut self) -> Vec<Waker> {
        core::mem::take(&mut self.to_wake)
    }

    pub(super) fn bytes(&self) -> usize {
        self.total.replies + self.total.pinned
    }

    /// When to ask again whether anybody waits for a running call.
    fn next_look(&self, now: Instant) -> Instant {
        now + self.retention.max(Duration::from_secs(1))
    }

    fn has_run(&self, call: &CallKey) -> bool {
        let (word, bit) = call.bit();
        let block = self.entries.get(&call.about(Subject::Block(call.call / BLOCK)));
        matches!(block, Some(Entry { value: Value::Ran(bits), .. }) if bits[word] & bit != 0)
    }

    /// Keeps the fact that a call has run until `expires` at least.
    fn note_run(&mut self, call: &CallKey, expires: Instant) {
        let key = call.about(Subject::Block(call.call / BLOCK));
        let (mut bits, expires) = match self.remove(&key) {
            Some(Entry { value: Value::Ran(bits), expires: old, .. }) => (bits, old.max(expires)),
            _ => (Box::default(), expires),
        };
        let (word, bit) = call.bit();
        bits[word] |= bit;
        self.insert(key, Entry { value: Value::Ran(bits), bytes: call.entry_bytes(), expires });
    }

    /// Whether the call's user may have another entry that cannot be given up.
    fn may_pin(&self, call: &CallKey) -> bool {
        let own = self.users.get(&call.user).map_or(0, |share| share.usage.pinned);
        own + call.entry_bytes() <= self.max_bytes.saturating_sub(self.total.pinned)
    }

    /// Gives up replies until the cache is within its limit.
    fn make_room(&mut self) {
        while self.bytes() > self.max_bytes
            && let Some((_, user)) = self.heaviest.last()
            && let Some(&(expires, client, Subject::Call(call))) = self.users[user].replies.first()
        {
            let call = CallKey { user: user.clone(), client, call };
            self.remove(&call.about(Subject::Call(call.call)));
            self.note_run(&call, expires);
        }
    }

    /// Forgets the client's calls below `floor`, and gives the highest floor that it has stated.
    fn raise_floor(&mut self, call: &CallKey, floor: u64, now: Instant) -> u64 {
        let key = call.about(Subject::Floor);
        let known = match self.entries.get(&key) {
            Some(Entry { value: Value::Floor(known), .. }) => *known,
            _ => 0,
        };
        if floor <= known {
            return known;
        }
        let calls = self.entries.range(call.about(Subject::Call(known))..call.about(Subject::Call(floor)));
        let blocks = call.about(Subject::Block(0))..call.about(Subject::Block(floor / BLOCK));
        let mut over = alloc::vec![key.clone()];
        for (key, entry) in calls.chain(self.entries.range(blocks)) {
            match &entry.value {
                Value::Running(running) => running.cancellation.set(&mut self.to_wake),
                _ => over.push(key.clone()),
            }
        }
        let freed = over.iter().filter_map(|key| self.remove(key)).count();
        if freed > 0 || self.may_pin(call) {
            let (bytes, expires) = (call.entry_bytes(), now + self.retention);
            self.insert(key, Entry { value: Value::Floor(floor), bytes, expires });
            self.make_room();
        }
        floor
    }

    fn insert(&mut self, key: Key, entry: Entry<T>) {
        self.count(&key, &entry, true);
        if let Some(expires) = entry.expires.finite() {
            self.expiries.insert((expires, key.clone()));
            self.to_wake.extend(self.timer.take_if(|(due, _)| expires < *due).map(|(_, waker)| waker));
        }
        self.entries.insert(key, entry);
    }

    fn remove(&mut self, key: &Key) -> Option<Entry<T>> {
        let (key, entry) = self.entries.remove_entry(key)?;
        self.count(&key, &entry, false);
        self.expiries.remove(&(entry.expires, key));
        Some(entry)
    }

    /// Counts an entry that `is_added`, or one that is removed, in the totals and in its user's share.
    fn count(&mut self, key: &Key, entry: &Entry<T>, is_added: bool) {
        let share = self.users.entry(key.user.clone()).or_default();
        let change =
            |bytes: &mut usize| *bytes = if is_added { *bytes + entry.bytes } else { *bytes - entry.bytes };
        if matches!(entry.value, Value::Answered { .. }) {
            self.heaviest.remove(&(share.usage.replies, key.user.clone()));
            [&mut share.usage.replies, &mut self.total.replies].into_iter().for_each(change);
            let reply = (entry.expires, key.client, key.subject);
            let _ = if is_added { share.replies.insert(reply) } else { share.replies.remove(&reply) };
            self.heaviest.extend((share.usage.replies > 0).then(|| (share.usage.replies, key.user.clone())));
        } else {
            [&mut share.usage.pinned, &mut self.total.pinned].into_iter().for_each(change);
        }
        if share.usage.replies + share.usage.pinned == 0 {
            self.users.remove(&key.user);
        }
    }
}

#[cfg(test)]
mod tests;
