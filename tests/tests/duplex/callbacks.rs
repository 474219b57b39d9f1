//! A master that calls the services of the workers that have dialled it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rpc_sans_io::callback::{Refusal, TunnelsProxy};
use rpc_smol::{AsyncClient, CallIds, Callbacks, Context, Error, ErrorKind, Offer, Outcome, RemoteError};
use rpc_smol::{Server, ServerBuilder, service};
use rpc_std::Client;
use trunkline_tests::wait;

use crate::relay::{Relay, refusing};
use crate::store::{self, StoreProxy};

const PATIENCE: Duration = Duration::from_secs(20);

#[service]
trait Worker {
    fn name(&self) -> Result<String, RemoteError>;
    fn echo(&self, bytes: Vec<u8>) -> Result<Vec<u8>, RemoteError>;
    /// Says that it has started, and waits to be told to go on.
    fn pause(&self) -> Result<(), RemoteError>;
}

struct Named {
    name: &'static str,
    started: mpsc::Sender<mpsc::Sender<()>>,
}

impl Worker for Named {
    fn name(&self) -> Result<String, RemoteError> {
        Ok(self.name.into())
    }

    fn echo(&self, bytes: Vec<u8>) -> Result<Vec<u8>, RemoteError> {
        Ok(bytes)
    }

    fn pause(&self) -> Result<(), RemoteError> {
        let (go_on, told) = mpsc::channel();
        self.started.send(go_on).unwrap();
        told.recv().map_err(RemoteError::new)
    }
}

#[service]
trait Master {
    /// Asks the caller for its name.
    fn greet(&self, context: &Context) -> Result<String, RemoteError>;
    /// Keeps a handle to the caller, and gives the caller's id.
    fn join(&self, context: &Context) -> Result<[u8; 16], RemoteError>;
}

#[derive(Clone)]
struct Boss {
    callbacks: Callbacks,
    joined: Arc<Mutex<Vec<Client>>>,
}

impl Master for Boss {
    fn greet(&self, context: &Context) -> Result<String, RemoteError> {
        Ok(WorkerProxy::new(self.callbacks.client(context)).name()?)
    }

    fn join(&self, context: &Context) -> Result<[u8; 16], RemoteError> {
        self.joined.lock().unwrap().push(self.callbacks.client(context));
        Ok(context.client_id().unwrap())
    }
}

impl AsyncMaster for Boss {
    async fn greet(&self, context: &Context<'_>) -> Result<String, RemoteError> {
        Ok(WorkerProxy::new(self.callbacks.async_client(context)).name().await?)
    }

    async fn join(&self, context: &Context<'_>) -> Result<[u8; 16], RemoteError> {
        Master::join(self, context)
    }
}

impl Boss {
    fn new() -> Self {
        Self { callbacks: Callbacks::new().unwrap(), joined: Arc::default() }
    }

    fn builder(&self) -> ServerBuilder {
        Server::builder().callbacks(&self.callbacks).service(MasterService(self.clone()))
    }

    fn serve(&self) -> Server {
        self.builder().bind("127.0.0.1:0").unwrap()
    }

    /// The master's handle to `client`, and that client's id.
    fn handle(&self, client: &Client) -> (WorkerProxy<Client>, [u8; 16]) {
        let id = MasterProxy::new(client).join().unwrap();
        (WorkerProxy::new(self.joined.lock().unwrap().pop().unwrap()), id)
    }
}

struct Running {
    server: Server,
    offer: Offer,
    started: mpsc::Receiver<mpsc::Sender<()>>,
}

fn services(name: &'static str) -> (Server, mpsc::Receiver<mpsc::Sender<()>>) {
    let (sender, started) = mpsc::channel();
    let builder = Server::builder().service(WorkerService(Named { name, started: sender }));
    (builder.service(store::StoreService(store::Handler::new())).start().unwrap(), started)
}

fn worker(name: &'static str, client: &Client) -> Running {
    let (server, started) = services(name);
    Running { offer: server.offer(client).unwrap(), server, started }
}

