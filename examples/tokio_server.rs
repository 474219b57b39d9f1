//! A whole server on tokio, with `rpc-sans-io` and no adapter crate: both wires, TLS, limits, streams, blocking
//! and async handlers, and a graceful shutdown.
//!
//! The [`Endpoint`] makes every decision. This program gives it sockets, timers and threads: [`serve`] accepts,
//! [`Host::drive`] moves one connection's bytes, and [`Host::dispatch`] runs its calls.
//!
//! Run it with `cargo run -p trunkline-examples --features tokio --example tokio_server`.

use std::error::Error;
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use clap::Parser;
use rpc_sans_io::endpoint::{Call, CallQueue, Config, Connection, Endpoint, Event, Placement, ReadBuffers};
use rpc_sans_io::security::tls::ServerTls;
use rpc_sans_io::{Instant, RemoteError, service};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, sleep_until, timeout};

/// How long a connection keeps its thread while other tasks may be waiting.
const TIME_SLICE: Duration = Duration::from_micros(500);
/// How long to wait before asking again for something that no event reports.
const RETRY: Duration = Duration::from_millis(100);
/// How long connections get to write their last bytes after the grace period.
const LAST_CHANCE: Duration = Duration::from_millis(250);

static ORIGIN: LazyLock<tokio::time::Instant> = LazyLock::new(tokio::time::Instant::now);

/// The endpoint's clock.
pub(crate) fn now() -> Instant {
    Instant::ZERO + ORIGIN.elapsed()
}

/// Ends when the endpoint's clock reads `due`.
async fn alarm(due: Instant) {
    match due.finite() {
        Some(due) if due <= now() => tokio::task::yield_now().await,
        Some(due) => sleep_until(*ORIGIN + (due - Instant::ZERO)).await,
        None => std::future::pending().await,
    }
}

/// The settings that are the host's. All others are in the endpoint's [`Config`].
pub(crate) struct Settings {
    /// How many blocking handlers run at once.
    pub(crate) handlers: usize,
    /// At how many waiting calls the queue is full, and whether it then refuses calls as too busy.
    pub(crate) queue_capacity: usize,
    pub(crate) refuse_when_busy: bool,
    /// How long a shutdown waits for the calls that were accepted.
    pub(crate) grace: Duration,
}

/// What the server's tasks and threads share. It is dropped when the last of them has ended.
struct Host {
    endpoint: Endpoint,
    /// The calls of blocking handlers that wait for one of the permits in `handlers`.
    queue: Mutex<CallQueue>,
    handlers: Semaphore,
    /// The end of the grace period, once the server stops.
    deadline: watch::Receiver<Option<Instant>>,
}

/// Serves until `stop` ends, and then shuts down. Gives whether every accepted call was finished.
pub(crate) async fn serve(
    listener: TcpListener,
    endpoint: Endpoint,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> bool {
    let (stopping, deadline) = watch::channel(None);
    let host = Arc::new(Host {
        queue: Mutex::new(CallQueue::new(&endpoint, settings.queue_capacity, settings.refuse_when_busy)),
        handlers: Semaphore::new(settings.handlers),
        endpoint: endpoint.clone(),
        deadline,
    });
    tokio::select! {
        () = accept(listener, &host) => {}
        () = run_timer(&endpoint) => {}
        () = stop => {}
    }

    stopping.send_replace(Some(now() + settings.grace));
    let remaining = Arc::downgrade(&host);
    drop(host);
    // The channel closes when the last task drops the host.
    let mut has_ended = timeout(settings.grace, stopping.closed()).await.is_ok();
    if let Some(host) = remaining.upgrade() {
        // Dropping a call refuses it.
        std::iter::from_fn(|| host.next_queued()).for_each(drop);
        drop(host);
        has_ended = timeout(LAST_CHANCE, stopping.closed()).await.is_ok();
    }
    has_ended && endpoint.monitor().stats().lost_calls == 0
}

/// Gives each new connection a task.
async fn accept(listener: TcpListener, host: &Arc<Host>) {
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => _ = tokio::spawn(host.clone().drive(socket, peer)),
            // Most likely the process is out of descriptors, until some connection closes.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(RETRY).await;
            }
        }
    }
}

