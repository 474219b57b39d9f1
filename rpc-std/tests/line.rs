//! A host and a device on a pseudo-terminal, and on a stream that the user supplies.
#![cfg(unix)]

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio_serial::{SerialPort, SerialStream};
use rpc_std::line::{self, Services};
use rpc_std::{Client, Error, ErrorKind, Outcome, service};

#[service]
trait Device {
    fn add(&self, a: i32, b: i32) -> Result<i32, ()>;
    fn echo(&self, bytes: &[u8]) -> Result<Vec<u8>, ()>;
    fn increment(&self) -> Result<u32, ()>;
    fn count(&self, end: u32) -> impl Iterator<Item = Result<u32, ()>>;
    #[one_way]
    fn bump(&self);
}

#[derive(Clone, Default)]
struct Counter(Arc<AtomicU32>);

impl Device for Counter {
    fn add(&self, a: i32, b: i32) -> Result<i32, ()> {
        a.checked_add(b).ok_or(())
    }

    fn echo(&self, bytes: &[u8]) -> Result<Vec<u8>, ()> {
        Ok(bytes.into())
    }

    fn increment(&self) -> Result<u32, ()> {
        Ok(self.0.fetch_add(1, SeqCst) + 1)
    }

    fn count(&self, end: u32) -> impl Iterator<Item = Result<u32, ()>> {
        (0..end).map(Ok)
    }

    fn bump(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// A stream whose reads end when its switch is off. They must not block for good.
struct Switched<S>(S, Arc<AtomicBool>);

impl<S: Read> Read for Switched<S> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.1.load(SeqCst) { self.0.read(bytes) } else { Ok(0) }
    }
}

impl<S: Write> Write for Switched<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A server on a thread.
struct Running<S>(Arc<AtomicBool>, JoinHandle<S>);

impl<S: Read + Write + Send + 'static> Running<S> {
    fn start(stream: S, counter: &Counter) -> Self {
        let (is_on, service) = (Arc::new(AtomicBool::new(true)), DeviceService(counter.clone()));
        let mut stream = Switched(stream, is_on.clone());
        let thread = thread::spawn(move || {
            // It fails when the test ends and closes the line.
            let _ = line::serve(&mut stream, Services::<2>::new().with(&service));
            stream.0
        });
        Self(is_on, thread)
    }

    fn stop(self) -> S {
        self.0.store(false, SeqCst);
        self.1.join().unwrap()
    }
}

/// The device's end of a pseudo-terminal, the other end's name, and that end, which must stay open.
fn terminal() -> (SerialStream, String, SerialStream) {
    let (master, slave) = SerialStream::pair().unwrap();
    (master, slave.name().unwrap(), slave)
}

fn over(stream: &UnixStream) -> Client {
    Client::builder().connect_stream(stream.try_clone().unwrap(), stream.try_clone().unwrap()).unwrap()
}

fn failure<T: std::fmt::Debug>(result: Result<T, Error<()>>) -> (ErrorKind, Outcome) {
    result.map_err(|error| (error.kind(), error.outcome())).unwrap_err()
}

fn use_every_kind_of_method(client: Client) {
    let device = DeviceProxy::new(client);
    device.bump().unwrap();
    assert_eq!(device.increment(), Ok(2));
    assert!(device.count(2000).eq((0..2000).map(Ok)));
    for len in [0, 1, 253, 254, 255, 4096, 16_000] {
        let bytes: Vec<u8> = (0..len).map(|at| (at % 256) as u8).collect();
        assert_eq!(device.echo(&bytes), Ok(bytes));
    }
    thread::scope(|threads| {
        for a in 0..8 {
            let device = &device;
            threads.spawn(move || (0..20).for_each(|b| assert_eq!(device.add(a, b), Ok(a + b))));
        }
    });
}

#[test]
fn a_client_calls_through_a_serial_port() {
    let (master, name, _slave) = terminal();
    let _device = Running::start(master, &Counter::default());
    use_every_kind_of_method(Client::connect(format!(" {name}@9600 ")).unwrap());
}

#[test]
fn a_host_serves_on_a_serial_port_and_a_client_calls_through_any_stream() {
    let (master, name, _slave) = terminal();
    let _host = Running::start(line::open(&name).unwrap(), &Counter::default());
    let master: &SerialStream = Box::leak(Box::new(master));
    use_every_kind_of_method(Client::builder().connect_stream(master, master).unwrap());
}

#[test]
fn a_restart_fails_only_the_pending_call_and_the_port_stays_open() {
    let ((master, name, _slave), counter) = (terminal(), Counter::default());
    let (running, client) = (Running::start(master, &counter), Client::connect(name).unwrap());
    let device = DeviceProxy::new(&client);
    assert_eq!(device.increment(), Ok(1));
    let running = Running::start(running.stop(), &counter);
    assert_eq!(device.increment(), Ok(2));

    let mut master = running.stop();
    let pending = DeviceProxy::new(client.pipelined()).increment();
    while master.read(&mut [0; 8]).is_err() {}
    master.write_all(b"\0\0U-Boot 2024.01\r\n\0ready> ").unwrap();
    let _running = Running::start(master, &counter);
    assert_eq!(failure(pending.wait()), (ErrorKind::ConnectionLost, Outcome::Unknown));
    assert_eq!(device.increment(), Ok(3));
}

