//! The executor, and how handlers and wakers reach the world.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use rpc_sans_io::Instant;

use super::{PORTS, World};

type BoxFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A message to the world, which handles it at the end of the present step.
pub(super) enum Signal {
    /// Run this on the executor of the server with this index.
    Spawn(usize, BoxFuture),
    Sleep(Duration, Waker),
    /// The wakers of a task, of a link's `Connection`, of a server's timer and of a client's call.
    Task(u64),
    Connection(usize),
    Endpoint(usize),
    Answer(usize),
    /// A pool has dropped its end of this link.
    SocketDropped(usize),
    /// A handler has started. It has no effect if it answers that it did nothing.
    Started {
        number: usize,
        has_effect: bool,
    },
    /// A handler that answers later is at work on this call, or no longer.
    Running(usize, bool),
    /// The handler of this call has seen its upload end cleanly, after so many items.
    Uploaded(usize, u32),
    Note(&'static str),
}

/// What handlers share with the world. They assert nothing, since an endpoint would catch the panic.
pub(super) struct Runtime {
    signals: Sender<Signal>,
    now: Mutex<Instant>,
    random: Mutex<fastrand::Rng>,
    pub(super) is_standby: [AtomicBool; PORTS],
}

impl Runtime {
    pub(super) fn new(signals: Sender<Signal>, random: fastrand::Rng) -> Self {
        Self { signals, now: Mutex::default(), random: random.into(), is_standby: Default::default() }
    }

    pub(super) fn now(&self) -> Instant {
        *self.now.lock().unwrap()
    }

    pub(super) fn set_time(&self, now: Instant) {
        *self.now.lock().unwrap() = now;
    }

    pub(super) fn send(&self, signal: Signal) {
        // The receiver is gone only while a world is dropped.
        let _ = self.signals.send(signal);
    }

    /// A waker that sends what `signal` makes.
    pub(super) fn waker(&self, signal: impl Fn() -> Signal + Send + Sync + 'static) -> Waker {
        Arc::new(Notice(self.signals.clone(), signal)).into()
    }

    pub(super) fn one_in(&self, count: u32) -> bool {
        self.random.lock().unwrap().u32(..count) == 0
    }

    /// Waits for `factor` times a random [`delay`].
    pub(super) async fn work(&self, factor: u32) {
        let time = delay(&mut self.random.lock().unwrap()) * factor;
        let (until, mut is_planned) = (self.now() + time, false);
        poll_fn(|cx| {
            if self.now() >= until {
                return Poll::Ready(());
            }
            if !std::mem::replace(&mut is_planned, true) {
                self.send(Signal::Sleep(time, cx.waker().clone()));
            }
            Poll::Pending
        })
        .await
    }
}

/// Mostly short, and now and then long.
pub(super) fn delay(random: &mut fastrand::Rng) -> Duration {
    let longest = if random.u8(..100) == 0 { 1_500_000 } else { 10_000 };
    Duration::from_micros(random.u64(..=longest))
}

struct Notice<F>(Sender<Signal>, F);

impl<F: Fn() -> Signal> Wake for Notice<F> {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(self.1());
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    running: BTreeMap<u64, Task>,
    spawned: u64,
}

struct Task {
    server: usize,
    future: BoxFuture,
    waker: Waker,
    is_woken: bool,
}

impl Tasks {
    pub(super) fn count(&self, server: usize) -> usize {
        self.running.values().filter(|task| task.server == server).count()
    }

    pub(super) fn drop_all(&mut self, server: usize) {
        self.running.retain(|_, task| task.server != server);
    }
}

impl World {
    pub(super) fn spawn(&mut self, server: usize, future: BoxFuture) {
        self.tasks.spawned += 1;
        let id = self.tasks.spawned;
        let waker = self.runtime.waker(move || Signal::Task(id));
        self.tasks.running.insert(id, Task { server, future, waker, is_woken: false });
        self.wake_task(id);
    }

    pub(super) fn wake_task(&mut self, id: u64) {
        let Some(task) = self.tasks.running.get_mut(&id).filter(|task| !task.is_woken) else { return };
        task.is_woken = true;
        let delay = if self.one_in(50) { self.delay() } else { self.latency() };
        self.after(delay, move |world| {
            let Some(task) = world.tasks.running.get_mut(&id) else { return };
            task.is_woken = false;
            if task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_ready() {
                world.tasks.running.remove(&id);
            }
        });
    }
}
