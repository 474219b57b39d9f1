//! The async client and server, with their futures dropped at any point.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use embassy_futures::select::{Either, select};
use embassy_futures::{block_on, yield_now};
use embedded_io::{ErrorKind, ErrorType, ReadReady, WriteReady};
use fastrand::Rng;
use futures_core::Stream;
use rpc_sans_io::driver::{AsyncClient, AsyncClock, AsyncStream, Server, Services};
use rpc_sans_io::{Outcome, service};

use crate::calls::failure;
use crate::device::{CalcProxy, CalcService, Device, FeedProxy, FeedService};
use crate::line::Port;

/// Moves three bytes at a time, and waits once before each step.
struct Slow(Port);

impl ErrorType for Slow {
    type Error = ErrorKind;
}

impl embedded_io_async::Read for Slow {
    async fn read(&mut self, bytes: &mut [u8]) -> Result<usize, ErrorKind> {
        while !self.0.read_ready()? {
            yield_now().await;
        }
        embedded_io::Read::read(&mut self.0, bytes)
    }
}

impl embedded_io_async::Write for Slow {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        yield_now().await;
        while !self.0.write_ready()? {
            yield_now().await;
        }
        embedded_io::Write::write(&mut self.0, &bytes[..bytes.len().min(3)])
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        yield_now().await;
        embedded_io::Write::flush(&mut self.0)
    }
}

/// A millisecond passes each time that a sleep is polled.
struct Ticks<'a>(&'a Cell<u32>);

impl AsyncClock for Ticks<'_> {
    fn millis(&mut self) -> u32 {
        self.0.get()
    }

    async fn sleep(&mut self, millis: u32) {
        for _ in 0..millis {
            yield_now().await;
            self.0.set(self.0.get() + 1);
        }
    }
}

#[service]
trait Slowly {
    fn double(&self, number: u32) -> Result<u32, ()>;
    /// One item for each `period` polls.
    fn rare(&self, period: u32) -> impl Iterator<Item = Result<u32, ()>>;
}

struct Waiter;

impl AsyncSlowly for Waiter {
    async fn double(&self, number: u32) -> Result<u32, ()> {
        yield_now().await;
        Ok(number * 2)
    }

    fn rare(&self, period: u32) -> impl Stream<Item = Result<u32, ()>> + Send {
        Rare { period, polls: 0 }
    }
}

struct Rare {
    period: u32,
    polls: u32,
}

impl Stream for Rare {
    type Item = Result<u32, ()>;

    fn poll_next(
        mut self: std::pin::Pin<&mut Self>,
        _: &mut std::task::Context<'_>,
    ) -> Poll<Option<Self::Item>> {
        self.polls += 1;
        match self.polls % self.period {
            0 => Poll::Ready(Some(Ok(self.polls / self.period))),
            _ => Poll::Pending,
        }
    }
}

/// Drops `future` after so many polls.
async fn cut<T>(mut polls: u32, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|cx| {
        let Some(left) = polls.checked_sub(1) else { return Poll::Ready(None) };
        polls = left;
        future.as_mut().poll(cx).map(Some)
    })
    .await
}

type Client<'a> = AsyncClient<Slow, Ticks<'a>, 128>;

