//! A pool and several servers on a virtual clock: getting past a frozen one, and balancing.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rpc_sans_io::method::Method;
use rpc_sans_io::pool::{Action, LinkId, Options, Pool, Request, Settings, Ticket};
use rpc_sans_io::serve::Responder;
use rpc_sans_io::server::{Event, Server};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::{Dialect, Failure, Inbox};
use rpc_sans_io::{Error, ErrorKind, Instant, Outcome, RemoteError, service};

use self::replica_methods::{Once, Read, Write};
use crate::pair::SECOND;

const WIRES: [Dialect; 2] = [Dialect::Native, Dialect::Hadoop];
const MILLI: Duration = Duration::from_millis(1);

/// Each method gives its server's number.
#[service(wires(native, writable))]
trait Replica {
    #[idempotent]
    fn read(&self) -> Result<i32, RemoteError>;
    fn write(&self) -> Result<i32, RemoteError>;
    #[at_most_once]
    fn once(&self) -> Result<i32, RemoteError>;
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    /// It answers each call after this long.
    Up(Duration),
    Standby,
    /// It refuses each call, as with a full queue.
    Busy,
    /// Its system takes connections and bytes, and it reads none.
    Frozen,
    /// It refuses connections.
    Dead,
}

const QUICK: Health = Health::Up(MILLI);

struct Connection {
    server: usize,
    machine: Server<Dialect>,
    inbox: Inbox<Vec<u8>>,
    /// Frames, by when they reach the client.
    replies: Vec<(Instant, Vec<u8>)>,
}

struct Rig {
    pool: Pool<()>,
    wire: Dialect,
    options: Arc<Options>,
    now: Instant,
    health: Vec<Health>,
    /// How many calls each server has read.
    calls: Vec<usize>,
    connections: BTreeMap<LinkId, Connection>,
    /// The servers that every name stands for.
    named: Vec<usize>,
}

fn ip(server: usize) -> SocketAddr {
    ([192, 0, 2, server as u8], 80).into()
}

impl Rig {
    fn new(wire: Dialect, health: &[Health], change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        settings.wire = wire;
        change(&mut settings);
        Self {
            pool: Pool::new(settings, [7; 16]),
            wire,
            options: Arc::new(Options::new(
                (0..health.len()).map(|server| Address::Ip(ip(server))).collect(),
            )),
            now: Instant::ZERO,
            health: health.into(),
            calls: vec![0; health.len()],
            connections: BTreeMap::new(),
            named: Vec::new(),
        }
    }

    fn start<M: for<'a> Method<Args<'a> = ()>>(&mut self) -> Ticket {
        self.pool.start(Request::new::<M>(self.wire, &(), self.options.clone()).unwrap(), self.now)
    }

    /// Runs until the call ends, and gives the number of the server that answered it.
    fn wait(&mut self, ticket: Ticket) -> Result<usize, Error> {
        loop {
            self.move_bytes();
            if let Poll::Ready(mut answer) = self.pool.poll_answer(ticket) {
                return Read::decode_reply(self.wire, answer.ended, &mut answer.body)
                    .map(|server| server as usize);
            }
            self.advance(Instant::NEVER);
        }
    }

    fn call<M: for<'a> Method<Args<'a> = ()>>(&mut self) -> Result<usize, Error> {
        let ticket = self.start::<M>();
        self.wait(ticket)
    }

    /// Moves the clock to the next event, or to `limit`.
    fn advance(&mut self, limit: Instant) {
        let replies =
            self.connections.values().flat_map(|connection| &connection.replies).map(|reply| reply.0);
        self.now = self.now.max(replies.chain(self.pool.poll_timeout()).fold(limit, Instant::min));
        assert!(self.now < Instant::NEVER, "nothing will ever happen");
        self.move_bytes();
        self.pool.handle_timeout(self.now);
    }

    fn move_bytes(&mut self) {
        while self.open_connections() | self.deliver_replies() | self.deliver_requests() {}
    }

    fn open_connections(&mut self) -> bool {
        match self.pool.poll_action() {
            None => return false,
            Some(Action::Resolve { link, .. }) => self.pool.handle_resolved(
                link,
                Ok::<_, &str>(self.named.iter().copied().map(ip).collect()),
                self.now,
            ),
            Some(Action::Connect { link, address }) => {
                let server =
                    (0..self.health.len()).find(|&server| address == Address::Ip(ip(server))).unwrap();
                let machine = Server::new(self.wire, server as u64).with_retention(600 * SECOND);
                self.connections
                    .insert(link, Connection { server, machine, inbox: Inbox::default(), replies: vec![] });
                self.pool.attach(link, ());
                match self.health[server] {
                    Health::Dead => self.pool.handle_error(link, "refused", self.now),
                    _ => self.pool.handle_connected(link, self.now),
                }
            }
        }
        true
    }

