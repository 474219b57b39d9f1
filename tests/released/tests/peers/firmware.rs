//! The client, the command and `line::serve` against the release's firmware, in QEMU.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use rpc_std::line::{self, Services};
use rpc_std::{Error, message, service};

use crate::client::{connect, failure};
use crate::programs::Peer;

#[message]
#[derive(Debug, PartialEq)]
struct Overflow;

#[message]
#[derive(Debug, PartialEq)]
struct Reading {
    index: u32,
    value: u32,
}

#[service]
trait Calc {
    fn add(&self, a: i32, b: i32) -> Result<i32, Overflow>;
    fn echo(&self, text: &str) -> Result<String, Overflow>;
}

#[service]
trait Sensor {
    fn readings(&self, count: u32) -> impl Iterator<Item = Result<Reading, Overflow>>;
    #[one_way]
    fn set_offset(&self, offset: u32);
}

#[service]
trait Log {
    #[one_way]
    fn round(&self, boot: u64, sum: i32, text: &str, total: u32);
}

/// The sensor's nth value is n squared, plus the offset.
fn reading(index: u32, offset: u32) -> Reading {
    Reading { index, value: index * index + offset }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn the_smallest_server_gives_results_and_errors() {
    let board = Peer::firmware("server");
    let client = connect(&board);
    let calc = CalcProxy::new(&client);
    assert_eq!(calc.add(2, 3), Ok(5));
    assert_eq!(calc.echo("héllo").unwrap(), "héllo");
    assert_eq!(calc.add(i32::MAX, 1), Err(Error::Application(Overflow)));
    assert_eq!(failure(calc.echo(&"x".repeat(200))), "TooLarge, NotRun");
    assert_eq!(failure(SensorProxy::new(&client).readings(1).next().unwrap()), "UnknownProtocol, NotRun");

    let pipelined = CalcProxy::new(client.pipelined());
    let sums: Vec<_> = (0..300).map(|n| pipelined.add(n, 7)).collect();
    (0..).zip(sums).for_each(|(n, sum)| assert_eq!(sum.wait(), Ok(n + 7)));
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn the_sensor_takes_one_way_calls_and_streams() {
    let board = Peer::firmware("sensor");
    let sensor = SensorProxy::new(connect(&board));
    // The device runs calls in order, so a reading shows the last one-way call before it.
    for last in (100..=2_000).step_by(100) {
        (last - 99..=last).for_each(|offset| sensor.set_offset(offset).unwrap());
        assert_eq!(sensor.readings(1).collect::<Vec<_>>(), [Ok(reading(0, last))]);
    }
    assert!(sensor.readings(2_000).eq((0..2_000).map(|index| Ok(reading(index, 2_000)))));

    // The device has room for two streams, so the third opens only if dropping cancels.
    for _ in 0..4 {
        assert_eq!(sensor.readings(60_000).next(), Some(Ok(reading(0, 2_000))));
    }

    sensor.set_offset(u32::MAX).unwrap();
    let items: Vec<_> = sensor.readings(9).collect();
    assert_eq!(items, [Ok(reading(0, u32::MAX)), Err(Error::Application(Overflow))]);
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn the_command_lists_and_calls_a_described_sensor() {
    let board = Peer::firmware("described");
    // While nobody has the terminal open QEMU stops reading it, and looks again only once a second.
    let _open = std::fs::File::open(&board.address).unwrap();
    assert!(board.output("ping").starts_with(&board.address));
    assert_eq!(board.output("list"), include_str!("firmware.list"));
    assert_eq!(board.output("call Calc.add 2 3"), "5\n");
    assert_eq!(board.command("call add 2147483647 1"), (1, String::new(), "null\n".into()));
    assert_eq!(board.output("call set_offset 7"), "");
    assert_eq!(board.output("call readings 2"), "{\"index\":0,\"value\":7}\n{\"index\":1,\"value\":8}\n");
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn a_host_with_newer_types_adapts_to_a_described_sensor() {
    #[message]
    #[derive(Debug, PartialEq)]
    struct Sample {
        value: u64,
        unit: Option<String>,
        index: u32,
    }

    #[service(name = "Sensor")]
    trait Newer {
        fn readings(&self, channel: Option<u8>, count: u16)
        -> impl Iterator<Item = Result<Sample, Overflow>>;
        #[one_way]
        fn set_offset(&self, offset: u64);
    }

    let board = Peer::firmware("described");
    let sensor = NewerProxy::new(connect(&board));
    sensor.set_offset(7).unwrap();
    assert!(sensor.readings(None, 2).eq([(0, 7), (1, 8)].map(|(index, value)| Ok(Sample {
        value,
        unit: None,
        index
    }))));
    assert_eq!(failure(sensor.readings(Some(1), 2).next().unwrap()), "ChangedTypes, NotRun");
}

/// The handlers that the `client` firmware calls. They pass on what it reports.
struct Host(Sender<(i32, String, u32)>);

impl Calc for Host {
    fn add(&self, a: i32, b: i32) -> Result<i32, Overflow> {
        Ok(a + b)
    }

    fn echo(&self, text: &str) -> Result<String, Overflow> {
        Ok(text.to_uppercase())
    }
}

impl Sensor for Host {
    fn readings(&self, count: u32) -> impl Iterator<Item = Result<Reading, Overflow>> {
        (0..count).map(|index| Ok(reading(index, 0)))
    }

    fn set_offset(&self, _: u32) {}
}

impl Log for Host {
    fn round(&self, _boot: u64, sum: i32, text: &str, total: u32) {
        let _ = self.0.send((sum, text.into(), total));
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn a_device_calls_the_host_and_reads_its_stream() {
    let board = Peer::firmware("client");
    let port = line::open(&board.address).unwrap();
    let (sender, rounds) = mpsc::channel();
    std::thread::spawn(move || {
        let host = || Host(sender.clone());
        let (calc, sensor, log) = (CalcService(host()), SensorService(host()), LogService(host()));
        line::serve(port, Services::<1>::new().with(&calc).with(&sensor).with(&log))
    });
    assert_eq!(rounds.recv_timeout(Duration::from_secs(30)), Ok((5, "FROM THE DEVICE".into(), 285)));
}
