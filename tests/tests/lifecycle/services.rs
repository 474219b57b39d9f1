//! Two services, each with blocking and async handlers, that do what a test lets them.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rpc_smol::writable::Text;
use rpc_smol::{Context, Feed, RemoteError, Reply, Server, Stream, service};
use smol::channel::{Receiver, Sender, unbounded};
use smol::future::{FutureExt, block_on};
use smol::stream::{self, StreamExt};
use trunkline_tests::wait::until;

pub(crate) const MIB: usize = 1 << 20;

#[service(name = "Board", version = 1, wires(native, writable))]
pub(crate) trait Board {
    /// Waits for a job. Its async handler also waits for `cancelled`.
    #[deferred]
    fn poll(&self, context: &Context) -> Result<i32, RemoteError>;
    /// Waits for a job.
    #[deferred]
    #[cancellable]
    fn take(&self) -> Result<i32, RemoteError>;
    /// Waits for a job.
    #[deferred]
    #[cancellable]
    #[at_most_once]
    fn claim(&self) -> Result<i32, RemoteError>;
    /// Gives `len` bytes once the gate is open, whether or not anybody waits. It holds no thread.
    #[deferred]
    fn later(&self, len: i32) -> Result<Text, RemoteError>;
    /// Ends when its caller has left.
    fn watch(&self, context: &Context) -> Result<i32, RemoteError>;
    /// Waits for the gate.
    fn hold(&self, ticket: i32, padding: Text) -> Result<i32, RemoteError>;
    /// Waits for the gate with a lock held.
    fn locked(&self) -> Result<i32, RemoteError>;
    fn blob(&self, len: i32) -> Result<Text, RemoteError>;
    fn double(&self, number: i32) -> Result<i32, RemoteError>;
    /// Shuts down the server in `State::own_server`.
    fn stop(&self) -> Result<bool, RemoteError>;
    /// Panics with a value whose `Drop` panics.
    fn crash(&self) -> Result<i32, RemoteError>;
}

#[service]
pub(crate) trait Topics {
    /// The numbers below `end`, each with `padding` bytes.
    fn count(&self, end: u32, padding: u32) -> impl Iterator<Item = Result<(u32, Vec<u8>), u32>>;
    /// A number every 5 ms, up to `end` if there is one.
    fn ticks(&self, end: Option<u32>) -> impl Iterator<Item = Result<u32, u32>>;
    /// Computes for 1 ms an item, without end.
    fn compute(&self) -> impl Iterator<Item = Result<u32, u32>>;
    /// 0, and then the jobs.
    fn follow(&self) -> impl Iterator<Item = Result<i32, u32>>;
    /// 0, and then what the test feeds it if the handler is blocking, or the jobs if it is async.
    #[deferred]
    #[cancellable]
    fn subscribe(&self) -> impl Iterator<Item = Result<i32, u32>>;
    /// Waits for the gate.
    #[one_way]
    fn note(&self, ticket: i32, padding: Vec<u8>);
}

pub(crate) struct State {
    /// The tickets of the calls that have started, in order. A call that has none is 0.
    started: Mutex<Vec<i32>>,
    /// The async polls, the watches and the streams that have started and have not been dropped.
    running: AtomicUsize,
    pub(crate) notes_ended: AtomicUsize,
    pub(crate) computed: AtomicU32,
    pub(crate) polls: Mutex<VecDeque<Reply<i32, RemoteError>>>,
    pub(crate) feeds: Mutex<Vec<Feed<i32, u32>>>,
    pub(crate) own_server: Mutex<Option<Server>>,
    deferred: Mutex<Vec<(i32, Reply<Text, RemoteError>)>>,
    jobs: (Sender<i32>, Receiver<i32>),
    /// It opens by closing.
    gate: (Sender<()>, Receiver<()>),
    lock: smol::lock::Mutex<()>,
    /// How long each one-way call takes after the gate.
    pub(crate) note_time: OnceLock<Duration>,
}

impl State {
    pub(crate) fn new() -> Self {
        Self {
            started: Mutex::default(),
            running: 0.into(),
            notes_ended: 0.into(),
            computed: 0.into(),
            polls: Mutex::default(),
            feeds: Mutex::default(),
            own_server: Mutex::default(),
            deferred: Mutex::default(),
            jobs: unbounded(),
            gate: unbounded(),
            lock: smol::lock::Mutex::new(()),
            note_time: OnceLock::new(),
        }
    }