    fn deliver_requests(&mut self) -> bool {
        let Some(link) = self.pool.poll_unsent() else { return false };
        let Some(connection) = self.connections.get_mut(&link) else { return true };
        while let Some(count) = self
            .pool
            .poll_transmit(link, self.now)
            .map(|(_, chunks)| chunks.map(|chunk| connection.inbox.extend(chunk)).sum())
        {
            self.pool.handle_sent(link, count);
        }
        let (server, mut signals) = (connection.server, Vec::new());
        while self.health[server] != Health::Frozen
            && let Some(event) = connection.machine.handle_input(&mut connection.inbox, &mut signals).unwrap()
        {
            let Event::Call(call) = event else { continue };
            self.calls[server] += 1;
            let (delay, result) = match self.health[server] {
                Health::Up(delay) => (delay, Ok(server as i32)),
                _ => (MILLI, Err(RemoteError::standby("ask another"))),
            };
            let mut reply = Vec::new();
            match self.health[server] {
                Health::Busy => call
                    .replier()
                    .responder(&mut reply)
                    .fail(Failure::not_run(ErrorKind::Busy, "Server too busy")),
                _ => call.replier().responder(&mut reply).finish::<Read>(&result),
            }
            connection.replies.push((self.now + delay, reply));
        }
        connection.replies.extend((!signals.is_empty()).then_some((self.now, signals)));
        true
    }

    fn deliver_replies(&mut self) -> bool {
        let mut has_delivered = false;
        for (&link, connection) in &mut self.connections {
            for (_, frames) in connection.replies.extract_if(.., |reply| reply.0 <= self.now) {
                if let Some((_, buffer)) = self.pool.read_buffer(link) {
                    buffer.extend_from_slice(&frames);
                    self.pool.handle_received(link, frames.len(), self.now);
                    has_delivered = true;
                }
            }
        }
        has_delivered
    }

    fn elapsed(&self) -> Duration {
        self.now - Instant::ZERO
    }
}

mod frozen {
    use super::*;

    /// Each server answers one call first, so that its connection is open and trusted when it freezes.
    fn freezing(wire: Dialect, health: &[Health], change: impl FnOnce(&mut Settings)) -> Rig {
        let mut rig = Rig::new(wire, &vec![QUICK; health.len()], change);
        assert_eq!(rig.call::<Read>(), Ok(0));
        rig.health = health.into();
        rig.calls.fill(0);
        rig
    }

    #[test]
    fn an_idempotent_call_passes_two_frozen_servers_and_later_calls_go_straight_on() {
        for wire in WIRES {
            let mut rig = freezing(wire, &[Health::Frozen, Health::Frozen, QUICK], |_| {});
            assert_eq!(rig.call::<Read>(), Ok(2));
            assert!(rig.elapsed() < 11 * SECOND, "{:?}", rig.elapsed());
            let before = rig.now;
            assert_eq!((rig.call::<Write>(), rig.now - before), (Ok(2), MILLI));
            assert_eq!(rig.pool.stats().calls, 0);
        }
    }

    #[test]
    fn a_short_timeout_shortens_the_limit() {
        for wire in WIRES {
            let mut rig = freezing(wire, &[Health::Frozen, QUICK], |settings| settings.timeout = SECOND);
            assert_eq!(rig.call::<Read>(), Ok(1));
            assert!(rig.elapsed() < SECOND / 2);
        }
    }

    #[test]
    fn every_call_of_a_frozen_connection_follows_the_first() {
        for wire in WIRES {
            let mut rig = freezing(wire, &[Health::Frozen, QUICK], |_| {});
            let tickets: Vec<_> = (0..100).map(|_| rig.start::<Read>()).collect();
            assert!(tickets.into_iter().all(|ticket| rig.wait(ticket) == Ok(1)));
            assert!(rig.elapsed() < 6 * SECOND);
            assert_eq!((rig.calls[1], rig.pool.stats().calls), (100, 0));
        }
    }

