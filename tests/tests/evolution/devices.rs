//! A host and a device on a serial line. The device has only version 1 of reflection, or none.

use std::os::unix::net::UnixStream;
use std::thread;

use rpc_std::builtin::{Description, Served};
use rpc_std::line::{self, Services};
use rpc_std::{Client, Error, Outcome};
use trunkline_tests::wait::until;

use crate::changed;
use crate::releases::{Log, new, old};

/// A client of a device of the old release, which runs until that client is dropped.
fn device(log: &Log, describes_itself: bool) -> Client {
    let (host, mut port) = UnixStream::pair().unwrap();
    let service = old::SchedulerService(log.clone());
    thread::spawn(move || {
        let (services, description) =
            (Services::<1>::new().with(&service), Description([Served::of(&service)]));
        match describes_itself {
            true => line::serve(&mut port, services.with(&description)),
            false => line::serve(&mut port, services),
        }
    });
    Client::builder().connect_stream(host.try_clone().unwrap(), host).unwrap()
}

#[test]
fn a_host_adapts_to_a_device_that_describes_itself() {
    let log = Log::default();
    let scheduler = new::SchedulerProxy::new(device(&log, true));
    scheduler.report(None, 5).unwrap();
    assert_eq!(scheduler.submit(new::job("a", 4), false), Ok(2));
    assert_eq!(scheduler.submit(new::job("b", 0), false), Err(Error::Application(new::Refusal::Empty)));
    assert!(
        scheduler.watch(200, 1000).take(1000).eq((0..1000).map(|index| Ok(new::job("job", index % 200))))
    );
    assert_eq!(log.lines(), ["old load 5", "old a 4"]);
}

#[test]
fn a_device_with_no_description_takes_only_matching_types() {
    let log = Log::default();
    let client = device(&log, false);
    changed(
        new::SchedulerProxy::new(&client).submit(new::job("a", 4), false),
        Outcome::NotRun,
        "does not describe",
    );
    old::SchedulerProxy::new(&client).report(5).unwrap();
    until("the call has run", || log.lines() == ["old load 5"]);
}
