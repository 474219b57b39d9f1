//! A service of both flavours, and a client of both, behind one blocking interface.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rpc_smol::{AsyncClient, Error, RpcError, Server, ServerBuilder, Stream, service};
use rpc_std::Client;
use smol::channel::{Receiver, Sender};
use smol::stream::StreamExt;
use trunkline_tests::wait;

pub(crate) const NEVER: u32 = u32::MAX;

#[service]
pub(crate) trait Feed {
    /// The numbers below `end`, each with `padding` bytes. It fails at `fail_at` and panics at `panic_at`.
    fn count(&self, plan: Plan) -> impl Iterator<Item = Result<(u32, Vec<u8>), u32>>;
    /// What the test publishes.
    fn subscribe(&self, topic: String) -> impl Iterator<Item = Result<u32, u32>>;
    fn add(&self, a: i32, b: i32) -> Result<i32, u32>;
    /// Waits for the gate to be open, and notes the number. It panics at `NEVER`.
    #[one_way]
    fn note(&self, number: u32, padding: Vec<u8>);
}

#[rpc_smol::message]
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) end: u32,
    pub(crate) padding: u32,
    pub(crate) fail_at: u32,
    pub(crate) panic_at: u32,
}

pub(crate) const ENDLESS: Plan = Plan { end: NEVER, padding: 0, fail_at: NEVER, panic_at: NEVER };

/// What the handlers have done.
pub(crate) struct State {
    produced: AtomicU32,
    opened: AtomicU32,
    dropped: AtomicU32,
    entered: AtomicU32,
    notes: Mutex<Vec<u32>>,
    published: Receiver<u32>,
    gate: Receiver<()>,
}

#[derive(Clone)]
struct Handler(Arc<State>);

/// Lives as long as a producer.
struct Open(Arc<State>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dropped.fetch_add(1, SeqCst);
    }
}

impl Handler {
    fn open(&self) -> Open {
        self.0.opened.fetch_add(1, SeqCst);
        Open(self.0.clone())
    }

    async fn keep(&self, number: u32) {
        assert_ne!(number, NEVER, "a planned panic");
        self.0.entered.fetch_add(1, SeqCst);
        // The gate lets one call through for each message, and all once it is closed.
        let _ = self.0.gate.recv().await;
        self.0.notes.lock().unwrap().push(number);
    }
}

impl Feed for Handler {
    fn count(&self, plan: Plan) -> impl Iterator<Item = Result<(u32, Vec<u8>), u32>> {
        let open = self.open();
        (0..plan.end).map(move |number| {
            assert_ne!(number, plan.panic_at, "a planned panic");
            open.0.produced.fetch_add(1, SeqCst);
            if number == plan.fail_at {
                Err(number)
            } else {
                Ok((number, vec![number as u8; plan.padding as usize]))
            }
        })
    }

    fn subscribe(&self, topic: String) -> impl Iterator<Item = Result<u32, u32>> {
        smol::stream::block_on(AsyncFeed::subscribe(self, topic))
    }

    fn add(&self, a: i32, b: i32) -> Result<i32, u32> {
        Ok(a + b)
    }

    fn note(&self, number: u32, _: Vec<u8>) {
        smol::future::block_on(self.keep(number));
    }
}

impl AsyncFeed for Handler {
    fn count(&self, plan: Plan) -> impl Stream<Item = Result<(u32, Vec<u8>), u32>> {
        smol::stream::iter(Feed::count(self, plan))
    }

    fn subscribe(&self, topic: String) -> impl Stream<Item = Result<u32, u32>> {
        assert_ne!(topic, "panic", "a planned panic");
        let open = self.open();
        Box::pin(self.0.published.clone().map(move |number| {
            open.0.produced.fetch_add(1, SeqCst);
            Ok(number)
        }))
    }

    async fn add(&self, a: i32, b: i32) -> Result<i32, u32> {
        Ok(a + b)
    }

    async fn note(&self, number: u32, _: Vec<u8>) {
        self.keep(number).await;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flavour {
    Blocking,
    Async,
}

pub(crate) struct Rig {
    /// These two come first, so that handlers are let go before the server waits for them.
    pub(crate) publisher: Sender<u32>,
    pub(crate) gate: Sender<()>,
    pub(crate) server: Server,
    pub(crate) probe: Probe,
    pub(crate) flavour: Flavour,
    pub(crate) client_flavour: Flavour,
}

/// Runs `test` with each flavour of server and of client.
pub(crate) fn each(settings: impl Fn(ServerBuilder) -> ServerBuilder, test: impl Fn(Rig)) {
    each_on("127.0.0.1:0", settings, test);
}

pub(crate) fn each_on(address: &str, settings: impl Fn(ServerBuilder) -> ServerBuilder, test: impl Fn(Rig)) {
    use Flavour::{Async, Blocking};
    for (flavour, client_flavour) in
        [(Blocking, Blocking), (Blocking, Async), (Async, Blocking), (Async, Async)]
    {
        println!("{flavour:?} server, {client_flavour:?} client");
        let ((publisher, published), (opener, gate)) =
            (smol::channel::unbounded(), smol::channel::bounded(1));
        let [produced, opened, dropped, entered] = Default::default();
        let state =
            Arc::new(State { produced, opened, dropped, entered, notes: Mutex::default(), published, gate });
        let builder = match flavour {
            Blocking => Server::builder().service(FeedService(Handler(state.clone()))),
            Async => Server::builder().async_service(AsyncFeedService(Handler(state.clone()))),
        };
        let server = settings(builder).bind(address).unwrap();
        test(Rig { publisher, gate: opener, server, probe: Probe(state), flavour, client_flavour });
    }
}

pub(crate) fn plain(builder: ServerBuilder) -> ServerBuilder {
    builder
}

pub(crate) struct Probe(Arc<State>);

impl Probe {
    pub(crate) fn produced(&self) -> u32 {
        self.0.produced.load(SeqCst)
    }

    pub(crate) fn opened(&self) -> u32 {
        self.0.opened.load(SeqCst)
    }

    pub(crate) fn entered(&self) -> u32 {
        self.0.entered.load(SeqCst)
    }

    pub(crate) fn sorted_notes(&self) -> Vec<u32> {
        let mut notes = self.0.notes.lock().unwrap().clone();
        notes.sort_unstable();
        notes
    }

    #[track_caller]
    pub(crate) fn wait_until_producers_are_dropped(&self) {
        wait::until("the producers are dropped", || self.0.dropped.load(SeqCst) == self.opened());
    }
}

/// The value that `read` gives, once it is above zero and has stopped changing.
pub(crate) fn settled(read: impl Fn() -> u32) -> u32 {
    let mut last = 0;
    wait::until("the count settles", || {
        std::thread::sleep(Duration::from_millis(50));
        std::mem::replace(&mut last, read()) == last && last > 0
    });
    last
}

/// A client's settings, where they differ from the defaults.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) address: Option<String>,
    pub(crate) default_timeout: Option<Duration>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) dead_after: Option<Duration>,
    pub(crate) max_frame: Option<u32>,
}