    #[test]
    fn a_copy_waits_for_a_standby_to_take_over() {
        for wire in WIRES {
            let mut rig = freezing(wire, &[Health::Frozen, Health::Standby], |_| {});
            let ticket = rig.start::<Read>();
            while rig.elapsed() < 7 * SECOND {
                rig.advance(Instant::ZERO + 7 * SECOND);
            }
            rig.health[1] = QUICK;
            assert_eq!(rig.wait(ticket), Ok(1));
        }
    }

    #[test]
    fn a_call_that_must_not_run_twice_stays_with_its_server() {
        for wire in WIRES {
            let mut rig = freezing(wire, &[Health::Frozen, QUICK], |_| {});
            for ticket in [rig.start::<Write>(), rig.start::<Once>()] {
                assert_eq!(rig.wait(ticket).unwrap_err().outcome(), Outcome::Unknown);
            }
            assert_eq!(rig.calls[1], 0);
        }
    }

    #[test]
    fn an_at_most_once_call_is_not_copied_even_where_the_servers_share_a_retry_cache() {
        let shared = |settings: &mut Settings| settings.shared_retry_cache = Some(600 * SECOND);
        let mut rig = freezing(Dialect::Hadoop, &[Health::Frozen, QUICK], shared);
        assert_eq!((rig.call::<Once>().unwrap_err().outcome(), rig.calls[1]), (Outcome::Unknown, 0));
        assert_eq!(rig.call::<Once>(), Ok(1));
    }

    #[test]
    fn slow_servers_get_no_copy_if_they_answer_pings_and_otherwise_one_for_all_calls() {
        for (wire, copies) in [(Dialect::Native, 0), (Dialect::Hadoop, 1)] {
            let mut rig = freezing(wire, &[Health::Up(20 * SECOND); 2], |_| {});
            let tickets: Vec<_> = (0..100).map(|_| rig.start::<Read>()).collect();
            assert!(tickets.into_iter().all(|ticket| rig.wait(ticket) == Ok(0)));
            assert_eq!((rig.calls.clone(), rig.pool.stats().calls), (vec![100, copies], 0));
        }
    }

    #[test]
    fn a_slow_active_server_runs_a_call_once_beside_a_standby() {
        let mut rig = freezing(Dialect::Hadoop, &[Health::Up(25 * SECOND), Health::Standby], |_| {});
        assert_eq!((rig.call::<Read>(), rig.calls[0]), (Ok(0), 1));
    }

    #[test]
    fn a_call_that_finds_every_server_frozen_ends_at_its_deadline_and_leaves_nothing() {
        let mut rig = freezing(Dialect::Hadoop, &[Health::Frozen; 3], |_| {});
        let error = rig.call::<Read>().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::TimedOut, Outcome::Unknown));
        assert_eq!((rig.elapsed(), rig.pool.stats().calls), (30 * SECOND + MILLI, 0));
    }
}

mod balanced {
    use super::*;

    fn balancing(wire: Dialect, health: &[Health]) -> Rig {
        Rig::new(wire, health, |settings| settings.balances = true)
    }

    #[test]
    fn a_call_that_a_busy_replica_refuses_goes_to_another() {
        for wire in WIRES {
            let mut rig = balancing(wire, &[Health::Busy, QUICK]);
            (0..20).for_each(|_| assert_eq!(rig.call::<Write>(), Ok(1)));
            assert!(rig.calls[0] > 0);
        }
    }

    /// Makes calls that must not run twice, `in_flight` at a time, for so long. Gives each server's share.
    fn shares(rig: &mut Rig, in_flight: usize, time: Duration) -> Vec<f64> {
        let (until, mut answered) = (rig.now + time, vec![0.0; rig.health.len()]);
        let mut open = Vec::new();
        while rig.now < until || !open.is_empty() {
            while rig.now < until && open.len() < in_flight {
                open.push(rig.start::<Write>());
            }
            rig.move_bytes();
            rig.advance(Instant::NEVER);
            for ticket in std::mem::take(&mut open) {
                match rig.pool.is_ready(ticket) {
                    true => answered[rig.wait(ticket).unwrap()] += 1.0,
                    false => open.push(ticket),
                }
            }
        }
        answered.iter().map(|count| count / answered.iter().sum::<f64>()).collect()
    }

