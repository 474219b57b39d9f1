//! The retry cache, by which an at-most-once call runs once however often it comes.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use rpc_proto::wire::{ClientId, Failure};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use crate::Instant;
use crate::pool::Answer;

/// What an entry is taken to cost beside its reply and its user's name.
const ENTRY_BYTES: usize = 384;
/// The id under which a client's floor is kept.
const FLOOR: u64 = u64::MAX;

/// Names a call across connections.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CacheKey {
    /// The user, so that nobody can read or block another's calls.
    pub user: Option<Arc<str>>,
    /// The client's id.
    pub client: ClientId,
    /// The call's id.
    pub call: u64,
}

impl CacheKey {
    fn entry_bytes(&self) -> usize {
        ENTRY_BYTES + self.user.as_deref().map_or(0, str::len)
    }
}

/// What to do with an at-most-once call.
#[derive(Debug)]
pub enum Lookup<'a, T> {
    /// Run it, and then call [`RetryCache::finish`].
    Run,
    /// It is running. Add what answers this copy here, and `finish` gives it back.
    Wait(&'a mut Vec<T>),
    /// It has run, and this was its answer.
    Replay(Arc<Answer>),
    /// Answer with this.
    Refuse(Failure<'static>),
}

/// The answers to at-most-once calls, bounded in bytes and time. It never forgets an entry early, unless
/// the client has said that it will not ask again.
#[derive(Debug)]
pub struct RetryCache<T> {
    max_bytes: usize,
    retention: Duration,
    bytes: usize,
    entries: BTreeMap<CacheKey, Entry<T>>,
    expiries: BTreeSet<(Instant, CacheKey)>,
}

#[derive(Debug)]
struct Entry<T> {
    method: usize,
    state: State<T>,
    bytes: usize,
    expires: Instant,
}

#[derive(Debug)]
enum State<T> {
    Running(Vec<T>),
    Ended(Arc<Answer>),
    /// Calls below this id are over for their client, and a late copy of one must not run.
    Floor(u64),
}

impl<T> RetryCache<T> {
    /// An empty cache.
    pub fn new(max_bytes: usize, retention: Duration) -> Self {
        Self { max_bytes, retention, bytes: 0, entries: BTreeMap::new(), expiries: BTreeSet::new() }
    }

    /// Looks up a call that is about to run. `method` is any number that tells methods apart, and `floor`
    /// is from the call's header, or zero.
    pub fn begin(&mut self, key: &CacheKey, method: usize, floor: u64, now: Instant) -> Lookup<'_, T> {
        while let Some((_, key)) = self.expiries.first().filter(|(expires, _)| *expires <= now).cloned() {
            self.remove(&key);
        }
        let refuse = |kind, message| Lookup::Refuse(Failure::not_run(kind, message));
        if key.call == FLOOR || key.call < self.raise_floor(key, floor.min(key.call), now) {
            return refuse(ErrorKind::Cancelled, "the client has given this call up");
        }
        if !self.entries.contains_key(key) {
            if self.bytes + key.entry_bytes() > self.max_bytes {
                return refuse(ErrorKind::Busy, "the retry cache is full");
            }
            let state = State::Running(Vec::new());
            self.insert(
                key.clone(),
                Entry { method, state, bytes: key.entry_bytes(), expires: Instant::NEVER },
            );
            return Lookup::Run;
        }
        match self.entries.get_mut(key).filter(|entry| entry.method == method).map(|entry| &mut entry.state) {
            Some(State::Running(waiting)) => Lookup::Wait(waiting),
            Some(State::Ended(answer)) => Lookup::Replay(answer.clone()),
            _ => refuse(ErrorKind::BadRequest, "a call of another method has had these ids"),
        }
    }

    /// Records how a call ended, and gives the copies that waited for it. A call that says that it did
    /// nothing is forgotten. If the answer does not fit, a later copy is told only that the call has run.
    pub fn finish(&mut self, key: &CacheKey, answer: &Arc<Answer>, now: Instant) -> Vec<T> {
        let Some(Entry { method, state: State::Running(waiting), .. }) = self.remove(key) else {
            return Vec::new();
        };
        let error = answer.ended.as_ref().err().map(RpcError::as_failure);
        if error.is_none_or(|error| error.outcome != Outcome::NotRun) {
            let bytes = key.entry_bytes()
                + answer.body.held()
                + error.map_or(0, |error| error.class.len() + error.message.len());
            let (answer, bytes) = if self.bytes + bytes <= self.max_bytes {
                (answer.clone(), bytes)
            } else {
                let lost = RpcError::new(ErrorKind::TooLarge, Outcome::Failed);
                (
                    Arc::new(
                        Err(lost.because("the call has run, but its reply did not fit the retry cache"))
                            .into(),
                    ),
                    key.entry_bytes(),
                )
            };
            self.insert(
                key.clone(),
                Entry { method, state: State::Ended(answer), bytes, expires: now + self.retention },
            );
        }
        waiting
    }

    /// How many bytes it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Forgets the client's ended calls below `floor`, and gives the highest floor that it has stated.
    fn raise_floor(&mut self, key: &CacheKey, floor: u64, now: Instant) -> u64 {
        let of = |call| CacheKey { call, ..key.clone() };
        let known = match self.entries.get(&of(FLOOR)) {
            Some(Entry { state: State::Floor(known), .. }) => *known,
            _ => 0,
        };
        if floor <= known {
            return known;
        }
        let ended =
            self.entries.range(of(0)..of(floor)).filter(|(_, entry)| matches!(entry.state, State::Ended(_)));
        let over: Vec<_> = ended.map(|(key, _)| key.clone()).chain([of(FLOOR)]).collect();
        let freed = over.iter().filter_map(|key| self.remove(key)).count();
        if freed > 0 || self.bytes + key.entry_bytes() <= self.max_bytes {
            let expires = now + self.retention;
            self.insert(
                of(FLOOR),
                Entry { method: 0, state: State::Floor(floor), bytes: key.entry_bytes(), expires },
            );
        }
        floor
    }

    fn insert(&mut self, key: CacheKey, entry: Entry<T>) {
        self.bytes += entry.bytes;
        self.expiries.extend(entry.expires.finite().map(|expires| (expires, key.clone())));
        self.entries.insert(key, entry);
    }

    fn remove(&mut self, key: &CacheKey) -> Option<Entry<T>> {
        let (key, entry) = self.entries.remove_entry(key)?;
        self.bytes -= entry.bytes;
        self.expiries.remove(&(entry.expires, key));
        Some(entry)
    }
}
