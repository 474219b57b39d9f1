//! Pools and servers on a network that delays, cuts and swallows, while servers restart and change roles.
//!
//! Each seed is one world. `SIMULATION_CALLS` sets how many calls all the worlds make together, and
//! `SIMULATION_SEED` the first seed.

mod clients;
mod network;
mod servers;

use std::collections::BTreeMap;
use std::time::Duration;

use clients::{Caller, Record};
use network::Connection;
use rpc_sans_io::admission::RetryCache;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{Instant, RemoteError, service};
use servers::{Node, Recipient};

const CALLS_PER_WORLD: usize = 1000;
const CLIENTS: usize = 3;
const SERVERS: usize = 3;
const RETENTION: Duration = Duration::from_secs(16);

/// Every call carries its number, by which the servers count how often it runs.
#[service(wires(native, writable))]
trait Ledger {
    fn unmarked(&self, number: i32, padding: &[u8]) -> Result<i32, RemoteError>;
    #[idempotent]
    fn idempotent(&self, number: i32, padding: &[u8]) -> Result<i32, RemoteError>;
    #[at_most_once]
    fn at_most_once(&self, number: i32, padding: &[u8]) -> Result<i32, RemoteError>;
}

#[service]
trait Feed {
    #[one_way]
    fn one_way(&self, number: i32, padding: &[u8]);
    fn stream(
        &self,
        number: i32,
        padding: &[u8],
    ) -> impl Iterator<Item = Result<(u32, Vec<u8>), RemoteError>>;
}

/// How many items the stream of a call has.
fn stream_len(number: usize) -> u32 {
    number as u32 % 23
}

type Task = Box<dyn FnOnce(&mut World)>;

struct World {
    wire: Dialect,
    random: fastrand::Rng,
    now: Instant,
    /// What happens next, by its time and then in the order that it was planned.
    agenda: BTreeMap<(Instant, u64), Task>,
    planned: u64,
    callers: Vec<Caller>,
    nodes: Vec<Node>,
    /// One for each server. Hadoop's servers share the first, which outlives them, as NameNodes do.
    caches: Vec<RetryCache<Recipient>>,
    connections: Vec<Connection>,
    calls: Vec<Record>,
    /// How often each thing worth testing has happened.
    tally: BTreeMap<&'static str, u64>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let wire = if seed % 3 == 2 { Dialect::Hadoop } else { Dialect::Native };
        Self {
            wire,
            callers: (0..CLIENTS).map(|_| Caller::new(wire, &mut random)).collect(),
            nodes: (0..SERVERS).map(|_| Node::new(&mut random)).collect(),
            caches: (0..SERVERS).map(|_| servers::new_cache(&mut random)).collect(),
            random,
            now: Instant::ZERO,
            agenda: BTreeMap::new(),
            planned: 0,
            connections: Vec::new(),
            calls: Vec::new(),
            tally: BTreeMap::new(),
        }
    }

    /// Runs until nothing is left to happen, so that the last stray copy of a call has arrived.
    fn run(&mut self) {
        let span = [3_000, 20_000, 100_000][self.random.usize(..3)];
        for _ in 0..CALLS_PER_WORLD {
            let delay = self.up_to(span);
            self.after(delay, Self::start_call);
        }
        for _ in 0..self.random.usize(..80) {
            let delay = self.up_to(span);
            self.after(delay, Self::disturb);
        }
        for _ in 0..10_000_000 {
            let timers = self.callers.iter().filter_map(|caller| caller.pool.poll_timeout());
            let Some(next) = timers.chain(self.agenda.keys().next().map(|&(at, _)| at)).min() else {
                return self.audit();
            };
            self.now = self.now.max(next);
            if let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= self.now) {
                entry.remove()(self);
            }
            (0..CLIENTS).for_each(|caller| self.turn(caller));
        }
        panic!("the world never comes to rest");
    }

    fn disturb(&mut self) {
        let node = self.random.usize(..SERVERS);
        match self.random.u8(..12) {
            0 => self.crash(node),
            1 => self.go_away(node),
            2 | 3 => self.stand_by(node),
            4 => self.break_a_connection(false),
            _ => self.break_a_connection(true),
        }
    }

    fn at(&mut self, time: Instant, task: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.agenda.insert((time, self.planned), Box::new(task));
    }

    fn after(&mut self, delay: Duration, task: impl FnOnce(&mut Self) + 'static) {
        self.at(self.now + delay, task);
    }

    fn up_to(&mut self, millis: u64) -> Duration {
        Duration::from_micros(self.random.u64(..=millis * 1000))
    }

    /// Mostly short, and now and then long.
    fn delay(&mut self) -> Duration {
        let longest = if self.one_in(100) { 1500 } else { 10 };
        self.up_to(longest)
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }
}

#[test]
fn calls_keep_their_promises_while_everything_fails() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.trim().parse().expect(name));
    let (first, calls) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_CALLS", 18_000));
    let (worlds, mut tally) = (u64::div_ceil(calls, CALLS_PER_WORLD as u64), BTreeMap::<_, u64>::new());
    for seed in first..first + worlds {
        let world = std::panic::catch_unwind(|| {
            let mut world = World::new(seed);
            world.run();
            world.tally
        });
        let Ok(counts) = world else {
            panic!("seed {seed} failed: repeat it with SIMULATION_SEED={seed} SIMULATION_CALLS=1");
        };
        counts.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
    }
    println!("{calls} calls in {worlds} worlds: {tally:#?}");
    // A simulation in which nothing fails, or nothing works, would prove nothing.
    if worlds >= 18 {
        assert!(tally["succeeded"] > calls / 2);
        for what in [
            "not run",
            "unknown",
            "failed",
            "cancelled",
            "timed out",
            "whole streams",
            "broken streams",
            "lost items",
            "streams out of credit",
            "replayed copies",
            "waiting copies",
            "idempotent repeats",
            "crashes",
            "standby answers",
        ] {
            assert!(tally.contains_key(what), "there were no {what}");
        }
    }
}