#[test]
fn a_handler_of_either_kind_calls_back_the_client_that_it_serves() {
    let boss = Boss::new();
    let of_async =
        Server::builder().callbacks(&boss.callbacks).async_service(AsyncMasterService(boss.clone()));
    for master in [boss.serve(), of_async.bind("127.0.0.1:0").unwrap()] {
        let client = Client::connect(master.local_addr()).unwrap();
        let blocking = worker("blocking", &client);
        blocking.offer.wait(PATIENCE).unwrap();

        let (other, (server, _)) = (AsyncClient::connect(master.local_addr()).unwrap(), services("async"));
        server.offer(&other).unwrap().wait(PATIENCE).unwrap();
        for _ in 0..100 {
            assert_eq!(MasterProxy::new(&client).greet().unwrap(), "blocking");
            assert_eq!(smol::block_on(MasterProxy::new(&other).greet()).unwrap(), "async");
        }
    }
}

#[test]
fn calls_back_get_through_while_the_clients_own_calls_fill_the_server() {
    let master = Boss::new().builder().handlers(1).queue_size(1).bind("127.0.0.1:0").unwrap();
    let client = Client::connect(master.local_addr()).unwrap();
    let running = worker("busy", &client);
    running.offer.wait(PATIENCE).unwrap();
    let proxy = MasterProxy::new(client.pipelined());
    let calls: Vec<_> = (0..300).map(|_| proxy.greet()).collect();
    calls.into_iter().for_each(|call| assert_eq!(call.wait().unwrap(), "busy"));
}

#[test]
fn a_handle_carries_long_calls_streams_and_uploads_from_many_threads() {
    let boss = Boss::new();
    let master = boss.serve();
    let client = Client::connect(master.local_addr()).unwrap();
    let (_running, (handle, _)) = (worker("a", &client), boss.handle(&client));
    handle.client.wait_for(PATIENCE).unwrap();
    thread::scope(|scope| {
        for len in [0, 10, 8_192, 100_000, 3 << 20] {
            let (handle, bytes) = (&handle, Vec::from_iter((0..len).map(|index| (index % 251) as u8)));
            scope.spawn(move || (0..3).for_each(|_| assert!(handle.echo(bytes.clone()).unwrap() == bytes)));
        }
        let (mut sender, items) = StoreProxy::new(&handle.client).double(store::ALL);
        scope.spawn(|| {
            (1..=5_000).for_each(|number| sender.send(&number).unwrap());
            sender.end();
        });
        assert!(items.map(Result::unwrap).eq((1..=5_000).map(|number| 2 * number).chain([0])));
    });
}

#[test]
fn a_handle_has_the_usual_deadlines_and_outcomes_and_follows_its_client() {
    let boss = Boss::new();
    let master = boss.serve();
    let relay = Relay::to(&master.local_addr().to_string());
    let client = Client::connect(&relay.address).unwrap();
    let (handle, _) = boss.handle(&client);
    let error = handle.name().unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unreachable, Outcome::NotRun));
    assert!(error.to_string().contains("offers no services"), "{error}");

    let running = worker("a", &client);
    running.offer.wait(PATIENCE).unwrap();
    let hasty = WorkerProxy::new(handle.client.with_timeout(Duration::from_millis(200)));
    assert_eq!(hasty.pause().unwrap_err().kind(), ErrorKind::TimedOut);
    running.started.try_iter().for_each(drop);

    for _ in 0..3 {
        let call = WorkerProxy::new(handle.client.pipelined()).pause();
        let _go_on = running.started.recv_timeout(PATIENCE).unwrap();
        relay.cut();
        let error = call.wait().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::ConnectionLost, Outcome::Unknown));
        handle.client.wait_for(PATIENCE).unwrap();
        assert_eq!(handle.name().unwrap(), "a");
    }
}

#[test]
fn a_worker_finds_a_master_that_starts_late_or_again_and_is_greeted_on_connect() {
    let (port, address) = refusing();
    let running = worker("early", &Client::builder().connect_retries(0).connect(&address).unwrap());
    wait::until("the worker has tried", || {
        running.offer.wait(Duration::ZERO).unwrap_err().kind() == ErrorKind::Unreachable
    });
    let relay = Relay::on(port, &refusing().1);
    for _ in 0..2 {
        let (boss, (sender, handles)) = (Boss::new(), mpsc::channel());
        let callbacks = boss.callbacks.clone();
        let builder =
            boss.builder().on_connect(move |connection| _ = sender.send(callbacks.client(connection)));
        let master = builder.bind("127.0.0.1:0").unwrap();
        *relay.target.lock().unwrap() = master.local_addr().to_string();
        let handle = handles.recv_timeout(PATIENCE).unwrap();
        handle.wait_for(PATIENCE).unwrap();
        assert_eq!(WorkerProxy::new(handle).name().unwrap(), "early");
        assert!(master.shutdown());
    }
}

