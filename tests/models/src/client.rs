//! The client's engine: its leader and followers, `woken`, the writer's thread and the async driver.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{self, Context};
use std::thread;
use std::time::Duration;

use rpc_sans_io::method::{Method, MethodKind};
use rpc_sans_io::pool::{Answer, Options, Request, Settings, Ticket};
use rpc_sans_io::serve::Responder;
use rpc_sans_io::server::{Event, Server};
use rpc_sans_io::wire::{Dialect, Inbox};
use rpc_sans_io::{ErrorKind, service};
use shuttle::future::block_on;
use shuttle::rand::{Rng, thread_rng};

use crate::engine::Engine;
use crate::transport::NETWORK;
use crate::{Watched, check, clock};

#[service]
#[allow(dead_code)]
trait Probe {
    fn probe(&self) -> Result<(), ()>;
    #[one_way]
    fn notify(&self);
}

/// An engine, and how many of its calls have reached the server.
struct Client {
    engine: Arc<Engine>,
    arrived: Arc<Watched<usize>>,
}

/// Runs `scenario` against a server that answers nothing until `quorum` calls have come.
fn with_server(quorum: usize, scenario: impl FnOnce(&Arc<Client>)) {
    let engine = Engine::new(Settings::default(), Vec::new(), None, Duration::ZERO).unwrap();
    let client = Arc::new(Client { engine, arrived: Arc::default() });
    let arrived = client.arrived.clone();
    let server = thread::spawn(move || serve(quorum, &arrived));
    scenario(&client);
    NETWORK.change(|network| network.is_closed = true);
    server.join().unwrap();
}

/// Answers one call at a time, in a random order.
fn serve(quorum: usize, arrived: &Watched<usize>) {
    let (mut server, mut inbox) = (Server::new(Dialect::Native, 1), Inbox::<Vec<u8>>::default());
    let (mut open, mut count) = (Vec::new(), 0);
    loop {
        let may_answer = count >= quorum && !open.is_empty();
        let is_closed = NETWORK.when(
            |network| may_answer || !network.requests.is_empty() || network.is_closed,
            |network| {
                let was_full = network.capacity == Some(network.requests.len());
                inbox.extend(&std::mem::take(&mut network.requests));
                while let Some(event) = server.handle_input(&mut inbox, &mut network.replies).unwrap() {
                    if let Event::Call(call) = event {
                        open.extend(Some(call.replier()).filter(|replier| !replier.is_one_way()));
                        count += 1;
                    }
                }
                if may_answer {
                    let replier = open.swap_remove(thread_rng().gen_range(0..open.len()));
                    replier.responder(&mut network.replies).finish::<probe_methods::Probe>(&Ok(()));
                }
                if was_full || !network.replies.is_empty() {
                    network.report();
                }
                network.is_closed
            },
        );
        arrived.change(|arrived| *arrived = count);
        if is_closed {
            return;
        }
    }
}

/// Runs each of `callers` on a thread, and waits for all.
fn side_by_side(client: &Arc<Client>, callers: &[fn(&Client)]) {
    let start = |&caller: &fn(&Client)| {
        let client = client.clone();
        thread::spawn(move || caller(&client))
    };
    Vec::from_iter(callers.iter().map(start)).into_iter().for_each(|thread| thread.join().unwrap());
}

fn request<M: Method>(args: &M::Args<'_>, timeout: Option<Duration>) -> Request {
    let mut options = Options::new(vec!["127.0.0.1:1".parse().unwrap()]);
    options.timeout = timeout;
    Request::new::<M>(Dialect::Native, args, Arc::new(options)).unwrap()
}

fn succeeds(mut answer: Answer) {
    probe_methods::Probe::decode_reply(Dialect::Native, answer.ended, &mut answer.body).unwrap();
}

/// These use the engine as `rpc_std::client::Call` does.
impl Client {
    fn start(&self, sends: bool) -> (Ticket, bool) {
        self.engine.start(request::<probe_methods::Probe>(&(), None), sends)
    }

    fn wait(&self, ticket: Ticket) {
        succeeds(self.engine.wait(ticket, |pool| pool.poll_answer(ticket), false));
    }

    fn call(&self) {
        self.wait(self.start(false).0);
    }

    fn exchange(&self, request: Request) -> Result<(), ErrorKind> {
        let ticket = self.engine.start(request, false).0;
        self.engine.wait(ticket, |pool| pool.poll_answer(ticket), false).ended.map_err(|error| error.kind())
    }

    fn call_twice(&self) {
        self.call();
        self.call();
    }

