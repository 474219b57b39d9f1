//! Spreads calls over a list's servers, and over all the addresses of its names.
//!
//! A list's *replicas* are what its entries stand for at present. A call starts with a snapshot of them as its
//! own list of servers, so retries, failover and the at-most-once rules work on it as on any other list.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use core::time::Duration;

use rpc_proto::{ErrorKind, RpcError};

use super::call::Call;
use super::settings::Servers;
use super::{Action, Answer, LinkId, Options, Pool, Request, Ticket};
use crate::Instant;
use crate::transport::Address;

/// How long a replica that has failed is left out before it is probed, and how long a probe may take.
const LEFT_OUT: Duration = Duration::from_secs(2);
/// How long the addresses of a name are used before it is looked up again.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(4);
/// A replica's recorded latency halves in this time without a call, so that a slow one gets another chance.
const HALF_LIFE_MS: u32 = 1000;
/// Latencies that differ by less than this, or by less than a factor of two, count as equal.
const NOISE_MICROS: u32 = 1000;

/// One address of one entry of a list, and how it has been doing.
///
/// Only the pool uses the counts. They are atomics because the snapshots share them, and a pool is `Send`.
#[derive(Debug)]
pub(super) struct Replica {
    address: Arc<Address>,
    /// For a name that has been looked up, the one of its addresses that this replica is.
    pub(super) ip: Option<SocketAddr>,
    in_flight: AtomicUsize,
    /// A moving average, and the [`millis`] of its last change.
    latency_micros: AtomicU32,
    measured_at: AtomicU32,
    /// Zero while it works. Otherwise the [`millis`] at which it last failed or was probed.
    failed_at: AtomicU32,
}

/// Counts a call's attempt as in flight on its replica, for as long as it lives.
pub(super) struct InFlight(Arc<Replica>);

/// The balancers of the lists in use, each under the address in memory of its list.
#[derive(Default)]
pub(super) struct Balancers {
    by_list: BTreeMap<usize, Balancer>,
    /// At this many, those whose lists are gone are removed.
    sweep_at: usize,
}

struct Balancer {
    /// Keeps the key from being used for another list.
    list: Weak<Servers>,
    entries: Vec<Entry>,
    snapshot: Arc<Servers>,
    /// The options of the last call, and the same with the snapshot as their servers.
    recent: Option<(Weak<Options>, Arc<Options>)>,
    next_lookup: Instant,
}

struct Entry {
    address: Arc<Address>,
    found: Vec<SocketAddr>,
    /// The number of the look-up that is under way.
    lookup: Option<LinkId>,
}

/// A time in 32 bits, never zero. Only differences matter, so it may wrap.
fn millis(now: Instant) -> u32 {
    (now - Instant::ZERO).as_millis() as u32 | 1
}

impl Replica {
    pub(super) fn has_failed(&self) -> bool {
        self.failed_at.load(Relaxed) != 0
    }

    pub(super) fn note_failure(&self, now: Instant) {
        self.failed_at.store(millis(now), Relaxed);
    }

    /// Notes that it has run a call, which `took` this long if that says anything of its speed.
    pub(super) fn note_success(&self, took: Option<Duration>, now: Instant) {
        self.failed_at.store(0, Relaxed);
        if let Some(took) = took {
            let (old, new) = (self.latency(now), took.as_micros().try_into().unwrap_or(u32::MAX));
            self.latency_micros.store(old - old / 4 + new / 4, Relaxed);
            self.measured_at.store(millis(now), Relaxed);
        }
    }

    fn latency(&self, now: Instant) -> u32 {
        let half_lives = millis(now).wrapping_sub(self.measured_at.load(Relaxed)) / HALF_LIFE_MS;
        self.latency_micros.load(Relaxed).checked_shr(half_lives).unwrap_or(0)
    }

    fn is_due_a_probe(&self, now: Instant) -> bool {
        self.has_failed()
            && millis(now).wrapping_sub(self.failed_at.load(Relaxed)) >= LEFT_OUT.as_millis() as u32
    }

