//! One user keeps 2,000 calls of 2 ms waiting for two handlers, while another makes one at a time.

use std::collections::VecDeque;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Result;
use crate::service::StressProxy;
use crate::subject::{Setup, Subject};

/// The queue must have reacted by then.
const REACTION: Duration = Duration::from_secs(1);

/// The light user's 99th percentile in ms, and the heavy user's calls a second.
pub fn run(setup: Setup, time: Duration) -> Result<[f64; 2]> {
    let server = Subject::start(setup, &["--handlers=2"])?;
    let (heavy, light) = (server.client("heavy")?.pipelined(), StressProxy::new(server.client("light")?));
    let (from, until) = (Instant::now() + REACTION, Instant::now() + REACTION + time);
    let flood = std::thread::spawn(move || -> Result<u32> {
        let (heavy, mut calls, mut done) = (StressProxy::new(heavy), VecDeque::new(), 0);
        while Instant::now() < until {
            calls.extend((calls.len()..2_000).map(|_| heavy.work()));
            calls.pop_front().map(|call| call.wait()).transpose()?;
            done += u32::from(Instant::now() > from);
        }
        Ok(done)
    });
    sleep(REACTION);
    let mut times = Vec::new();
    while Instant::now() < until {
        let began = Instant::now();
        light.work()?;
        times.push(began.elapsed());
    }
    times.sort();
    let p99 = times.get(times.len() * 99 / 100).ok_or("the light user made no call")?;
    let done = flood.join().expect("the heavy user has panicked")?;
    Ok([p99.as_secs_f64() * 1000.0, f64::from(done) / time.as_secs_f64()])
}
