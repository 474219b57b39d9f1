//! `Pool`s and `Endpoint`s on a virtual clock, over a network that delays, cuts and swallows, while servers
//! crash, shut down and change roles, and clients rest and leave.
//!
//! Each seed is one world. `SIMULATION_CALLS` sets how many calls all the worlds make together, and
//! `SIMULATION_SEED` the first seed.
//!
//! The hosts in `clients` and `servers` run a machine only when its socket, its timer or a waker asks, so a
//! missed wake-up shows. To add a kind of call, declare and implement it in `services`, and list it in
//! `World::start_call`. `audit` has the checks of what callers were told.

mod audit;
mod clients;
mod connections;
mod network;
mod servers;
mod services;
mod tasks;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use audit::Record;
use clients::Caller;
use connections::Accepted;
use network::Link;
use rpc_sans_io::Instant;
use rpc_sans_io::wire::Dialect;
use servers::Server;
use tasks::{Runtime, Signal, Tasks};

const CALLS_PER_WORLD: usize = 1000;
const CLIENTS: usize = 3;
/// Servers listen on the ports below this.
const PORTS: usize = 3;
const RETENTION: Duration = Duration::from_secs(40);
/// The longest that a host takes to react to a socket, a timer or a waker.
const LATENCY: Duration = Duration::from_millis(2);

type Step = Box<dyn FnOnce(&mut World)>;

struct World {
    wire: Dialect,
    /// Whether one endpoint is behind every port and outlives restarts, as the retry cache of NameNodes does.
    shares_cache: bool,
    random: fastrand::Rng,
    now: Instant,
    /// What happens next, by its time and then in the order that it was planned.
    agenda: BTreeMap<(Instant, u64), Step>,
    planned: u64,
    runtime: Arc<Runtime>,
    signals: Receiver<Signal>,
    tasks: Tasks,
    /// Every client that there has been, and the indices of those that still make calls.
    callers: Vec<Caller>,
    present: [usize; CLIENTS],
    /// Every server that there has been, and the index of the one that listens on each port.
    servers: Vec<Server>,
    listening: [Option<usize>; PORTS],
    /// Every connection that there has been, and the server's end of those that are open.
    links: Vec<Link>,
    accepted: BTreeMap<usize, Accepted>,
    /// Every call, by the number that it carries.
    calls: Vec<Record>,
    /// How often each thing worth testing has happened.
    tally: BTreeMap<&'static str, u64>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let wire = if seed % 3 == 2 { Dialect::Hadoop } else { Dialect::Native };
        let (sender, signals) = channel();
        let mut world = Self {
            wire,
            shares_cache: wire == Dialect::Hadoop && random.bool(),
            runtime: Arc::new(Runtime::new(sender, random.fork())),
            random,
            now: Instant::ZERO,
            agenda: BTreeMap::new(),
            planned: 0,
            signals,
            tasks: Tasks::default(),
            callers: Vec::new(),
            present: [0; CLIENTS],
            servers: Vec::new(),
            listening: [None; PORTS],
            links: Vec::new(),
            accepted: BTreeMap::new(),
            calls: Vec::new(),
            tally: BTreeMap::new(),
        };
        (0..PORTS).for_each(|port| world.start_server(port));
        world.present = std::array::from_fn(|_| world.add_caller());
        world
    }

    /// Runs until nothing is left to happen, so that the last stray copy of a call has arrived.
    fn run(&mut self) {
        let span = self.pick(&[3_000, 20_000, 100_000]);
        let disturbances = self.random.usize(..80);
        self.scatter(CALLS_PER_WORLD * 4 / 5, span, Self::start_call);
        self.scatter(4, span, |world| world.start_burst(CALLS_PER_WORLD / 20));
        self.scatter(disturbances, span, Self::disturb);
        self.scatter(200, span, Self::probe_connection);
        self.scatter(200, span, Self::probe_caller);
        let end = self.now + Duration::from_secs(3600);
        for _ in 0..10_000_000 {
            let Some(((due, _), step)) = self.agenda.pop_first() else { return self.audit() };
            self.now = self.now.max(due);
            assert!(self.now < end, "the world never comes to rest");
            self.runtime.set_time(self.now);
            step(self);
            while let Ok(signal) = self.signals.try_recv() {
                self.handle_signal(signal);
            }
        }
        panic!("something spins at {:?}", self.now);
    }

    fn disturb(&mut self) {
        let (port, place) = (self.random.usize(..PORTS), self.random.usize(..CLIENTS));
        match self.random.u8(..16) {
            0 => self.crash(port),
            1 | 2 => self.shut_down(port),
            3 | 4 => self.stand_by(port),
            5 => self.replace_caller(place),
            6..9 => self.rest(self.present[place]),
            9 => self.break_a_link(false),
            _ => self.break_a_link(true),
        }
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Spawn(server, future) => self.spawn(server, future),
            Signal::Sleep(time, waker) => self.after(time, move |_| waker.wake()),
            Signal::Task(id) => self.wake_task(id),
            Signal::Connection(link) => self.wake_connection(link),
            Signal::Endpoint(server) => self.arm_endpoint(server),
            Signal::Answer(number) => self.wake_call(number),
            Signal::SocketDropped(link) => self.close_socket(link, network::CLIENT, false),
            Signal::Started { number, has_effect } => self.note_start(number, has_effect),
            Signal::Running(number, is_running) => self.calls[number].is_running = is_running,
            Signal::Uploaded(number, count) => self.note_upload(number, count),
            Signal::Note(what) => self.note(what),
        }
    }

    fn at(&mut self, time: Instant, step: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.agenda.insert((time.max(self.now), self.planned), Box::new(step));
    }

    fn after(&mut self, delay: Duration, step: impl FnOnce(&mut Self) + 'static) {
        self.at(self.now + delay, step);
    }

    /// Plans `count` steps for random times in the next `millis`.
    fn scatter(&mut self, count: usize, millis: u64, step: fn(&mut Self)) {
        for _ in 0..count {
            let delay = self.up_to(millis);
            self.after(delay, step);
        }
    }

    fn up_to(&mut self, millis: u64) -> Duration {
        Duration::from_micros(self.random.u64(..=millis * 1000))
    }

    fn delay(&mut self) -> Duration {
        tasks::delay(&mut self.random)
    }

    fn latency(&mut self) -> Duration {
        if self.random.bool() { Duration::ZERO } else { self.up_to(LATENCY.as_millis() as u64) }
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }
}