pub(crate) enum Consumer {
    Blocking(Client),
    Async(AsyncClient),
}

macro_rules! connect {
    ($client:ty, $rig:expr, $settings:expr) => {{
        let mut builder = <$client>::builder().max_retries(1);
        if let Some(timeout) = $settings.default_timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(dead_after) = $settings.dead_after {
            builder = builder.ping_interval(dead_after / 4).dead_after(dead_after);
        }
        if let Some(max_frame) = $settings.max_frame {
            builder = builder.max_frame(max_frame);
        }
        let client =
            builder.connect($settings.address.unwrap_or($rig.server.local_addr().to_string())).unwrap();
        $settings.timeout.map_or(client.clone(), |timeout| client.with_timeout(timeout))
    }};
}

impl Rig {
    /// A client whose streams fail, and do not hang, if they get stuck.
    pub(crate) fn client(&self) -> Consumer {
        self.client_with(Settings { timeout: Some(Duration::from_secs(30)), ..Settings::default() })
    }

    pub(crate) fn client_with(&self, settings: Settings) -> Consumer {
        match self.client_flavour {
            Flavour::Blocking => Consumer::Blocking(connect!(Client, self, settings)),
            Flavour::Async => Consumer::Async(connect!(AsyncClient, self, settings)),
        }
    }

    pub(crate) fn publish(&self, number: u32) {
        self.publisher.try_send(number).unwrap();
    }
}

pub(crate) type Items<T> = Box<dyn Iterator<Item = Result<T, Error<u32>>> + Send>;

impl Consumer {
    pub(crate) fn count(&self, plan: Plan) -> Items<(u32, Vec<u8>)> {
        match self {
            Self::Blocking(client) => Box::new(FeedProxy::new(client).count(plan)),
            Self::Async(client) => Box::new(smol::stream::block_on(FeedProxy::new(client).count(plan))),
        }
    }

    pub(crate) fn numbers(&self, plan: Plan) -> Items<u32> {
        Box::new(self.count(plan).map(|item| item.map(|(number, _)| number)))
    }

    pub(crate) fn subscribe(&self, topic: &str) -> Items<u32> {
        match self {
            Self::Blocking(client) => Box::new(FeedProxy::new(client).subscribe(topic.into())),
            Self::Async(client) => {
                Box::new(smol::stream::block_on(FeedProxy::new(client).subscribe(topic.into())))
            }
        }
    }

    pub(crate) fn add(&self, a: i32, b: i32) -> Result<i32, Error<u32>> {
        match self {
            Self::Blocking(client) => FeedProxy::new(client).add(a, b),
            Self::Async(client) => smol::block_on(FeedProxy::new(client).add(a, b)),
        }
    }

    pub(crate) fn note(&self, number: u32, padding: usize) -> Result<(), RpcError> {
        match self {
            Self::Blocking(client) => FeedProxy::new(client).note(number, vec![0; padding]),
            Self::Async(client) => smol::block_on(FeedProxy::new(client).note(number, vec![0; padding])),
        }
    }

    pub(crate) fn delivered(&self) -> Result<(), RpcError> {
        match self {
            Self::Blocking(client) => client.delivered(),
            Self::Async(client) => smol::block_on(client.delivered()),
        }
    }

    /// The entries in the client's table.
    pub(crate) fn calls(&self) -> usize {
        match self {
            Self::Blocking(client) => client.stats().calls,
            Self::Async(client) => client.stats().calls,
        }
    }
}

/// Reads a stream that must count up from `first` and end with one error. Gives the next number, and the error.
#[track_caller]
pub(crate) fn until_error(mut items: Items<u32>, first: u32) -> (u32, Error<u32>) {
    for expected in first.. {
        match items.next().expect("the stream ended quietly") {
            Ok(number) => assert_eq!(number, expected),
            Err(error) => {
                assert!(items.next().is_none(), "an item follows the error");
                return (expected, error);
            }
        }
    }
    unreachable!("the stream never ended")
}