    #[track_caller]
    fn assert_shares(found: &[f64], expected: &[f64]) {
        let is_near = |(found, expected): (&f64, &f64)| (found - expected).abs() <= expected * 0.2;
        assert!(found.iter().zip(expected).all(is_near), "{found:?}");
    }

    #[test]
    fn equal_servers_get_equal_shares_of_few_calls_and_of_many() {
        for (wire, in_flight) in WIRES.into_iter().zip([1, 8]) {
            assert_shares(&shares(&mut balancing(wire, &[QUICK; 4]), in_flight, SECOND), &[0.25; 4]);
        }
    }

    #[test]
    fn without_balancing_a_list_means_failover() {
        assert_shares(&shares(&mut Rig::new(Dialect::Native, &[QUICK; 2], |_| {}), 4, SECOND), &[1.0, 0.0]);
    }

    #[test]
    fn a_dead_server_fails_no_call_and_is_used_again_within_five_seconds_of_its_return() {
        for wire in WIRES {
            let mut rig = balancing(wire, &[QUICK, Health::Dead, QUICK]);
            assert_shares(&shares(&mut rig, 2, 5 * SECOND), &[0.5, 0.0, 0.5]);
            assert!(rig.connections.values().filter(|connection| connection.server == 1).count() <= 4);
            rig.health[1] = QUICK;
            shares(&mut rig, 2, 3 * SECOND);
            assert_shares(&shares(&mut rig, 2, SECOND), &[0.33; 3]);
        }
    }

    #[test]
    fn a_slow_server_gets_less_and_its_share_back_once_it_is_quick() {
        for in_flight in [1, 8] {
            let mut rig = balancing(Dialect::Native, &[QUICK, Health::Up(20 * MILLI)]);
            assert!(shares(&mut rig, in_flight, 2 * SECOND)[1] < 0.05);
            rig.health[1] = QUICK;
            shares(&mut rig, in_flight, 4 * SECOND);
            assert_shares(&shares(&mut rig, in_flight, SECOND), &[0.5; 2]);
        }
    }

    #[test]
    fn a_server_that_freezes_is_left_out() {
        for wire in WIRES {
            let mut rig = balancing(wire, &[QUICK; 2]);
            shares(&mut rig, 2, SECOND);
            rig.health[0] = Health::Frozen;
            let tickets: Vec<_> = (0..10).map(|_| rig.start::<Read>()).collect();
            assert!(tickets.into_iter().all(|ticket| rig.wait(ticket) == Ok(1)));
            assert_shares(&shares(&mut rig, 2, 20 * SECOND), &[0.0, 1.0]);
        }
    }

    #[test]
    fn every_address_of_a_name_is_used_and_the_name_is_looked_up_again() {
        let mut rig = balancing(Dialect::Native, &[QUICK; 3]);
        rig.options = Arc::new(Options::new(vec!["replicas:80".parse().unwrap()]));
        rig.named = vec![0, 1];
        assert_shares(&shares(&mut rig, 2, SECOND), &[0.5, 0.5, 0.0]);
        rig.named = vec![1, 2];
        shares(&mut rig, 2, 4 * SECOND);
        assert_shares(&shares(&mut rig, 2, SECOND), &[0.0, 0.5, 0.5]);
    }

    #[test]
    fn the_program_can_replace_the_list_under_open_calls() {
        let mut rig = balancing(Dialect::Native, &[QUICK; 3]);
        let options = rig.options.clone();
        assert!(rig.pool.replace_servers(&options, vec![Address::Ip(ip(0))]));
        let open = rig.start::<Write>();
        assert!(rig.pool.replace_servers(&options, [1, 2].map(|server| Address::Ip(ip(server))).into()));
        assert_eq!(rig.wait(open), Ok(0));
        assert_shares(&shares(&mut rig, 2, SECOND), &[0.0, 0.5, 0.5]);
    }

    #[test]
    fn an_at_most_once_call_is_retried_only_on_its_own_server() {
        let mut rig = balancing(Dialect::Native, &[Health::Up(SECOND); 3]);
        for _ in 0..10 {
            rig.calls.fill(0);
            let ticket = rig.start::<Once>();
            rig.move_bytes();
            let first = rig.calls.iter().position(|&calls| calls == 1).unwrap();
            for link in std::mem::take(&mut rig.connections).into_keys() {
                rig.pool.handle_error(link, "cut", rig.now);
            }
            assert_eq!((rig.wait(ticket), rig.calls.iter().sum::<usize>()), (Ok(first), 2));
        }
    }
}