    fn future(&self) -> impl Future<Output = ()> + Unpin {
        let (mut started, mut has_waited) = (None, false);
        poll_fn(move |cx| {
            let (ticket, yields) = started.map_or_else(|| self.start(false), |ticket| (ticket, false));
            started = Some(ticket);
            if yields {
                cx.waker().wake_by_ref();
                return task::Poll::Pending;
            }
            let polled =
                self.engine.poll(ticket, (cx.waker(), has_waited), |pool| pool.poll_answer(ticket), false);
            has_waited = polled.is_pending();
            polled.map(succeeds)
        })
    }

    fn await_twice(&self) {
        block_on(self.future());
        block_on(self.future());
    }

    /// Starts an async call, and neither finishes nor drops it.
    fn poll_and_forget(&self, polls: usize) {
        let (mut call, mut cx) = (self.future(), Context::from_waker(task::Waker::noop()));
        (0..polls).any(|_| std::pin::Pin::new(&mut call).poll(&mut cx).is_ready());
    }
}

/// Runs `scenario` beside a driver like the one that `rpc-smol` has on Windows.
fn with_driver(quorum: usize, scenario: impl FnOnce(&Arc<Client>)) {
    with_server(quorum, |client| {
        client.engine.set_driver(|| Box::new(()));
        let (engine, is_over) = (client.engine.clone(), Arc::new(AtomicBool::new(false)));
        let must_end = is_over.clone();
        let driver = thread::spawn(move || {
            let mut patience = Duration::ZERO;
            while !must_end.load(SeqCst) {
                patience = engine.drive(patience) - clock::now();
            }
        });
        scenario(client);
        is_over.store(true, SeqCst);
        NETWORK.change(|network| network.report());
        driver.join().unwrap();
    });
}

#[test]
fn a_leader_that_leaves_hands_over_to_a_follower() {
    check(|| with_server(1, |client| side_by_side(client, &[Client::call_twice as fn(&Client); 4])));
}

#[test]
fn a_followers_deadline_cuts_the_leaders_sleep_short() {
    check(|| {
        let times_out = |client: &Client| {
            client.arrived.wait(|&arrived| arrived == 1);
            let request = request::<probe_methods::Probe>(&(), Some(Duration::from_millis(10)));
            assert_eq!(client.exchange(request), Err(ErrorKind::TimedOut));
            // Only now does the server have enough calls to answer.
            client.start(true);
            client.call();
        };
        with_server(3, |client| side_by_side(client, &[Client::call, times_out]));
    });
}

#[test]
fn a_leader_whose_one_way_call_another_thread_writes_is_woken() {
    check(|| {
        let notifies = |client: &Client| {
            client.call();
            // A raw call is written at once, with no question about the server's types before it.
            let target = probe_methods::Notify::INFO.target(Dialect::Native).unwrap();
            let options = request::<probe_methods::Notify>(&(), None).options;
            assert_eq!(
                client.exchange(Request::raw(target, MethodKind::OneWay, Vec::new(), options)),
                Ok(())
            );
        };
        with_server(3, |client| side_by_side(client, &[notifies, Client::call, Client::call]));
    });
}

#[test]
fn every_waiting_threads_call_is_written() {
    check(|| with_server(4, |client| side_by_side(client, &[Client::call as fn(&Client); 4])));
}

#[test]
fn a_pipelined_call_is_written_although_nobody_waits_for_it() {
    check(|| {
        with_server(1, |client| {
            side_by_side(
                client,
                &[Client::call, Client::call, Client::call, |client| _ = client.start(true)],
            );
            client.arrived.wait(|&arrived| arrived == 4);
        });
    });
}

#[test]
fn a_pipelined_call_is_written_through_a_socket_that_fills() {
    check(|| {
        NETWORK.change(|network| network.capacity = Some(8));
        with_server(1, |client| {
            side_by_side(client, &[Client::call, |client| _ = client.start(true)]);
            client.arrived.wait(|&arrived| arrived == 2);
            client.start(true);
            client.arrived.wait(|&arrived| arrived == 3);
        });
    });
}

#[test]
fn asking_about_calls_and_cancelling_them_strands_no_other_thread() {
    check(|| {
        let asks = |client: &Client| {
            let ticket = client.start(true).0;
            client.engine.is_ready(ticket);
            client.wait(ticket);
        };
        let cancels = |client: &Client| _ = client.engine.cancel(client.start(true).0, false);
        with_server(1, |client| side_by_side(client, &[Client::call_twice, Client::call, asks, cancels]));
    });
}

#[test]
fn the_driver_wakes_every_task() {
    check(|| with_driver(3, |client| side_by_side(client, &[Client::await_twice as fn(&Client); 3])));
}

#[test]
fn tasks_that_are_never_polled_again_hold_up_no_call() {
    check(|| {
        with_driver(1, |client| {
            let forgets = |client: &Client| client.poll_and_forget(2);
            side_by_side(client, &[forgets, forgets, Client::await_twice]);
            side_by_side(client, &[|client| client.poll_and_forget(1)]);
            client.arrived.wait(|&arrived| arrived == 5);
        });
    });
}
