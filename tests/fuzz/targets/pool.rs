//! The pool under any order of operations. Each call ends once, by its deadline, and wakes its caller.
//! Unless a server refuses it, a call that is not safe to repeat is sent once, and "not run" is true. No call is
//! sent into an empty window, and a pool that rests owes no heartbeat.
#![no_main]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use arbitrary::Arbitrary;
use rpc_sans_io::method::{Method, MethodKind};
use rpc_sans_io::pool::{Action, Item, Items, LinkId, Options, Pool, Request, Settings, Ticket};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{ErrorKind, Instant, Outcome};
use trunkline_fuzz::{Peer, Say, calc_methods, feed_methods, script};

/// A bare `u8` picks a call or a link, counting back from the newest.
#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Start {
        kind: Kind,
        timeout_ms: u16,
        servers: u8,
        waits: bool,
        lane: bool,
    },
    Cancel(u8),
    Upload {
        call: u8,
        is_large: bool,
    },
    EndUpload(u8),
    Act {
        succeeds: bool,
    },
    Connected(u8),
    Send(u8, u8),
    Say(u8, Say<'a>),
    Receive(u8, u8),
    Break(u8),
    Wait(u16),
    /// Connects, sends and receives all that can be.
    Flow,
    Rest,
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plain,
    Large,
    Idempotent,
    AtMostOnce,
    OneWay,
    /// It asks for the server's types first.
    TypedOneWay,
    Stream,
    TwoWay,
    Delivery,
}

struct Call {
    id: u64,
    kind: Kind,
    deadline: Instant,
    items: Items,
}

/// The sockets are `()`, and their far ends are in `peers`.
struct Run {
    wire: Dialect,
    pool: Pool<()>,
    now: Instant,
    started: u64,
    calls: BTreeMap<Ticket, Call>,
    peers: BTreeMap<LinkId, Peer>,
    sent_once: Vec<u64>,
    not_run: Vec<u64>,
    was_refused: bool,
}

impl Run {
    fn take(&mut self, step: &Step<'_>) -> Option<()> {
        match *step {
            Step::Start { kind, timeout_ms, servers, waits, lane } => {
                let list =
                    ["127.0.0.1:1", "localhost:2", "127.0.0.1:1,localhost:2"][usize::from(servers % 3)];
                let mut options = Options::new(Address::parse_list(list).unwrap().0);
                (options.waits, options.lane) = (waits, lane.into());
                self.start(kind, Duration::from_millis(timeout_ms.into()), options)?;
            }
            Step::Cancel(call) => {
                let ticket = pick(&self.calls, call)?;
                let outcome = self.pool.cancel(ticket);
                self.forget(ticket, Some(outcome));
            }
            Step::Upload { call, is_large } => {
                let (sender, mut item) = (pick(&self.calls, call)?.sender(), Item::default());
                item.encode::<feed_methods::Relay>(&"x".repeat(if is_large { 40_000 } else { 3 })).unwrap();
                let is_pending = self.pool.poll_send(sender, &mut item).is_pending();
                assert!(!is_pending || !self.pool.is_ready(sender), "a sender would spin");
            }
            Step::EndUpload(call) => self.pool.end_upload(pick(&self.calls, call)?.sender()),
            Step::Act { succeeds } => self.act(succeeds)?,
            Step::Connected(link) => self.connect(pick(&self.peers, link)?)?,
            Step::Send(link, count) => self.send(pick(&self.peers, link)?, count.into())?,
            Step::Say(link, ref say) => {
                self.was_refused |= say.may_refuse();
                self.peers.get_mut(&pick(&self.peers, link)?)?.say(say);
            }
            Step::Receive(link, count) => self.receive(pick(&self.peers, link)?, count.into())?,
            Step::Break(link) => self.pool.handle_error(pick(&self.peers, link)?, "reset", self.now),
            Step::Wait(millis) => self.wait(Duration::from_millis(millis.into())),
            Step::Flow => {
                while self.act(true).is_some() {}
                for link in Vec::from_iter(self.peers.keys().rev().take(8).copied()) {
                    self.connect(link);
                    self.receive(link, usize::MAX);
                    self.flush(link);
                }
            }
            Step::Rest => {
                self.pool.rest();
                for link in Vec::from_iter(self.peers.keys().copied()) {
                    self.flush(link);
                    // A link that is still open can be read, if only for no bytes.
                    let is_open = self.receive(link, 0).is_some();
                    assert!(!is_open || !self.peers[&link].is_promised, "a resting pool owes a heartbeat");
                }
            }
        }
        Some(())
    }