#[test]
fn no_other_client_or_user_takes_a_handle_over() {
    let boss = Boss::new();
    let master = boss.serve();
    let connect = || Client::builder().user("ann").connect(master.local_addr()).unwrap();
    let client = connect();
    let (handle, id) = boss.handle(&client);
    let is_refused = |call| {
        let impostor = TunnelsProxy::new(connect().with_ids(CallIds { client: id, call, retry: 0 }));
        let (_sender, mut items) = impostor.offer([0; 16]);
        matches!(items.next(), Some(Err(Error::Application(Refusal::WrongSecret))))
    };
    assert!(is_refused(1));

    let running = worker("ann's", &client);
    running.offer.wait(PATIENCE).unwrap();
    let as_bob = worker("bob's", &client.with_user("bob"));
    as_bob.offer.wait(PATIENCE).unwrap();
    assert!(is_refused(2));
    assert_eq!(handle.name().unwrap(), "ann's");
}

#[test]
fn the_offer_of_a_balancing_client_stays_with_one_server() {
    let bosses = [Boss::new(), Boss::new()];
    let masters = bosses.each_ref().map(Boss::serve);
    let list = format!("{},{}", masters[0].local_addr(), masters[1].local_addr());
    let client = Client::builder().balance().connect(list).unwrap();
    let (handle, _) = bosses[0].handle(&client.with_servers(masters[0].local_addr()).unwrap());
    let _running = worker("a", &client);
    // Each lane takes another tunnel.
    (0..20).for_each(|lane| assert_eq!(WorkerProxy::new(handle.client.with_lane(lane)).name().unwrap(), "a"));
    assert_eq!(masters[1].stats().connections, 0);
}

#[test]
fn a_tunnel_in_use_is_served_while_further_offers_are_refused() {
    let (boss, offers) = (Boss::new(), Arc::new(AtomicU32::new(0)));
    let counted = offers.clone();
    let builder =
        boss.builder().authorize(move |call| call.method != "offer" || counted.fetch_add(1, SeqCst) == 0);
    let master = builder.bind("127.0.0.1:0").unwrap();
    let client = Client::connect(master.local_addr()).unwrap();
    let (running, (handle, _)) = (worker("a", &client), boss.handle(&client));
    handle.client.wait_for(PATIENCE).unwrap();
    wait::until("an offer is refused", || running.offer.wait(Duration::ZERO).is_err());
    (0..10).for_each(|_| assert_eq!(handle.name().unwrap(), "a"));
    assert!(offers.load(SeqCst) < 10, "each call waited for the next offer");
}

#[test]
fn a_newer_offer_of_the_same_client_replaces_the_older() {
    let boss = Boss::new();
    let master = boss.serve();
    let client = Client::connect(master.local_addr()).unwrap();
    let (older, (handle, _)) = (worker("older", &client), boss.handle(&client));
    older.offer.wait(PATIENCE).unwrap();
    let _newer = worker("newer", &client);
    wait::until("the older has stopped", || older.offer.wait(Duration::ZERO).is_err());
    assert_eq!(handle.name().unwrap(), "newer");
}

#[test]
fn a_worker_that_shuts_down_finishes_its_calls() {
    let boss = Boss::new();
    let master = boss.serve();
    let client = Client::connect(master.local_addr()).unwrap();
    let (Running { server, offer, started }, (handle, _)) = (worker("a", &client), boss.handle(&client));
    offer.wait(PATIENCE).unwrap();
    let call = WorkerProxy::new(handle.client.pipelined()).pause();
    let go_on = started.recv_timeout(PATIENCE).unwrap();
    let stopping = thread::spawn(|| server.shutdown());
    wait::until("new calls are refused", || {
        handle.name().is_err_and(|error| error.outcome() == Outcome::NotRun)
    });
    go_on.send(()).unwrap();
    call.wait().unwrap();
    assert!(stopping.join().unwrap());
    drop(client);
    wait::until("the worker's connections have closed", || master.stats().connections == 0);
}

#[test]
fn a_server_without_callbacks_refuses_an_offer_and_says_what_it_lacks() {
    let master = Server::builder().bind("127.0.0.1:0").unwrap();
    let error = worker("a", &Client::connect(master.local_addr()).unwrap()).offer.wait(PATIENCE).unwrap_err();
    assert_eq!(error.outcome(), Outcome::NotRun);
    assert!(error.to_string().contains("needs `callbacks`"), "{error}");
}