/// Runs `test` against a server whose future is dropped after each `life()` polls.
fn with_server(mut life: impl FnMut() -> u32, test: impl AsyncFnOnce(&mut Client<'_>, &Device)) {
    let (port, now, device) = (Port::default(), Cell::new(0), Device::leak());
    let (calc, feed) = (CalcService(device), FeedService(device));
    let mut services = Services::<2>::new().with(&calc).with_async(&AsyncSlowlyService(Waiter)).with(&feed);
    let (mut server, mut far_end) = (Server::<128>::new(1), Slow(port.far_end()));
    let serve = async { while cut(life(), server.run(&mut far_end, &mut services)).await.is_none() {} };
    let mut client = AsyncClient::new(Slow(port), Ticks(&now), 2);
    client.set_timeout(Duration::from_secs(1));
    assert!(matches!(block_on(select(serve, test(&mut client, device))), Either::Second(())));
}

#[test]
fn every_kind_of_method_works() {
    with_server(
        || u32::MAX,
        async |client, device| {
            CalcProxy::new(&mut *client).bump().await.unwrap();
            assert_eq!(CalcProxy::new(&mut *client).increment().await, Ok(2));
            assert_eq!(SlowlyProxy::new(&mut *client).double(21).await, Ok(42));
            let mut feed = FeedProxy::new(&mut *client);
            let mut stream = feed.count(9, u32::MAX).await.unwrap();
            assert_eq!((stream.next().await, stream.next().await), (Some(Ok(0)), Some(Ok(1))));
            stream.close().await.unwrap();
            cut(50, std::future::pending::<()>()).await;
            assert_eq!(device.open_streams(), 0);
        },
    );
}

#[test]
fn a_quiet_subscription_outlives_the_timeout() {
    with_server(
        || u32::MAX,
        async |client, _| {
            let mut slowly = SlowlyProxy::new(client);
            let mut stream = slowly.rare(5000).await.unwrap();
            assert_eq!((stream.next().await, stream.next().await), (Some(Ok(1)), Some(Ok(2))));
        },
    );
}

#[test]
fn a_call_dropped_at_any_point_runs_at_most_once_and_disturbs_no_other() {
    for polls in 0..60 {
        with_server(
            || u32::MAX,
            async |client, _| {
                let mut calc = CalcProxy::new(client);
                let mut counter = 0;
                for _ in 0..2 {
                    cut(polls, calc.increment()).await;
                    let next = calc.increment().await.unwrap();
                    assert!((counter + 1..=counter + 2).contains(&next));
                    counter = next;
                }
            },
        );
    }
}

#[test]
fn dropping_the_servers_and_the_streams_futures_loses_nothing() {
    let mut rng = Rng::with_seed(1);
    let mut lives = rng.fork();
    with_server(
        || lives.u32(2..8),
        async |client, _| {
            for number in 1..200 {
                assert_eq!(CalcProxy::new(&mut *client).increment().await, Ok(number));
            }
            let mut feed = FeedProxy::new(client);
            let (mut stream, mut items) = (feed.count(200, u32::MAX).await.unwrap(), Vec::new());
            loop {
                match cut(rng.u32(2..8), stream.next()).await {
                    Some(Some(item)) => items.push(item.unwrap()),
                    Some(None) => break assert!(items.into_iter().eq(0..200)),
                    None => {}
                }
            }
        },
    );
}

#[test]
fn a_silent_or_stalled_port_times_out() {
    for (stalls_after, outcome) in [(None, Outcome::Unknown), (Some(40), Outcome::NotRun)] {
        let (port, now) = (Port::default(), Cell::new(0));
        port.tx.borrow_mut().stalls_after = stalls_after;
        let mut calc = CalcProxy::new(Client::new(Slow(port), Ticks(&now), 1));
        assert_eq!(failure(block_on(calc.add(2, 3))), (rpc_sans_io::ErrorKind::TimedOut, outcome));
        assert_eq!(now.get(), 30_000);
    }
}

#[test]
fn the_blocking_loop_serves_async_handlers() {
    let (port, now) = (Port::default(), Cell::new(0));
    let mut services = Services::<1>::new().with_async(&AsyncSlowlyService(Waiter));
    let (mut server, mut far_end) = (Server::<128>::new(1), port.far_end());
    let serve =
        poll_fn(|_| server.poll(&mut far_end, &mut services).map_or(Poll::Ready(()), |_| Poll::Pending));
    let mut slowly = SlowlyProxy::new(Client::new(Slow(port), Ticks(&now), 1));
    let calls = async { (slowly.double(4).await, slowly.rare(9).await.unwrap().next().await) };
    assert!(matches!(block_on(select(serve, calls)), Either::Second((Ok(8), Some(Ok(1))))));
}

/// Opens a stream that never yields, and gives `test` the stream, the clock and a switch that stops the server.
fn with_quiet_stream(test: impl AsyncFnOnce(&mut QuietStream<'_, '_>, &Cell<u32>, &Cell<bool>)) {
    let (port, now, is_dead) = (Port::default(), Cell::new(0), Cell::new(false));
    let mut services = Services::<1>::new().with_async(&AsyncSlowlyService(Waiter));
    let (mut server, mut far_end) = (Server::<128>::new(1), port.far_end());
    let serve = async {
        while is_dead.get() || server.poll(&mut far_end, &mut services).is_ok() {
            yield_now().await;
        }
    };
    let mut slowly = SlowlyProxy::new(Client::new(Slow(port), Ticks(&now), 2));
    slowly.client.set_timeout(Duration::from_secs(1));
    let consume = async { test(&mut slowly.rare(u32::MAX).await.unwrap(), &now, &is_dead).await };
    assert!(matches!(block_on(select(serve, consume)), Either::Second(())));
}

type QuietStream<'a, 'b> = AsyncStream<'a, Slow, Ticks<'b>, 128, slowly_methods::Rare>;

#[test]
fn a_dead_line_ends_a_stream_whose_waits_are_all_dropped() {
    with_quiet_stream(async |stream, now, is_dead| {
        is_dead.set(true);
        let ended = loop {
            assert!(now.get() < 2000, "the stream outlived its line");
            if let Some(ended) = cut(100, stream.next()).await {
                break ended;
            }
        };
        assert_eq!(failure(ended.unwrap()), (rpc_sans_io::ErrorKind::TimedOut, Outcome::Unknown));
    });
}

#[test]
fn the_time_between_dropped_waits_is_no_silence() {
    with_quiet_stream(async |stream, now, _| {
        for _ in 0..20 {
            assert_eq!(cut(100, stream.next()).await, None);
            now.set(now.get() + 5000);
        }
    });
}
