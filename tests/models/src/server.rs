//! The server's mailbox and handler pool, and the flag that says whether a connection is attended.

use std::sync::Arc;
use std::task::Wake;
use std::thread;
use std::time::Duration;

use rpc_sans_io::client::{self, Client};
use rpc_sans_io::endpoint::{Call, Config, Endpoint, Event, ReadBuffers, Wakeup};
use rpc_sans_io::method::Method;
use rpc_sans_io::wire::{Hello, Inbox, Native};
use rpc_sans_io::{Fixed, Instant, Reply, service};

use crate::clock::{self, now};
use crate::mailbox::Mailbox;
use crate::poller::wait;
use crate::pool::HandlerPool;
use crate::{Events, Poll, Watched, check};

/// Sleeps as a reader does, unless it `has_work`.
fn sleep(mailbox: &Mailbox, poll: &mut Poll, has_work: bool) {
    mailbox.sleep(|may_sleep| {
        let timeout = (has_work || !may_sleep).then_some(Duration::ZERO);
        wait(poll, &mut Events::with_capacity(1), timeout, Duration::ZERO);
    });
}

#[test]
fn a_reader_gets_all_its_mail_and_every_wake_up_of_its_tasks() {
    check(|| {
        let mut poll = Poll::new().unwrap();
        let mailbox = Arc::new(Mailbox::new(poll.registry()).unwrap());
        let ready_tasks = Arc::new(Watched::<usize>::default());
        for slot in 0..2 {
            let (mailbox, ready_tasks) = (mailbox.clone(), ready_tasks.clone());
            thread::spawn(move || {
                mailbox.post(|mail| mail.turns.push(slot));
                ready_tasks.change(|count| *count += 1);
                mailbox.clone().wake();
                mailbox.post(|mail| mail.turns.push(slot));
            });
        }
        let (mut turns, mut tasks) = (0, 0);
        while (turns, tasks) != (4, 2) {
            sleep(&mailbox, &mut poll, false);
            if mailbox.take_tasks() {
                tasks += ready_tasks.change(std::mem::take);
            }
            turns += mailbox.take_mail().map_or(0, |mail| mail.turns.len());
        }
    });
}

#[service]
trait Work {
    /// Blocks until `started` calls of it have started and the client has `answered` replies.
    fn block(&self, started: u8, answered: u8) -> Result<(), ()>;
    /// Counts as slow.
    fn compute(&self) -> Result<(), ()>;
    /// Is answered by a thread of its own.
    #[deferred]
    fn defer(&self) -> Result<(), ()>;
}

#[derive(Default)]
struct Progress {
    started: u8,
    answered: u8,
}

struct Worker(Arc<Watched<Progress>>);

impl Work for Worker {
    fn block(&self, started: u8, answered: u8) -> Result<(), ()> {
        self.0.change(|progress| progress.started += 1);
        self.0.wait(|progress| progress.started >= started && progress.answered >= answered);
        Ok(())
    }

    fn compute(&self) -> Result<(), ()> {
        clock::spend(Duration::from_millis(1));
        Ok(())
    }

    fn defer(&self, reply: Reply<(), ()>) {
        thread::spawn(move || reply.send(Ok(())));
    }
}

#[derive(Clone, Copy)]
enum Request {
    Block { started: u8, answered: u8 },
    Compute,
    Defer,
}

/// It does not write, so each reply needs a turn of the reader.
struct Remote(Arc<Mailbox>);

impl Wakeup for Remote {
    fn wake(&self) {
        self.0.post(|mail| mail.turns.push(0));
    }
}

