//! A server that prints its address, and runs until its input ends. Its handlers are async with the
//! argument `async`, and blocking without.
//!
//! It is compiled against release 0.1.0 too, so it uses only what that release's README and guides show.

mod protocol;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use protocol::*;
use rpc_smol::{Context, RemoteError, Server, Stream};

struct Calculator;

impl Calc for Calculator {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        a.checked_add(b).ok_or_else(|| RemoteError::new("the sum overflows"))
    }
}

impl AsyncCalc for Calculator {
    async fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Calc::add(self, a, b)
    }
}

#[derive(Default)]
struct State {
    seen: Arc<Mutex<Seen>>,
    balance: AtomicU64,
}

/// The producer of `count`. It records that it is dropped.
struct Counter {
    numbers: std::ops::Range<u64>,
    fail_at: Option<u64>,
    seen: Arc<Mutex<Seen>>,
}

impl Iterator for Counter {
    type Item = Result<u64, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let at = self.numbers.next()?;
        Some(if Some(at) == self.fail_at { Err(Fault::Jammed { at }) } else { Ok(at) })
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.seen.lock().unwrap().streams_dropped += 1;
    }
}

impl Lab for State {
    fn exchange(&self, theirs: Sample) -> Result<(Sample, bool), Fault> {
        Ok((sample(), theirs == sample()))
    }

    fn reverse(&self, bytes: &[u8]) -> Result<Vec<u8>, Fault> {
        Ok(bytes.iter().rev().copied().collect())
    }

    fn whoami(&self, context: &Context) -> Result<String, Fault> {
        context.user().claimed_name().map(String::from).ok_or(Fault::Off)
    }

    fn jam(&self, at: u64) -> Result<(), Fault> {
        Err(Fault::Jammed { at })
    }

    fn crash(&self) -> Result<(), Fault> {
        // Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new("crashed"))
    }

    fn count(&self, end: u64, fail_at: Option<u64>) -> impl Iterator<Item = Result<u64, Fault>> {
        Counter { numbers: 0..end, fail_at, seen: self.seen.clone() }
    }

    fn note(&self, number: u64) {
        let mut seen = self.seen.lock().unwrap();
        seen.notes += 1;
        seen.sum_of_notes += number;
    }

    fn deposit(&self, amount: u64) -> Result<u64, Fault> {
        Ok(self.balance.fetch_add(amount, Relaxed) + amount)
    }

    fn wait_for_cancel(&self, context: &Context) -> Result<(), Fault> {
        smol::block_on(AsyncLab::wait_for_cancel(self, context))
    }

    fn seen(&self) -> Result<Seen, Fault> {
        Ok(self.seen.lock().unwrap().clone())
    }
}

impl AsyncLab for State {
    async fn exchange(&self, theirs: Sample) -> Result<(Sample, bool), Fault> {
        Lab::exchange(self, theirs)
    }

    async fn reverse(&self, bytes: &[u8]) -> Result<Vec<u8>, Fault> {
        Lab::reverse(self, bytes)
    }

    async fn whoami(&self, context: &Context<'_>) -> Result<String, Fault> {
        Lab::whoami(self, context)
    }

    async fn jam(&self, at: u64) -> Result<(), Fault> {
        Lab::jam(self, at)
    }

    async fn crash(&self) -> Result<(), Fault> {
        Lab::crash(self)
    }

    fn count(&self, end: u64, fail_at: Option<u64>) -> impl Stream<Item = Result<u64, Fault>> {
        smol::stream::iter(Counter { numbers: 0..end, fail_at, seen: self.seen.clone() })
    }

    async fn note(&self, number: u64) {
        Lab::note(self, number)
    }

    async fn deposit(&self, amount: u64) -> Result<u64, Fault> {
        Lab::deposit(self, amount)
    }

    async fn wait_for_cancel(&self, context: &Context<'_>) -> Result<(), Fault> {
        self.seen.lock().unwrap().waits_started += 1;
        while !context.is_cancelled() {
            smol::Timer::after(Duration::from_millis(5)).await;
        }
        self.seen.lock().unwrap().waits_cancelled += 1;
        Ok(())
    }

    async fn seen(&self) -> Result<Seen, Fault> {
        Lab::seen(self)
    }
}

fn main() -> std::io::Result<()> {
    let (builder, state) = (Server::builder(), State::default());
    let builder = match std::env::args().any(|argument| argument == "async") {
        true => builder.async_service(AsyncCalcService(Calculator)).async_service(AsyncLabService(state)),
        false => builder.service(CalcService(Calculator)).service(LabService(state)),
    };
    let server = builder.bind("127.0.0.1:0")?;
    println!("listening on {}", server.local_addr());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)
}