#[test]
fn a_client_that_makes_only_one_way_calls_gets_over_a_restart() {
    let ((master, name, _slave), counter) = (terminal(), Counter::default());
    let (running, device) =
        (Running::start(master, &counter), DeviceProxy::new(Client::connect(name).unwrap()));
    assert_eq!(device.increment(), Ok(1));
    let (_running, start) = (Running::start(running.stop(), &counter), Instant::now());
    while counter.0.load(SeqCst) == 1 {
        assert!(start.elapsed() < Duration::from_secs(10), "every one-way call is lost");
        device.bump().unwrap();
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_late_reply_does_not_reach_a_restarted_host() {
    let (master, name, _slave) = terminal();
    let first = DeviceProxy::new(Client::connect(&name).unwrap().with_timeout(Duration::from_millis(50)));
    assert_eq!(failure(first.add(1, 1)).0, ErrorKind::TimedOut);
    drop(first);
    let pending = DeviceProxy::new(Client::connect(&name).unwrap().pipelined()).add(20, 20);
    let _device = Running::start(master, &Counter::default());
    assert_eq!(pending.wait(), Ok(40));
}

#[test]
fn a_first_call_that_the_device_cannot_hold_is_refused_at_once() {
    let (master, name, _slave) = terminal();
    let _device = Running::start(master, &Counter::default());
    let device = DeviceProxy::new(Client::connect(name).unwrap());
    let start = Instant::now();
    assert_eq!(failure(device.echo(&[7; 17_000])), (ErrorKind::TooLarge, Outcome::NotRun));
    assert!(start.elapsed() < Duration::from_secs(10));
    assert_eq!(device.add(2, 3), Ok(5));
}

#[test]
fn a_stream_ends_in_an_error_when_the_device_falls_silent() {
    let (master, name, _slave) = terminal();
    let running = Running::start(master, &Counter::default());
    let client = Client::builder().dead_after(Duration::from_secs(1)).connect(name).unwrap();
    let mut items = DeviceProxy::new(client).count(u32::MAX);
    assert_eq!(items.next(), Some(Ok(0)));
    let _master = running.stop();
    assert_eq!(failure(items.last().unwrap()), (ErrorKind::ConnectionLost, Outcome::Unknown));
}

#[test]
fn a_deadline_holds_while_the_users_stream_blocks() {
    let (near, _deaf) = UnixStream::pair().unwrap();
    let device = DeviceProxy::new(over(&near).with_timeout(Duration::from_millis(200)));
    for len in [1, 1 << 20, 1] {
        let start = Instant::now();
        assert_eq!(failure(device.echo(&vec![7; len])).0, ErrorKind::TimedOut);
        assert!((190..5000).contains(&start.elapsed().as_millis()));
    }
}

#[test]
fn every_call_names_the_error_of_the_users_stream() {
    struct Unplugged;
    impl Read for Unplugged {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("unplugged"))
        }
    }
    let client = Client::builder().connect_retries(1).connect_stream(Unplugged, io::sink()).unwrap();
    for _ in 0..3 {
        let Err(Error::Rpc(error)) = DeviceProxy::new(&client).add(2, 3) else { panic!("no error") };
        assert!(error.to_string().contains("unplugged"), "{error}");
    }
}

#[test]
fn dropping_the_client_sends_what_is_left_and_frees_the_users_stream() {
    let ((near, far), counter) = (UnixStream::pair().unwrap(), Counter::default());
    near.set_read_timeout(Some(Duration::from_millis(10))).unwrap();
    DeviceProxy::new(over(&near)).bump().unwrap();
    drop(near);
    line::serve(Unheard(far), Services::<1>::new().with(&DeviceService(counter.clone()))).unwrap();
    assert_eq!(counter.0.load(SeqCst), 1);
}

/// A stream whose writes go nowhere.
struct Unheard(UnixStream);

impl Read for Unheard {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl Write for Unheard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_missing_port_is_named() {
    let client = Client::builder().connect_retries(0).connect("/dev/ttyNONE").unwrap();
    let Err(Error::Rpc(error)) = DeviceProxy::new(client).add(2, 3) else { panic!("no error") };
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unreachable, Outcome::NotRun));
    assert!(error.to_string().contains("/dev/ttyNONE@115200: No such file"), "{error}");
    let refusal = |address| line::open(address).err().unwrap().to_string();
    assert!(refusal("/dev/ttyNONE").starts_with("/dev/ttyNONE: No such file"));
    assert!(refusal("localhost:80").contains("not a serial port"));
}

#[test]
fn a_port_that_is_unplugged_and_comes_back_is_opened_again() {
    let link = std::env::temp_dir().join(format!("trunkline-port-{}", std::process::id()));
    let device = DeviceProxy::new(Client::connect(format!("serial:{}", link.display())).unwrap());
    for _ in 0..2 {
        let (master, name, _slave) = terminal();
        std::os::unix::fs::symlink(name, &link).unwrap();
        let running = Running::start(master, &Counter::default());
        let counted = device.increment();
        std::fs::remove_file(&link).unwrap();
        assert_eq!(counted, Ok(1));
        drop(running.stop());
        assert!(device.increment().is_err());
    }
}