/// Starts a pool of `handlers` threads. It sends each round of requests once the round before has been answered,
/// and then closes the pool and joins its threads.
fn serve(handlers: usize, rounds: &[&[Request]]) {
    let (progress, mut config) = (Arc::new(Watched::default()), Config::default());
    config.service(WorkService(Worker(progress.clone())));
    let endpoint = Endpoint::new(config, 1, now).unwrap();
    let mut poll = Poll::new().unwrap();
    let mailbox = Arc::new(Mailbox::new(poll.registry()).unwrap());
    let mut connection = endpoint.accept(None, Remote(mailbox.clone()), now()).unwrap();
    let mut client = Client::<_, (), Fixed<8>>::new(Native, [7; 16]);
    let (mut buffers, mut requests, mut replies) =
        (ReadBuffers::default(), Vec::new(), Inbox::<Vec<u8>>::default());
    client.open(Hello::default(), &mut requests).unwrap();
    let mut exchange = |round: &[Request], dispatch: &mut dyn FnMut(Call)| {
        for &request in round {
            let (timeout, out) = (Duration::from_secs(3600), &mut requests);
            match request {
                Request::Block { started, answered } => {
                    client.call::<work_methods::Block>(&(started, answered), now(), timeout, (), out)
                }
                Request::Compute => client.call::<work_methods::Compute>(&(), now(), timeout, (), out),
                Request::Defer => client.call::<work_methods::Defer>(&(), now(), timeout, (), out),
            }
            .unwrap();
        }
        connection.read_buffer(&mut buffers, now()).unwrap().extend(&requests);
        connection.handle_received(std::mem::take(&mut requests).len(), &mut buffers, now());

        let mut unanswered = round.len();
        loop {
            while let Some(Event::Call(call)) = connection.poll_event(now()) {
                dispatch(call);
            }
            connection.transmit(|chunks| Ok::<_, &str>(replies.extend(&chunks.concat())));
            connection.handle_timeout(now());
            let is_due = connection.poll_timeout(&mut buffers, now()) <= now();
            while let Some(event) = client.handle_input(now(), &mut replies, &mut requests) {
                if let client::Event::Ended { ended, body, .. } = event {
                    work_methods::Compute::decode_reply(Native, ended, body).unwrap();
                    progress.change(|progress: &mut Progress| progress.answered += 1);
                    unanswered -= 1;
                }
            }
            if unanswered == 0 {
                break;
            }
            sleep(&mailbox, &mut poll, is_due);
            while mailbox.take_mail().is_none() && !is_due {
                mailbox.take_tasks();
                sleep(&mailbox, &mut poll, false);
            }
        }
    };

    // The endpoint takes a method for slow until it has seen some quick calls.
    let mut is_quick = false;
    while !is_quick {
        exchange(&[QUICK], &mut |call| {
            is_quick = call.is_quick();
            endpoint.run(call, now()).0.flush();
        });
    }
    progress.change(std::mem::take);

    let pool = Arc::new(HandlerPool::new(&endpoint, 100, false));
    let threads = Vec::from_iter((0..=handlers).map(|index| {
        let (pool, endpoint) = (pool.clone(), endpoint.clone());
        thread::spawn(move || if index == 0 { pool.respond() } else { pool.work(&endpoint) })
    }));
    for round in rounds {
        exchange(round, &mut |call| pool.submit([call].into_iter()));
    }
    pool.close(Instant::NEVER);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

const QUICK: Request = Request::Block { started: 0, answered: 0 };

#[test]
fn no_call_stays_queued_behind_blocked_handlers_while_another_is_idle() {
    check(|| serve(3, &[&[Request::Block { started: 3, answered: 0 }; 3]]));
}

#[test]
fn a_reply_is_written_although_its_handler_blocks_in_its_next_call() {
    check(|| serve(1, &[&[QUICK, Request::Block { started: 0, answered: 1 }]]));
}

#[test]
fn quick_and_slow_calls_are_all_answered_and_the_pool_then_closes() {
    use Request::Compute;
    check(|| serve(2, &[&[Compute, Compute], &[QUICK, Compute, QUICK], &[Compute]]));
}

#[test]
fn a_reply_from_any_thread_gets_its_connection_a_turn() {
    check(|| serve(1, &[&[Request::Defer; 3], &[Request::Defer]]));
}
