//! The bare machines, joined in memory.

use harness::Result;
use rpc_sans_io::client::{Client, DEFAULT_TIMEOUT, Event};
use rpc_sans_io::method::Method;
use rpc_sans_io::server::{self, Server};
use rpc_sans_io::wire::{Hadoop, Hello, Inbox, Line, Native, Wire};
use rpc_sans_io::{Growable, Instant, RemoteError};

use crate::service::calc_methods::Add;
use crate::service::{Calc, CalcService};
use crate::{check, heading, row, time};

struct Adder;

impl Calc for Adder {
    fn add(&self, a: i32, b: i32) -> std::result::Result<i32, RemoteError> {
        Ok(a + b)
    }

    fn add_once(&self, a: i32, b: i32) -> std::result::Result<i32, RemoteError> {
        self.add(a, b)
    }

    fn add_slowly(&self, a: i32, b: i32) -> std::result::Result<i32, RemoteError> {
        self.add(a, b)
    }
}

pub fn run() -> Result {
    heading(&["Bare machines: calls in flight", "native", "serial line", "Hadoop, Writable"]);
    [1, 100, 10_000, 100_000]
        .into_iter()
        .try_for_each(|parked| row(parked, [pair(Native, parked), pair(Line, parked), pair(Hadoop, parked)]))
}

/// Each step starts a call and answers the oldest, so `in_flight` stay in the table.
fn pair(wire: impl Wire, in_flight: usize) -> Result<f64> {
    let (mut client, mut server) = (Client::<_, i32, Growable>::new(wire, [7; 16]), Server::new(wire, 1));
    let (mut requests, mut replies, mut unused) =
        (Inbox::new(Vec::new()), Inbox::new(Vec::new()), Vec::new());
    let (mut fresh, mut now) = (Vec::new(), Instant::ZERO);
    client.open(Hello::default(), &mut fresh)?;
    let steps = in_flight.max(1000);
    time(|| {
        for a in 0..steps as i32 {
            now = now + std::time::Duration::from_nanos(100);
            while client.in_flight() < in_flight {
                client.call::<Add>(&(a, 1), now, DEFAULT_TIMEOUT, a + 1, &mut fresh)?;
            }
            loop {
                match server
                    .handle_input(&mut requests, replies.buffer_mut())
                    .map_err(|failure| failure.message)?
                {
                    Some(server::Event::Call(call)) => {
                        break call.serve(&CalcService(Adder), replies.buffer_mut());
                    }
                    Some(_) => {}
                    None => requests.buffer_mut().append(&mut fresh),
                }
            }
            while let Some(event) = client.handle_input(now, &mut replies, &mut unused) {
                if let Event::Ended { waiter, ended, body, .. } = event {
                    check(Add::decode_reply(wire, ended, body)?, waiter)?;
                }
            }
        }
        Ok(steps)
    })
}
