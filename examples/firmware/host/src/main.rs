//! Runs the firmware of the current directory in QEMU, against the real host client and server.

#[path = "../../src/protocol.rs"]
mod protocol;
mod qemu;

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use protocol::*;
use qemu::Board;
use rpc_std::line::{self, Services};
use rpc_std::{Client, Error, ErrorKind, Outcome};
use serialport::{SerialPort, TTYPort};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The upper half of the RAM. The stack grows down from its top, and no static lies in it.
const STACK_START: u32 = 0x2000_2000;
const STACK_SIZE: usize = 8 << 10;

fn main() -> Result<()> {
    call_the_server()?;
    stream_from_the_sensor()?;
    serve_the_client()?;
    time_a_pseudo_terminal()
}

fn call_the_server() -> Result<()> {
    std::fs::write("stack.bin", [0xaa; STACK_SIZE])?;
    let mut board =
        Board::boot("server", &["-device", &format!("loader,file=stack.bin,addr={STACK_START}")])?;
    let calc = CalcProxy::new(Client::connect(&board.port)?);
    assert_eq!(calc.add(2, 3), Ok(5));
    assert_eq!(calc.add(i32::MAX, 1), Err(Error::Application(Overflow)));
    assert_eq!(calc.echo("héllo").unwrap(), "héllo");
    assert_eq!(calc.echo(&"x".repeat(65)), Err(Error::Application(Overflow)));
    assert_eq!(calc.echo(&"x".repeat(200)).unwrap_err().kind(), ErrorKind::TooLarge);
    println!("ok: the server adds and echoes, and refuses what it cannot hold");
    time("QEMU", 500, &calc);

    board.command(&format!("memsave {STACK_START} {STACK_SIZE} \"stack.bin\""))?;
    let untouched = |byte: &&u8| **byte == 0xaa;
    println!("server stack: {}", std::fs::read("stack.bin")?.iter().skip_while(untouched).count());

    board.command("system_reset")?;
    assert_eq!(calc.add(3, 4), Ok(7));
    println!("ok: the first call after a reset works, on the same open port");
    Ok(())
}

fn stream_from_the_sensor() -> Result<()> {
    let mut board = Board::boot("sensor", &[])?;
    let client = Client::connect(&board.port)?;
    let (calc, sensor) = (CalcProxy::new(&client), SensorProxy::new(&client));
    let expected = |offset: u32| (0..).map(move |index| Ok(Reading { index, value: index * index + offset }));
    assert_eq!(calc.add(2, 3), Ok(5));
    sensor.set_offset(7)?;
    assert!(sensor.readings(1000).eq(expected(7).take(1000)));
    println!("ok: the sensor takes a one-way call and streams 1,000 readings");

    // The device has room for two streams, so each of these must be gone before long.
    for _ in 0..5 {
        let mut readings = sensor.readings(60_000);
        assert_eq!((readings.next(), calc.add(1, 1)), (expected(7).next(), Ok(2)));
    }
    println!("ok: calls pass an open stream, and dropping it frees the device's slot");

    let mut readings = sensor.readings(60_000);
    assert_eq!(readings.next(), expected(7).next());
    let hung = SensorProxy::new(client.pipelined()).hang();
    // Once a call goes unanswered, the device is inside `hang`.
    let impatient = CalcProxy::new(client.with_timeout(Duration::from_secs(2)));
    assert_eq!(impatient.add(1, 1).unwrap_err().kind(), ErrorKind::TimedOut);
    board.command("system_reset")?;
    for error in [hung.wait().unwrap_err(), readings.last().unwrap().unwrap_err()] {
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::ConnectionLost, Outcome::Unknown));
    }
    assert!(sensor.readings(10).eq(expected(0).take(10)));
    println!("ok: a reset in mid-call fails that call and the open stream, and the next call works");
    Ok(())
}

/// The host's handlers. Each round waits here until it is taken, and the device's next call with it.
struct Host {
    rounds: SyncSender<(u64, i32, String, u32)>,
    go_on: Mutex<Receiver<()>>,
}

impl Sensor for &Host {
    fn readings(&self, count: u32) -> impl Iterator<Item = std::result::Result<Reading, Overflow>> {
        (0..count).map(|index| Ok(Reading { index, value: index }))
    }

    fn set_offset(&self, _: u32) {}

    fn hang(&self) -> std::result::Result<(), Overflow> {
        Ok(())
    }
}

impl Log for &Host {
    fn round(&self, boot: u64, sum: i32, text: &str, total: u32) {
        if self.rounds.send((boot, sum, text.into(), total)).is_ok() {
            let _ = self.go_on.lock().unwrap().recv();
        }
    }
}

fn serve_the_client() -> Result<()> {
    let mut board = Board::boot("client", &[])?;
    let port = line::open(&board.port)?;
    let ((sender, rounds), (go_on, receiver)) = (mpsc::sync_channel(0), mpsc::channel());
    thread::spawn(move || {
        let host = Host { rounds: sender, go_on: Mutex::new(receiver) };
        let (sensor, log) = (SensorService(&host), LogService(&host));
        line::serve(port, Services::<1>::new().with(&CalcService(Calculator)).with(&sensor).with(&log))
    });
    let expect_round = |boot| {
        rounds.recv_timeout(Duration::from_secs(30)).map(|round| {
            assert_eq!(round, (boot, 5, "from the device".into(), 45));
        })
    };
    expect_round(1)?;
    println!("ok: the client calls the host, reads its stream and reports one-way");

    // The device is now waiting for its next `add`, whose reply will come after the reset.
    thread::sleep(Duration::from_millis(200));
    board.command("system_reset")?;
    go_on.send(())?;
    expect_round(2)?;
    println!("ok: the host goes on serving a client that was reset in mid-call");
    Ok(())
}

fn time_a_pseudo_terminal() -> Result<()> {
    let (master, slave) = TTYPort::pair()?;
    thread::spawn(|| line::serve(master, Services::<0>::new().with(&CalcService(Calculator))));
    let calc = CalcProxy::new(Client::connect(slave.name().ok_or("the terminal has no name")?)?);
    time("a pseudo-terminal", 20_000, &calc);
    Ok(())
}

fn time(over: &str, calls: i32, calc: &CalcProxy<Client>) {
    let call = |number| {
        let start = Instant::now();
        assert_eq!(calc.add(number, 1), Ok(number + 1));
        start.elapsed()
    };
    let mut times: Vec<_> = (0..calls).map(call).collect();
    times.sort();
    let [median, slow] = [50, 99].map(|percent| times[times.len() * percent / 100].as_micros());
    println!("add over {over}: median {median} µs, 99th percentile {slow} µs, of {calls} calls");
}