    fn start(&mut self, kind: Kind, timeout: Duration, mut options: Options) -> Option<()> {
        options.timeout = Some(timeout);
        let (wire, options) = (self.wire, Arc::new(options));
        let request = match kind {
            Kind::Plain => Request::new::<calc_methods::Echo>(wire, &("hello",), options),
            Kind::Large => Request::new::<calc_methods::Echo>(wire, &(&"x".repeat(40_000),), options),
            Kind::Idempotent => Request::new::<calc_methods::Add>(wire, &(2, 3), options),
            Kind::AtMostOnce => Request::new::<calc_methods::Fail>(wire, &("once",), options),
            Kind::OneWay => {
                let target = feed_methods::Note::INFO.target(wire).ok()?;
                Ok(Request::raw(target, MethodKind::OneWay, b"\x04note".into(), options))
            }
            Kind::TypedOneWay => {
                // Its questions take ids too, so `started` no longer tells each call's.
                self.was_refused = true;
                Request::new::<feed_methods::Note>(wire, &("note",), options)
            }
            Kind::Stream => Request::new::<feed_methods::Count>(wire, &(3,), options),
            Kind::TwoWay => Request::new::<feed_methods::Relay>(wire, &(), options),
            Kind::Delivery => Ok(Request::delivery(options)),
        };
        let ticket = self.pool.start(request.ok()?, self.now);
        self.started += 1;
        let call = Call { id: self.started, kind, deadline: self.now + timeout, items: Items::default() };
        self.calls.insert(ticket, call);
        Some(())
    }

    fn act(&mut self, succeeds: bool) -> Option<()> {
        match self.pool.poll_action()? {
            Action::Resolve { link, port, .. } => {
                let found = vec![([127, 0, 0, 1], port).into(), ([127, 0, 0, 2], port).into()];
                self.pool.handle_resolved(link, succeeds.then_some(found).ok_or("no such name"), self.now);
            }
            Action::Connect { link, .. } if succeeds => {
                self.pool.attach(link, ());
                self.peers.entry(link).or_insert_with(|| Peer::new(self.wire));
            }
            Action::Connect { link, .. } => self.pool.handle_error(link, "refused", self.now),
        }
        Some(())
    }

    fn connect(&mut self, link: LinkId) -> Option<()> {
        self.pool.connecting(link)?;
        self.pool.handle_connected(link, self.now);
        Some(())
    }

    fn send(&mut self, link: LinkId, most: usize) -> Option<()> {
        let chunk = self.pool.poll_transmit(link, self.now)?.1.next()?;
        let count = chunk.len().min(most);
        self.peers.get_mut(&link)?.hear(&chunk[..count]);
        self.pool.handle_sent(link, count);
        Some(())
    }

    fn flush(&mut self, link: LinkId) {
        while self.send(link, usize::MAX).is_some() {}
        self.peers.get_mut(&link).unwrap().note_flushed();
    }

