//! A pool's way of connecting, where the test plays the resolver and the sockets.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rpc_sans_io::method::{Method, MethodKind};
use rpc_sans_io::pool::{Action, LinkId, Options, Pool, Request, Settings, Ticket};
use rpc_sans_io::server::{Event, Server};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::{Dialect, Inbox, Window, hadoop};
use rpc_sans_io::{ErrorKind, Instant, Outcome, RpcError};

use crate::pair::calc_methods::Add;
use crate::pair::{CalcService, Calculator, SECOND};

/// A socket, with the server behind it.
type Socket = (Server<Dialect>, Inbox<Vec<u8>>);

struct Rig {
    pool: Pool<Socket>,
    wire: Dialect,
    options: Arc<Options>,
    now: Instant,
}

impl Rig {
    fn new(wire: Dialect, servers: &str, seed: u8) -> Self {
        let mut settings = Settings::default();
        settings.wire = wire;
        let options = Arc::new(Options::new(Address::parse_list(servers).unwrap().0));
        let pool = Pool::new(settings, u128::from(seed).to_le_bytes());
        Self { pool, wire, options, now: Instant::ZERO }
    }

    fn start(&mut self) -> Ticket {
        self.pool.start(Request::new::<Add>(self.wire, &(5, 6), self.options.clone()).unwrap(), self.now)
    }

    fn tick(&mut self) {
        self.now = self.pool.poll_timeout().expect("the pool waits for nothing");
        self.pool.handle_timeout(self.now);
    }

    /// The pool's next action, however long that takes.
    fn action(&mut self) -> Action {
        loop {
            match self.pool.poll_action() {
                Some(action) => return action,
                None => self.tick(),
            }
        }
    }

    fn resolve(&mut self, found: Result<&[SocketAddr], &str>) {
        let Action::Resolve { link, .. } = self.action() else { panic!("the name is not looked up") };
        self.pool.handle_resolved(link, found.map(Vec::from), self.now);
    }

    #[track_caller]
    fn dials(&mut self, expected: SocketAddr) -> LinkId {
        let Action::Connect { link, address } = self.action() else { panic!("nothing connects") };
        assert_eq!(address, Address::Ip(expected));
        self.pool.attach(link, (Server::new(self.wire, 1), Inbox::default()));
        link
    }

    /// Connects, and answers what comes. Gives each call's client id and call id.
    fn serve(&mut self, link: LinkId) -> Vec<([u8; 16], u64)> {
        let mut ids = Vec::new();
        self.pool.handle_connected(link, self.now);
        while let Some(count) = self
            .pool
            .poll_transmit(link, self.now)
            .map(|((_, inbox), chunks)| chunks.map(|chunk| inbox.extend(chunk)).sum())
        {
            self.pool.handle_sent(link, count);
            let ((server, inbox), replies) = self.pool.read_buffer(link).unwrap();
            while let Some(event) = server.handle_input(inbox, replies).unwrap() {
                if let Event::Call(call) = event {
                    ids.push((call.header.client.unwrap(), call.header.id));
                    call.serve(&CalcService(Calculator), replies);
                }
            }
            let count = replies.len();
            self.pool.handle_received(link, count, self.now);
        }
        ids
    }

    fn ended(&mut self, ticket: Ticket) -> Option<Result<(), RpcError>> {
        if let Poll::Ready(answer) = self.pool.poll_answer(ticket) { Some(answer.ended) } else { None }
    }
}

fn ip(last: u8) -> SocketAddr {
    ([192, 0, 2, last], 80).into()
}

#[test]
fn a_name_is_looked_up_for_every_connection() {
    for wire in [Dialect::Native, Dialect::Hadoop] {
        let mut rig = Rig::new(wire, "moving:80", 1);
        for (lookups, address) in [(0, ip(1)), (1, ip(2))] {
            let ticket = rig.start();
            (0..lookups).for_each(|_| rig.resolve(Err("no such name")));
            rig.resolve(Ok(&[address]));
            let link = rig.dials(address);
            rig.serve(link);
            assert_eq!(rig.ended(ticket), Some(Ok(())));
            rig.pool.handle_error(link, "the server has moved", rig.now);
        }
    }
}

#[test]
fn every_address_of_a_name_is_tried_whether_it_refuses_or_stays_silent() {
    let mut rig = Rig::new(Dialect::Native, "many:80", 1);
    let ticket = rig.start();
    rig.resolve(Ok(&[ip(1), ip(2), ip(3)]));
    let link = rig.dials(ip(1));
    rig.pool.handle_error(link, "refused", rig.now);
    rig.dials(ip(2));
    rig.dials(ip(3));
    rig.serve(link);
    assert_eq!((rig.ended(ticket), rig.now), (Some(Ok(())), Instant::ZERO + 2 * SECOND));
}