/// What must happen in any run. A simulation in which nothing fails would prove nothing.
const COVERED: &[&str] = &[
    "not run",
    "unknown",
    "failed",
    "cancelled",
    "timed out",
    "whole streams",
    "broken streams",
    "whole uploads",
    "cut uploads",
    "stopped uploads",
    "lost items",
    "feeds out of credit",
    "copies answered by a retry cache",
    "copies sent while the first ran",
    "idempotent repeats",
    "standby answers",
    "abandoned polls",
    "abandoned replies",
    "calls that expired unstarted",
    "acknowledged one-way calls",
    "doubted deliveries",
    "full queues",
    "full sockets",
    "pauses for the budget",
    "pauses without a window",
    "refused connections",
    "rests",
    "departures",
    "crashes",
    "clean shutdowns",
    "expired grace periods",
];

#[test]
fn calls_keep_their_promises_while_everything_fails() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.trim().parse().expect(name));
    let (first, calls) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_CALLS", 18_000));
    let (worlds, mut tally) = (u64::div_ceil(calls, CALLS_PER_WORLD as u64), BTreeMap::<_, u64>::new());
    let mut failed = Vec::new();
    for seed in first..first + worlds {
        let world = std::panic::catch_unwind(|| {
            let mut world = World::new(seed);
            world.run();
            world.tally
        });
        match world {
            Ok(counts) => {
                counts.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count)
            }
            Err(_) => {
                eprintln!("seed {seed} failed: repeat it with SIMULATION_SEED={seed} SIMULATION_CALLS=1");
                failed.push(seed);
            }
        }
    }
    println!("{calls} calls in {worlds} worlds: {tally:#?}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    if worlds >= 18 {
        assert!(tally["succeeded"] > calls / 2);
        COVERED.iter().for_each(|what| assert!(tally.contains_key(what), "there were no {what}"));
    }
}