    /// Whether a new call can expect to end sooner here than on `other`.
    fn is_lighter_than(&self, other: &Self, now: Instant) -> bool {
        let [own, others] = [self, other].map(|replica| u64::from(replica.latency(now).max(NOISE_MICROS)));
        let [own, others] = if own.max(others) < 2 * own.min(others) { [1, 1] } else { [own, others] };
        let calls = |replica: &Self| replica.in_flight.load(Relaxed) as u64 + 1;
        calls(self).saturating_mul(own) < calls(other).saturating_mul(others)
    }
}

impl InFlight {
    pub(super) fn new(replica: &Arc<Replica>) -> Self {
        replica.in_flight.fetch_add(1, Relaxed);
        Self(replica.clone())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}

impl Balancers {
    fn of(&mut self, list: &Arc<Servers>) -> &mut Balancer {
        if self.by_list.len() >= self.sweep_at {
            self.by_list.retain(|_, balancer| balancer.list.strong_count() > 0);
            self.sweep_at = 2 * self.by_list.len() + 16;
        }
        self.by_list.entry(Arc::as_ptr(list).addr()).or_insert_with(|| {
            let mut balancer = Balancer {
                list: Arc::downgrade(list),
                entries: Vec::new(),
                snapshot: Servers::new(Vec::new()),
                recent: None,
                next_lookup: Instant::ZERO,
            };
            balancer.set_entries(list.list.iter().cloned());
            balancer
        })
    }

    /// Takes the result of a look-up, if that is a balancer's. With no address, the old ones stay.
    pub(super) fn handle_resolved(&mut self, lookup: LinkId, found: &[SocketAddr]) {
        for balancer in self.by_list.values_mut() {
            let Some(entry) = balancer.entries.iter_mut().find(|entry| entry.lookup == Some(lookup)) else {
                continue;
            };
            entry.lookup = None;
            if !found.is_empty() {
                entry.found = found.into();
                entry.found.sort_unstable();
                entry.found.dedup();
                balancer.take_snapshot();
            }
        }
    }
}

impl Balancer {
    fn set_entries(&mut self, addresses: impl Iterator<Item = Arc<Address>>) {
        let mut old: BTreeMap<_, _> =
            self.entries.drain(..).map(|entry| (entry.address.clone(), entry)).collect();
        let entry =
            |address| old.remove(&address).unwrap_or(Entry { address, found: Vec::new(), lookup: None });
        self.entries = addresses.map(entry).collect();
        self.next_lookup = Instant::ZERO;
        self.take_snapshot();
    }

    /// Lists the replicas anew. Those that stay keep their counts.
    fn take_snapshot(&mut self) {
        let old: BTreeMap<_, _> =
            self.snapshot.replicas.iter().map(|old| ((&old.address, old.ip), old)).collect();
        let mut replicas = Vec::new();
        for Entry { address, found, .. } in &self.entries {
            // Until a name has been looked up it is one replica, whose connections look it up themselves.
            for ip in found.iter().copied().map(Some).chain(found.is_empty().then_some(None)) {
                replicas.push(old.get(&(address, ip)).map(|&old| old.clone()).unwrap_or_else(|| {
                    let (in_flight, [latency_micros, measured_at, failed_at]) = Default::default();
                    Arc::new(Replica {
                        address: address.clone(),
                        ip,
                        in_flight,
                        latency_micros,
                        measured_at,
                        failed_at,
                    })
                }));
            }
        }
        let list = replicas.iter().map(|replica| replica.address.clone()).collect();
        self.snapshot = Arc::new(Servers { list, active: AtomicUsize::new(0), replicas });
        self.recent = None;
    }