/// Runs the endpoint's own timer, which expires the entries of its retry cache.
async fn run_timer(endpoint: &Endpoint) {
    let changed = Arc::new(Turn::default());
    let waker = Waker::from(changed.clone());
    loop {
        tokio::select! {
            () = alarm(endpoint.poll_timeout(&waker).unwrap_or(Instant::NEVER)) => endpoint.handle_timeout(now()),
            () = changed.0.notified() => {}
        }
    }
}

/// Wakes a task from any thread. `Notify` keeps a wake-up that comes while the task is not waiting.
#[derive(Default)]
struct Turn(Notify);

impl std::task::Wake for Turn {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Host {
    /// Gives one connection its turns, until it closes.
    async fn drive(self: Arc<Self>, mut socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let turn = Arc::new(Turn::default());
        // The endpoint logs why it refuses a connection.
        let Ok(mut connection) = self.endpoint.accept(Some(peer), Waker::from(turn.clone()), now()) else {
            return Ok(());
        };
        let (mut buffers, mut deadline) = (ReadBuffers::default(), self.deadline.clone());
        let (mut has_hung_up, mut is_stopping) = (false, false);
        loop {
            // 1. Handle events, and read whenever there are none.
            let slice_ends = now() + TIME_SLICE;
            loop {
                match connection.poll_event(now()) {
                    Some(Event::Call(call)) => self.dispatch(call),
                    // If this fails, the next read does too.
                    Some(Event::EndOfOutput) => _ = socket.shutdown().await,
                    Some(Event::Closed { reset: true }) => return socket.set_zero_linger(),
                    Some(Event::Closed { reset: false }) => return Ok(()),
                    Some(_) => {}
                    None if read(&socket, &mut connection, &mut buffers) => {}
                    None => break,
                }
                if now() > slice_ends {
                    break tokio::task::yield_now().await;
                }
            }
            if has_hung_up {
                connection.handle_hangup(now());
            }

            // 2. Write, and run the timers.
            connection.transmit(|chunks| write(&socket, chunks));
            connection.handle_timeout(now());

            // 3. Sleep until there is something to do.
            let due = connection.poll_timeout(&mut buffers, now());
            let (wants_read, wants_write) = (connection.wants_read(), connection.wants_write());
            tokio::select! {
                ready = socket.readable(), if wants_read => ready?,
                ready = socket.writable(), if wants_write => ready?,
                () = hangup(&socket), if !wants_read && !has_hung_up => has_hung_up = true,
                () = turn.0.notified() => {}
                () = alarm(due) => {}
                _ = deadline.changed(), if !is_stopping => {
                    is_stopping = true;
                    // With no deadline, the future of `serve` has been dropped.
                    connection.shutdown(deadline.borrow().unwrap_or(Instant::ZERO) - now(), now());
                }
            }
        }
    }

    /// Runs a call where its handler belongs.
    fn dispatch(self: &Arc<Self>, call: Call) {
        let host = self.clone();
        match call.placement() {
            Placement::Async => {
                // Polling it here starts a connection's calls in order, and spares most of them a task.
                let mut task = Box::pin(host.run_task(call));
                if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                    tokio::spawn(task);
                }
            }
            Placement::Pool => {
                self.queue.lock().unwrap().push(call);
                tokio::spawn(host.run_queued());
            }
            Placement::Thread => {
                // It may block for good, so it must not take a thread of tokio's pool from the handlers.
                // If no thread can start, the call is dropped, which refuses it.
                let runtime = tokio::runtime::Handle::current();
                let _ = std::thread::Builder::new().spawn(move || runtime.block_on(host.run_task(call)));
            }
        }
    }

    async fn run_task(self: Arc<Self>, call: Call) {
        if let Some(task) = self.endpoint.start(call, now()) {
            task.await;
        }
    }

