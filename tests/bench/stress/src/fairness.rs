//! How long one call at a time takes beside heavy loads.

use std::collections::VecDeque;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use rpc_smol::wire::Dialect;
use rpc_std::Client;

use crate::Result;
use crate::service::{NativeProxy, StressProxy, bytes};
use crate::subject::{Setup, Subject};

/// The queue must have reacted by then.
const REACTION: Duration = Duration::from_secs(1);

/// The light user's 99th percentile in ms, and the calls a second of a heavy user, with two handlers.
pub fn run(setup: Setup, time: Duration) -> Result<[f64; 2]> {
    let server = Subject::start(setup, &["--handlers=2"])?;
    let (heavy, light) = (server.client("heavy")?, StressProxy::new(server.client("light")?));
    let (from, until) = (Instant::now() + REACTION, Instant::now() + REACTION + time);
    scope(|scope| {
        let flood = scope.spawn(|| flood(&heavy, from, until));
        let p99 = p99(from, until, || Ok(light.work().map(drop)?))?;
        let done = flood.join().expect("the heavy user has panicked")?;
        Ok([p99, f64::from(done) / time.as_secs_f64()])
    })
}

/// The 99th percentile in ms of small echoes, while their own client uploads 9 MiB at a time, another user
/// keeps the queue full, and on the native wire a third reads a stream that computes.
pub fn bystander(setup: Setup, time: Duration) -> Result<[f64; 1]> {
    let server = Subject::start(setup, &[])?;
    let (heavy, own) = (server.client("heavy")?, StressProxy::new(server.client("bystander")?));
    let (from, until) = (Instant::now() + REACTION, Instant::now() + REACTION + time);
    let upload = || -> Result<()> {
        while Instant::now() < until {
            own.upload(bytes(9 << 20))?;
        }
        Ok(())
    };
    let consume = || -> Result<()> {
        let items = NativeProxy::new(server.client("consumer")?).compute();
        Ok(items.take_while(|_| Instant::now() < until).try_for_each(|item| item.map(drop))?)
    };
    scope(|scope| {
        let mut loads = vec![scope.spawn(|| flood(&heavy, from, until).map(drop)), scope.spawn(upload)];
        loads.extend((setup.wire == Dialect::Native).then(|| scope.spawn(consume)));
        let p99 = p99(from, until, || Ok(own.echo(bytes(32)).map(drop)?))?;
        loads.into_iter().try_for_each(|load| load.join().expect("a load has panicked"))?;
        Ok([p99])
    })
}

/// Keeps 2,000 calls of 2 ms in flight. Gives how many ended after `from`.
fn flood(client: &Client, from: Instant, until: Instant) -> Result<u32> {
    let (heavy, mut calls, mut done) = (StressProxy::new(client.pipelined()), VecDeque::new(), 0);
    while Instant::now() < until {
        calls.extend((calls.len()..2_000).map(|_| heavy.work()));
        calls.pop_front().map(|call| call.wait()).transpose()?;
        done += u32::from(Instant::now() > from);
    }
    Ok(done)
}

/// The 99th percentile in ms of one call after another.
fn p99(from: Instant, until: Instant, call: impl Fn() -> Result<()>) -> Result<f64> {
    sleep(from - Instant::now());
    let mut times = Vec::new();
    while Instant::now() < until {
        let began = Instant::now();
        call()?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times.get(times.len() * 99 / 100).ok_or("no call was made")?.as_secs_f64() * 1000.0)
}