#[test]
fn refusals_are_retried_with_jitter_and_reported_within_about_a_second() {
    let mut times = std::collections::BTreeSet::new();
    for seed in 0..50 {
        let mut rig = Rig::new(Dialect::Native, "192.0.2.1:80", seed);
        let ticket = rig.start();
        for _ in 0..5 {
            let link = rig.dials(ip(1));
            rig.pool.handle_error(link, "refused", rig.now);
        }
        let error = rig.ended(ticket).unwrap().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unreachable, Outcome::NotRun));
        assert!((SECOND / 3..SECOND * 9 / 8).contains(&(rig.now - Instant::ZERO)));
        times.insert(rig.now);
    }
    assert_eq!(times.len(), 50);
}

#[test]
fn a_first_server_that_refuses_costs_no_wait_and_a_silent_one_a_short_one_once() {
    for (refuses, wait) in [(true, Duration::ZERO), (false, SECOND / 4)] {
        let mut rig = Rig::new(Dialect::Native, "192.0.2.1:80,192.0.2.2:80", 1);
        let (first, dead) = (rig.start(), rig.dials(ip(1)));
        if refuses {
            rig.pool.handle_error(dead, "refused", rig.now);
        }
        let live = rig.dials(ip(2));
        let second = rig.start();
        rig.serve(live);
        assert_eq!([first, second].map(|ticket| rig.ended(ticket)), [Some(Ok(())), Some(Ok(()))]);
        assert_eq!(rig.now, Instant::ZERO + wait);
    }
}

#[test]
fn the_timeout_covers_looking_up_and_connecting() {
    for resolves in [false, true] {
        let mut rig = Rig::new(Dialect::Native, "slow:80", 1);
        Arc::make_mut(&mut rig.options).timeout = Some(SECOND / 5);
        let ticket = rig.start();
        if resolves {
            rig.resolve(Ok(&[ip(1)]));
        }
        rig.tick();
        let error = rig.ended(ticket).unwrap().unwrap_err();
        assert_eq!(error.to_string(), "timed out: still connecting to slow:80 (not run)");
        assert_eq!(rig.now, Instant::ZERO + SECOND / 5);
    }
}

#[test]
fn an_idle_connection_closes_and_leaves_no_timer() {
    let mut rig = Rig::new(Dialect::Native, "192.0.2.1:80", 1);
    let (ticket, link) = (rig.start(), rig.dials(ip(1)));
    rig.serve(link);
    assert_eq!(rig.ended(ticket), Some(Ok(())));

    // A change of the server's window is no use of the connection.
    let ((server, _), input) = rig.pool.read_buffer(link).unwrap();
    server.window(Window { acknowledged: 0, calls: 10, bytes: 1 << 20 }, input);
    let count = input.len();
    rig.pool.handle_received(link, count, Instant::ZERO + 30 * SECOND);
    while rig.pool.stats().connections > 0 {
        rig.tick();
    }
    assert_eq!((rig.now, rig.pool.poll_timeout()), (Instant::ZERO + 60 * SECOND, None));
}

#[test]
fn hadoops_call_ids_start_again_under_a_new_client_id() {
    let mut rig = Rig::new(Dialect::Hadoop, "192.0.2.1:80", 1);
    rig.pool = rig.pool.with_next_id(hadoop::MAX_CALL_ID);
    let [last, first] = [(); 2].map(|()| {
        rig.start();
        let link = rig.dials(ip(1));
        rig.serve(link)[0]
    });
    assert_eq!((last.1, first.1), (hadoop::MAX_CALL_ID, 1));
    assert_ne!(last.0, first.0);
}

#[test]
fn a_wait_for_earlier_one_way_calls_does_not_hide_the_loss_of_a_later_one() {
    let mut rig = Rig::new(Dialect::Native, "192.0.2.1:80", 1);
    let one_way = |rig: &mut Rig, server| {
        let (target, options) =
            (Add::INFO.target(rig.wire).unwrap(), Options::new(vec![Address::Ip(server)]));
        let request = Request::raw(target, MethodKind::OneWay, vec![2, 4], Arc::new(options));
        (rig.pool.start(request, rig.now), rig.dials(server))
    };
    let wait = |rig: &mut Rig| rig.pool.start(Request::delivery(rig.options.clone()), rig.now);

    let (unsent, _) = one_way(&mut rig, ip(1));
    let early = wait(&mut rig);
    // The rig's servers acknowledge nothing.
    let (unacknowledged, link) = one_way(&mut rig, ip(2));
    rig.serve(link);
    assert_eq!(rig.ended(unacknowledged), Some(Ok(())));
    rig.pool.cancel(unsent);

    let late = wait(&mut rig);
    assert_eq!(rig.ended(late).unwrap().unwrap_err().outcome(), Outcome::Unknown);
    assert_eq!(rig.ended(early), Some(Ok(())));
    let last = wait(&mut rig);
    assert_eq!(rig.ended(last), Some(Ok(())));
}