    /// A copy of `options` whose servers are the replicas.
    fn options_for(&mut self, options: &Arc<Options>) -> Arc<Options> {
        if let Some((_, copy)) =
            self.recent.as_ref().filter(|(recent, _)| recent.as_ptr() == Arc::as_ptr(options))
        {
            return copy.clone();
        }
        let mut copy = Options::clone(options);
        copy.servers = self.snapshot.clone();
        self.recent.insert((Arc::downgrade(options), Arc::new(copy))).1.clone()
    }
}

impl<X> Pool<X> {
    /// Replaces the list of servers that `options` has, for all the options that share it. Gives `false`, and
    /// does nothing, unless the pool [balances](super::Settings::balances).
    pub fn replace_servers(&mut self, options: &Options, servers: Vec<Address>) -> bool {
        if self.settings.balances {
            self.balancers.of(&options.servers).set_entries(servers.into_iter().map(Arc::new));
        }
        self.settings.balances
    }

    /// Gives a new call the replicas as its servers, and gives the place of the one that it should try first.
    pub(super) fn balance(&mut self, request: &mut Request) -> usize {
        let balancer = self.balancers.of(&request.options.servers);
        if self.settings.resolves_names && balancer.next_lookup <= self.now {
            balancer.next_lookup = self.now + LOOKUP_INTERVAL;
            for entry in balancer.entries.iter_mut().filter(|entry| entry.lookup.is_none()) {
                if let Address::Name { host, port } = &*entry.address {
                    self.serial += 1;
                    let link = *entry.lookup.insert(LinkId(self.serial));
                    self.actions.push_back(Action::Resolve { link, host: host.clone(), port: *port });
                }
            }
        }
        request.options = balancer.options_for(&request.options);
        let replicas = &request.options.servers.replicas;
        if let Some(replica) = replicas.iter().find(|replica| replica.is_due_a_probe(self.now)) {
            self.probe(replica, &request.options);
        }
        choose(replicas, &mut self.random, self.now)
    }

    /// Asks a replica that has failed whether it is back. A call of the user's could be lost on a frozen one.
    fn probe(&mut self, replica: &Arc<Replica>, like: &Options) {
        replica.note_failure(self.now);
        let servers = Servers {
            list: vec![replica.address.clone()],
            active: AtomicUsize::new(0),
            replicas: vec![replica.clone()],
        };
        let mut options = like.for_same_connection();
        options.servers = Arc::new(servers);
        let Ok(request) = Request::probe(self.settings.wire, Arc::new(options)) else { return };
        let (client, id) = self.take_id();
        let mut call = Call::new(request, client, id, self.now + LEFT_OUT, 0);
        call.attempts.is_probe = true;
        let ticket = self.insert(call);
        self.place(ticket);
    }

    /// Forgets a probe. Any answer shows that its replica is back, even that it lacks the probe's method.
    pub(super) fn end_probe(&mut self, ticket: Ticket, answer: &Answer) {
        use ErrorKind::{
            Closing, ConnectionLost, Standby, TimedOut, Unauthenticated, Unreachable, WrongPeer,
        };
        let kind = answer.ended.as_ref().err().map(RpcError::kind);
        let is_back = !matches!(
            kind,
            Some(Closing | ConnectionLost | Standby | TimedOut | Unauthenticated | Unreachable | WrongPeer)
        );
        if let Some(replica) =
            self.remove(ticket, |call| call.replica().cloned()).flatten().filter(|_| is_back)
        {
            replica.note_success(None, self.now);
        }
    }
}

/// The lighter of two random replicas that work.
fn choose(replicas: &[Arc<Replica>], random: &mut fastrand::Rng, now: Instant) -> usize {
    let working = || (0..replicas.len()).filter(|&place| !replicas[place].has_failed());
    match working().count() {
        0 => random.usize(..replicas.len().max(1)),
        count => {
            let first = random.usize(..count);
            let second = (first + random.usize(1..count.max(2))) % count;
            let [first, second] = [first, second].map(|nth| working().nth(nth).unwrap_or(0));
            if replicas[second].is_lighter_than(&replicas[first], now) { second } else { first }
        }
    }
}