    fn receive(&mut self, link: LinkId, most: usize) -> Option<()> {
        let (_, buffer) = self.pool.read_buffer(link)?;
        let bytes = self.peers.get_mut(&link).unwrap().read(most.min(buffer.capacity() - buffer.len()));
        buffer.extend(&bytes);
        self.pool.handle_received(link, bytes.len(), self.now);
        Some(())
    }

    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        // A call's end may leave its link with work for the next round.
        (0..3).for_each(|_| self.pool.handle_timeout(self.now));
        self.collect();
        assert!(self.calls.values().all(|call| call.deadline > self.now), "a call is overdue");
        assert!(self.pool.poll_timeout().is_none_or(|due| due > self.now), "the timer would spin");
    }

    /// Does what the callers would: takes what is ready, and leaves a waker with the rest.
    fn collect(&mut self) {
        self.pool.take_wakers();
        for ticket in Vec::from_iter(self.calls.keys().copied()) {
            let was_woken = self.pool.waker_of(ticket).expect("a call has vanished").is_none();
            assert!(was_woken || !self.pool.is_ready(ticket), "a caller was not woken");
            let items = &mut self.calls.get_mut(&ticket).unwrap().items;
            loop {
                match self.pool.poll_items(ticket, items) {
                    Poll::Ready(None) => while items.pop().is_some() {},
                    Poll::Ready(Some(answer)) => {
                        let error = answer.ended.err();
                        let is_cancelled = error.as_ref().is_some_and(|e| e.kind() == ErrorKind::Cancelled);
                        assert!(self.was_refused || !is_cancelled, "a call ended twice");
                        break self.forget(ticket, error.map(|error| error.outcome()));
                    }
                    Poll::Pending => {
                        break *self.pool.waker_of(ticket).unwrap() = Some(Waker::noop().clone());
                    }
                }
            }
        }
        // A call may have a copy on the other server.
        assert!((self.calls.len()..=2 * self.calls.len()).contains(&self.pool.stats().calls));
        let wake_at = self.pool.poll_timeout().unwrap_or(Instant::NEVER);
        assert!(self.calls.values().all(|call| wake_at <= call.deadline), "a deadline has no timer");
    }

    fn forget(&mut self, ticket: Ticket, outcome: Option<Outcome>) {
        let Call { id, kind, .. } = self.calls.remove(&ticket).unwrap();
        self.not_run.extend((outcome == Some(Outcome::NotRun)).then_some(id));
        self.sent_once.extend((kind != Kind::Idempotent && kind != Kind::AtMostOnce).then_some(id));
    }

    fn times_heard(&self, id: u64) -> usize {
        self.peers.values().flat_map(|peer| &peer.heard).filter(|call| call.id == id).count()
    }
}

fn pick<K: Copy, V>(map: &BTreeMap<K, V>, back: u8) -> Option<K> {
    map.keys().rev().cycle().nth(usize::from(back % 8)).copied()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&flags, bytes)) = bytes.split_first() else { return };
    let ((wire, steps), shares_cache) = (script(bytes), flags & 1 == 1);
    let mut settings = Settings::default();
    (settings.wire, settings.shared_retry_cache) = (wire, shares_cache.then_some(Duration::from_secs(20)));
    let (pool, now) = (Pool::new(settings, [7; 16]), Instant::ZERO);
    let (started, calls, peers, sent_once, not_run, was_refused) = Default::default();
    let mut run = Run { wire, pool, now, started, calls, peers, sent_once, not_run, was_refused };
    for step in steps.iter().take(100).chain([&Step::Wait(u16::MAX), &Step::Flow]) {
        run.take(step);
        run.collect();
    }
    assert!(run.calls.is_empty());
    for &link in run.peers.keys() {
        run.pool.handle_error(link, "reset", run.now);
    }
    assert_eq!(run.pool.undelivered(), 0, "a one-way call has outlived its connection");
    if !run.was_refused {
        assert!(
            run.not_run.iter().all(|&id| run.times_heard(id) == 0),
            "a call that was sent is \"not run\""
        );
        assert!(run.sent_once.iter().all(|&id| run.times_heard(id) <= 1), "a call was sent twice");
    }
});
