//! The client machine under any order of operations: each call ends once, by its deadline.
#![no_main]

use std::collections::BTreeMap;
use std::time::Duration;

use arbitrary::Arbitrary;
use rpc_sans_io::client::{Client, Event};
use rpc_sans_io::method::Method;
use rpc_sans_io::wire::{Buffer, Dialect, Extensions, Hello, Inbox};
use rpc_sans_io::{ErrorKind, Fixed, Growable, Instant, Outcome, RpcError, Storage};
use trunkline_fuzz::{Peer, Say, calc_methods, feed_methods, script};

#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Call { timeout_ms: u16, len: u8 },
    Stream { timeout_ms: u16 },
    OneWay,
    Cancel(u8),
    Grant(u8, u64),
    Heartbeat(u16),
    Send,
    Say(Say<'a>),
    Receive(u8),
    Wait(u16),
    Close,
}

struct Run<S: Storage, B> {
    wire: Dialect,
    client: Client<Dialect, usize, S>,
    inbox: Inbox<B>,
    out: B,
    peer: Peer,
    now: Instant,
    /// The id and the deadline of each call that has not ended, under its waiter.
    waiting: BTreeMap<usize, (u64, Instant)>,
}

impl<S: Storage, B: Buffer + Default> Run<S, B> {
    fn through(wire: Dialect, steps: &[Step<'_>]) {
        let (client, peer, now) = (Client::new(wire, [7; 16]), Peer::new(wire), Instant::ZERO);
        let (inbox, out, waiting) = Default::default();
        let mut run = Self { wire, client, inbox, out, peer, now, waiting };
        let extensions = if wire == Dialect::Native { Extensions::WINDOW } else { Extensions::default() };
        run.client.open(Hello { extensions, ..Hello::default() }, &mut run.out).unwrap();
        for (waiter, step) in steps.iter().chain([&Step::Wait(u16::MAX)]).enumerate() {
            run.take(waiter, step);
            assert_eq!(run.client.in_flight(), run.waiting.len());
            let wake_at = run.client.poll_timeout().unwrap_or(Instant::NEVER);
            assert!(
                run.waiting.values().all(|&(_, deadline)| wake_at <= deadline),
                "a deadline has no timer"
            );
        }
        assert!(run.waiting.is_empty());
    }

    fn take(&mut self, waiter: usize, step: &Step<'_>) {
        match *step {
            Step::Call { timeout_ms, len } => {
                self.call::<calc_methods::Echo>(&(&"x".repeat(len.into()),), timeout_ms, waiter)
            }
            Step::Stream { timeout_ms } => self.call::<feed_methods::Count>(&(3,), timeout_ms, waiter),
            Step::OneWay => {
                let _ = self.client.call::<feed_methods::Note>(
                    &("",),
                    self.now,
                    Duration::ZERO,
                    0,
                    &mut self.out,
                );
            }
            Step::Cancel(id) => {
                let waiter = self.client.cancel(u64::from(id % 16), &mut self.out);
                assert!(
                    waiter.is_none_or(|waiter| self.waiting.remove(&waiter).unwrap().0 == u64::from(id % 16))
                );
            }
            Step::Grant(id, credit) => drop(self.client.grant(u64::from(id % 16), credit, &mut self.out)),
            Step::Heartbeat(millis) => {
                self.client.heartbeat(Duration::from_millis(millis.into()), &mut self.out)
            }
            Step::Send => self.peer.hear(&std::mem::take(&mut self.out)),
            Step::Say(ref say) => self.peer.say(say),
            Step::Receive(count) => {
                let bytes = self.peer.read(self.inbox.room().min(count.into()));
                self.inbox.extend(&bytes);
                while let Some(event) = self.client.handle_input(self.now, &mut self.inbox, &mut self.out) {
                    note(&mut self.waiting, self.wire, event);
                }
            }
            Step::Wait(millis) => {
                self.now = self.now + Duration::from_millis(millis.into());
                while let Some(event) = self.client.handle_timeout(self.now, &mut self.out) {
                    note(&mut self.waiting, self.wire, event);
                }
                assert!(self.waiting.values().all(|&(_, deadline)| deadline > self.now), "a call is overdue");
                assert!(self.client.poll_timeout().is_none_or(|due| due > self.now), "the timer would spin");
            }
            Step::Close => {
                self.client.handle_close(RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown))
            }
        }
    }

    fn call<M: Method>(&mut self, args: &M::Args<'_>, timeout_ms: u16, waiter: usize) {
        let timeout = Duration::from_millis(timeout_ms.into());
        match self.client.call::<M>(args, self.now, timeout, waiter, &mut self.out) {
            Ok(id) => drop(self.waiting.insert(waiter, (id, self.now + timeout))),
            Err(error) => assert_eq!(error.outcome(), Outcome::NotRun),
        }
    }
}

fn note(waiting: &mut BTreeMap<usize, (u64, Instant)>, wire: Dialect, event: Event<'_, usize>) {
    match event {
        Event::Ended { waiter, ended, body, .. } => {
            assert!(waiting.remove(&waiter).is_some(), "a call ended twice");
            let _ = calc_methods::Echo::decode_reply(wire, ended, body).map_err(|error| error.to_string());
        }
        Event::Opened(waiter) | Event::Item { waiter, .. } | Event::Pack { waiter, .. } => {
            assert!(waiting.contains_key(&waiter))
        }
        _ => {}
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (wire, steps) = script(bytes);
    Run::<Growable, Vec<u8>>::through(wire, &steps);
    Run::<Fixed<3>, heapless::Vec<u8, 200>>::through(wire, &steps);
});