    pub(crate) fn started(&self) -> Vec<i32> {
        self.started.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn await_started(&self, count: usize) {
        until("the calls have started", || self.started.lock().unwrap().len() >= count);
    }

    /// The polls, watches and streams whose handlers believe that somebody waits.
    pub(crate) fn awaited(&self) -> usize {
        let polls = self.polls.lock().unwrap().iter().filter(|reply| !reply.is_cancelled()).count();
        let feeds = self.feeds.lock().unwrap().iter().filter(|feed| !feed.is_cancelled()).count();
        polls + feeds + self.running.load(SeqCst)
    }

    /// Gives a job to the poll that has waited longest, or keeps it for the next.
    pub(crate) fn post(&self, job: i32) {
        let mut polls = self.polls.lock().unwrap();
        while let Some(reply) = polls.pop_front() {
            match reply.try_send(Ok(job)) {
                Ok(()) => return,
                Err(unsent) => assert_eq!(unsent, Ok(job)),
            }
        }
        self.jobs.0.try_send(job).unwrap();
    }

    /// Opens the gate.
    pub(crate) fn open(&self) {
        self.gate.0.close();
        let deferred = std::mem::take(&mut *self.deferred.lock().unwrap());
        deferred.into_iter().for_each(|(len, reply)| reply.send(Ok(bytes(len as usize))));
    }

    /// Lets every handler end.
    pub(crate) fn release(&self) {
        self.open();
        self.jobs.0.close();
    }

    fn start(&self, ticket: i32) {
        self.started.lock().unwrap().push(ticket);
    }

    async fn pass_gate(&self, ticket: i32) {
        self.start(ticket);
        self.gate.1.recv().await.unwrap_err();
    }
}

pub(crate) fn bytes(len: usize) -> Text {
    Text("x".repeat(len))
}

#[derive(Clone)]
pub(crate) struct Handler(pub(crate) Arc<State>);

struct Running(Arc<State>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

struct PanicsWhenDropped;

impl Drop for PanicsWhenDropped {
    fn drop(&mut self) {
        std::panic::panic_any(Self)
    }
}

impl Handler {
    fn run(&self) -> Running {
        self.0.running.fetch_add(1, SeqCst);
        self.0.start(0);
        Running(self.0.clone())
    }
}

impl Board for Handler {
    fn poll(&self, _: &Context, reply: Reply<i32, RemoteError>) {
        Board::take(self, reply);
    }

    fn take(&self, reply: Reply<i32, RemoteError>) {
        let mut polls = self.0.polls.lock().unwrap();
        self.0.start(0);
        match self.0.jobs.1.try_recv() {
            Ok(job) => reply.send(Ok(job)),
            Err(_) => polls.push_back(reply),
        }
    }

    fn claim(&self, reply: Reply<i32, RemoteError>) {
        Board::take(self, reply);
    }

    fn later(&self, len: i32, reply: Reply<Text, RemoteError>) {
        let mut deferred = self.0.deferred.lock().unwrap();
        self.0.start(0);
        match self.0.gate.0.is_closed() {
            true => reply.send(Ok(bytes(len as usize))),
            false => deferred.push((len, reply)),
        }
    }

    fn watch(&self, context: &Context) -> Result<i32, RemoteError> {
        block_on(AsyncBoard::watch(self, context))
    }

    fn hold(&self, ticket: i32, padding: Text) -> Result<i32, RemoteError> {
        block_on(AsyncBoard::hold(self, ticket, padding))
    }

    fn locked(&self) -> Result<i32, RemoteError> {
        block_on(AsyncBoard::locked(self))
    }

    fn blob(&self, len: i32) -> Result<Text, RemoteError> {
        Ok(bytes(len as usize))
    }

    fn double(&self, number: i32) -> Result<i32, RemoteError> {
        Ok(number * 2)
    }

    fn stop(&self) -> Result<bool, RemoteError> {
        Ok(self.0.own_server.lock().unwrap().take().unwrap().shutdown())
    }

    fn crash(&self) -> Result<i32, RemoteError> {
        std::panic::panic_any(PanicsWhenDropped)
    }
}

impl AsyncBoard for Handler {
    async fn poll(&self, context: &Context<'_>) -> Result<i32, RemoteError> {
        let left = async {
            context.cancelled().await;
            Err(RemoteError::new("the caller has left"))
        };
        left.or(AsyncBoard::take(self)).await
    }

    async fn take(&self) -> Result<i32, RemoteError> {
        let _running = self.run();
        self.0.jobs.1.recv().await.map_err(RemoteError::new)
    }

    async fn claim(&self) -> Result<i32, RemoteError> {
        AsyncBoard::take(self).await
    }

    async fn later(&self, len: i32) -> Result<Text, RemoteError> {
        self.0.pass_gate(0).await;
        Ok(bytes(len as usize))
    }

    async fn watch(&self, context: &Context<'_>) -> Result<i32, RemoteError> {
        let _running = self.run();
        context.cancelled().await;
        Ok(0)
    }

    async fn hold(&self, ticket: i32, _: Text) -> Result<i32, RemoteError> {
        self.0.pass_gate(ticket).await;
        Ok(ticket)
    }

    async fn locked(&self) -> Result<i32, RemoteError> {
        let _guard = self.0.lock.lock().await;
        self.0.pass_gate(0).await;
        Ok(0)
    }

    async fn blob(&self, len: i32) -> Result<Text, RemoteError> {
        Board::blob(self, len)
    }

    async fn double(&self, number: i32) -> Result<i32, RemoteError> {
        Board::double(self, number)
    }

    async fn stop(&self) -> Result<bool, RemoteError> {
        Board::stop(self)
    }

    async fn crash(&self) -> Result<i32, RemoteError> {
        Board::crash(self)
    }
}

impl Topics for Handler {
    fn count(&self, end: u32, padding: u32) -> impl Iterator<Item = Result<(u32, Vec<u8>), u32>> {
        (0..end).map(move |number| Ok((number, vec![7; padding as usize])))
    }

    fn ticks(&self, end: Option<u32>) -> impl Iterator<Item = Result<u32, u32>> {
        stream::block_on(AsyncTopics::ticks(self, end))
    }

    fn compute(&self) -> impl Iterator<Item = Result<u32, u32>> {
        std::iter::repeat_with(|| {
            let began = Instant::now();
            while began.elapsed() < Duration::from_millis(1) {}
            Ok(self.0.computed.fetch_add(1, SeqCst))
        })
    }

    fn follow(&self) -> impl Iterator<Item = Result<i32, u32>> {
        stream::block_on(AsyncTopics::follow(self))
    }

    fn subscribe(&self, mut feed: Feed<i32, u32>) {
        let mut feeds = self.0.feeds.lock().unwrap();
        feed.try_send(0).unwrap();
        feeds.push(feed);
    }

    fn note(&self, ticket: i32, _: Vec<u8>) {
        block_on(AsyncTopics::note(self, ticket, Vec::new()));
    }
}

impl AsyncTopics for Handler {
    fn count(&self, end: u32, padding: u32) -> impl Stream<Item = Result<(u32, Vec<u8>), u32>> {
        stream::iter(Topics::count(self, end, padding))
    }

    fn ticks(&self, end: Option<u32>) -> impl Stream<Item = Result<u32, u32>> {
        let numbers = match end {
            Some(end) => stream::iter(0..end).boxed(),
            None => stream::unfold(0, async |number| Some((number, number + 1))).boxed(),
        };
        Box::pin(numbers.then(async |number| {
            smol::Timer::after(Duration::from_millis(5)).await;
            Ok(number)
        }))
    }

    fn compute(&self) -> impl Stream<Item = Result<u32, u32>> {
        stream::iter(Topics::compute(self))
    }

    fn follow(&self) -> impl Stream<Item = Result<i32, u32>> {
        let running = self.run();
        Box::pin(stream::once(0).chain(self.0.jobs.1.clone()).map(move |job| {
            let _ = &running;
            Ok(job)
        }))
    }

    fn subscribe(&self) -> impl Stream<Item = Result<i32, u32>> {
        AsyncTopics::follow(self)
    }

    async fn note(&self, ticket: i32, _: Vec<u8>) {
        self.0.pass_gate(ticket).await;
        if let Some(&time) = self.0.note_time.get() {
            smol::Timer::after(time).await;
        }
        self.0.notes_ended.fetch_add(1, SeqCst);
    }
}