    /// Runs one call from the queue, once a handler is free. The queue chooses which, to be fair to all users.
    async fn run_queued(self: Arc<Self>) {
        let (_permit, host) = (self.handlers.acquire().await, self.clone());
        let run = move || {
            let Some(call) = host.next_queued() else { return };
            let (output, spent) = host.endpoint.run(call, now());
            output.flush();
            host.queue.lock().unwrap().charge(&output, spent, now());
        };
        // The endpoint catches a handler's panic, so this fails only when the runtime shuts down.
        let _ = tokio::task::spawn_blocking(run).await;
    }

    fn next_queued(&self) -> Option<Call> {
        self.queue.lock().unwrap().pop()
    }
}

/// Reads once, if the connection wants that. Gives whether it has been told anything.
fn read(socket: &TcpStream, connection: &mut Connection, buffers: &mut ReadBuffers) -> bool {
    let Some(buffer) = connection.read_buffer(buffers, now()) else { return false };
    match socket.try_read_buf(buffer) {
        Ok(0) => connection.handle_end_of_stream(now()),
        Ok(count) => connection.handle_received(count, buffers, now()),
        Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
        Err(error) => connection.handle_eof(error, now()),
    }
    true
}

/// Gives how many bytes the socket took: 0 if it is full.
fn write(socket: &TcpStream, chunks: &[&[u8]]) -> io::Result<usize> {
    let slices: Vec<_> = chunks.iter().map(|chunk| IoSlice::new(chunk)).collect();
    match socket.try_write_vectored(&slices) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        written => written,
    }
}

/// Ends when the peer has closed, without reading. Tokio cannot wait for that alone while bytes are unread.
async fn hangup(socket: &TcpStream) {
    while socket.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
        sleep(RETRY).await;
    }
}

#[service(name = "ClientProtocol", version = 1, wires(native, writable))]
pub(crate) trait Calc {
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[service]
pub(crate) trait Timer {
    /// Answers after `millis`, and holds no thread meanwhile.
    fn sleep(&self, millis: u32) -> Result<(), RemoteError>;
}

#[service]
pub(crate) trait Counter {
    fn count(&self, end: u32) -> impl Iterator<Item = Result<u32, RemoteError>>;
}

struct Handler;

impl Calc for Handler {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Ok(a.wrapping_add(b))
    }
}

impl AsyncTimer for Handler {
    async fn sleep(&self, millis: u32) -> Result<(), RemoteError> {
        sleep(Duration::from_millis(millis.into())).await;
        Ok(())
    }
}

impl Counter for Handler {
    fn count(&self, end: u32) -> impl Iterator<Item = Result<u32, RemoteError>> {
        (0..end).map(Ok)
    }
}

/// Serves ClientProtocol (add), Timer and Counter to this machine on tokio, until Ctrl-C or SIGTERM.
#[derive(Parser)]
struct Arguments {
    /// The port on 127.0.0.1, or 0 for any
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Take only TLS, with the certificate chain and the key in this PEM file
    #[arg(long, value_name = "FILE")]
    tls: Option<PathBuf>,
}

async fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let mut config = Config::default();
    config.service(CalcService(Handler));
    config.service(CounterService(Handler));
    config.async_service(AsyncTimerService(Handler));
    config.limits.connections = 1000;
    if let Some(path) = arguments.tls {
        let pem = std::fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        config.gate.add(ServerTls::new(&pem, &pem)?);
    }
    let endpoint = Endpoint::new(config, fastrand::u64(..), now)?;

    let signal = Arc::new(Notify::new());
    let stop = signal.clone();
    ctrlc::set_handler(move || signal.notify_one())?;

    // Listen where other machines can call only if `endpoint.authenticates()`.
    let listener = TcpListener::bind(("127.0.0.1", arguments.port)).await?;
    println!("listening on {}", listener.local_addr()?);
    let grace = Duration::from_secs(10);
    let settings = Settings { handlers: 10, queue_capacity: 1000, refuse_when_busy: false, grace };
    match serve(listener, endpoint, settings, stop.notified()).await {
        true => Ok(()),
        false => Err("some calls were unfinished at the end of the grace period".into()),
    }
}

fn main() -> io::Result<ExitCode> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(run(Arguments::parse())).inspect_err(|error| eprintln!("error: {error}"));
    // Dropping the runtime would wait for a handler that is stuck.
    runtime.shutdown_background();
    Ok(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
