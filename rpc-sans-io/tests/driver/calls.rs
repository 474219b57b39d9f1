//! Ordinary and one-way calls, and what each fault of a line does to them.

use std::time::Duration;

use rpc_sans_io::{Error, ErrorKind, Outcome, service};

use crate::device::CalcProxy;
use crate::line::{Bench, TIMEOUT_MS};

pub(crate) fn failure<T: std::fmt::Debug, E>(result: Result<T, Error<E>>) -> (ErrorKind, Outcome) {
    result.map_err(|error| (error.kind(), error.outcome())).unwrap_err()
}

#[test]
fn add_and_its_reply_take_30_bytes() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(calc.add(5, 6), Ok(11));
    let carried = || (bench.port.tx.take().carried, bench.port.rx.take().carried);
    carried();
    assert_eq!(calc.add(2, 3), Ok(5));
    assert_eq!(carried(), (20, 10));
}

#[test]
fn a_handlers_error_arrives_typed() {
    assert_eq!(CalcProxy::new(Bench::new().client()).add(i32::MAX, 1), Err(Error::Application(())));
}

#[test]
fn a_one_way_call_runs_and_draws_no_reply() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(calc.increment(), Ok(1));
    calc.bump().unwrap();
    bench.settle();
    assert_eq!((bench.device.counter(), bench.port.rx.borrow().arrived.len()), (2, 0));
}

#[test]
fn a_call_that_the_server_cannot_match_says_why() {
    #[service(name = "Calc")]
    trait Changed {
        fn add(&self, a: i64, b: i64) -> Result<i64, ()>;
        fn missing(&self) -> Result<(), ()>;
    }
    #[service(name = "Calc", version = 2)]
    trait Newer {
        fn increment(&self) -> Result<u32, ()>;
    }
    #[service]
    trait Other {
        fn increment(&self) -> Result<u32, ()>;
    }
    let client = &mut Bench::new().client();
    let refused = |kind| (kind, Outcome::NotRun);
    assert_eq!(failure(ChangedProxy::new(&mut *client).add(1, 2)), refused(ErrorKind::ChangedTypes));
    assert_eq!(failure(ChangedProxy::new(&mut *client).missing()), refused(ErrorKind::UnknownMethod));
    assert_eq!(failure(NewerProxy::new(&mut *client).increment()), refused(ErrorKind::VersionMismatch));
    assert_eq!(failure(OtherProxy::new(client).increment()), refused(ErrorKind::UnknownProtocol));
}

#[test]
fn every_length_is_echoed_through_a_port_that_holds_full_packets() {
    let bench = Bench::<1200>::with_buffers();
    let mut calc = CalcProxy::new(bench.client());
    for len in 0..=1100 {
        let bytes: Vec<u8> = (0..len).map(|at| (at % 255 + len % 2) as u8).collect();
        assert_eq!(calc.echo(&bytes).unwrap()[..], bytes);
    }
    assert_eq!(bench.now.get(), 0, "a frame waited for a ping to push it out");
}

#[test]
fn a_first_call_that_fills_the_buffer_follows_its_hello() {
    let mut calc = CalcProxy::new(Bench::new().client());
    assert_eq!(calc.echo(&[7; 108]).unwrap(), [7; 108]);
}

#[test]
fn the_smallest_buffers_serve() {
    assert_eq!(CalcProxy::new(Bench::<48>::with_buffers().client()).add(2, 3), Ok(5));
}

#[test]
fn what_fits_no_buffer_is_an_error_and_the_next_call_works() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(failure(calc.echo(&[7; 109])), (ErrorKind::TooLarge, Outcome::NotRun));
    assert_eq!(failure(calc.echo(&[7; 500])).1, Outcome::NotRun);
    assert_eq!(failure(calc.zeros(500)), (ErrorKind::TooLarge, Outcome::Failed));
    assert_eq!((calc.add(2, 3), bench.now.get()), (Ok(5), 0));
}

#[test]
fn a_client_learns_how_little_the_server_takes() {
    for len in [109, 110, 500] {
        let bench = Bench::new();
        let mut calc = CalcProxy::new(bench.client_with_buffers::<1024>());
        // The first goes before the server has said anything.
        for _ in 0..2 {
            assert_eq!(failure(calc.echo(&vec![7; len])), (ErrorKind::TooLarge, Outcome::NotRun));
        }
        assert_eq!((calc.echo(&[7; 108]).unwrap().len(), bench.now.get()), (108, 0));
    }
}

#[test]
fn the_first_call_after_the_devices_restart_runs_once() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(calc.increment(), Ok(1));
    bench.restart_device();
    assert_eq!((calc.increment(), bench.now.get()), (Ok(2), 0));
}

#[test]
fn a_reset_for_an_earlier_frame_does_not_fail_the_next_call() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(calc.increment(), Ok(1));
    bench.restart_device();
    calc.bump().unwrap();
    assert_eq!(calc.increment(), Ok(2));

    // A device that is booting reads the pings and the cancel of a call that has timed out.
    bench.restart_device();
    bench.is_frozen.set(true);
    assert_eq!(failure(calc.increment()), (ErrorKind::TimedOut, Outcome::Unknown));
    bench.is_frozen.set(false);
    assert_eq!(calc.increment(), Ok(3));
}

#[test]
fn a_restart_in_mid_frame_with_boot_text_fails_only_the_pending_call() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(calc.increment(), Ok(1));
    bench.port.rx.borrow_mut().damage_once(0, |reply| reply.truncate(5));
    bench.restart_at.set(Some(100));
    assert_eq!(failure(calc.increment()), (ErrorKind::ConnectionLost, Outcome::Unknown));
    assert!(bench.now.get() < TIMEOUT_MS / 2, "a ping finds the restart");
    assert_eq!(calc.increment(), Ok(3));
}

#[test]
fn a_late_reply_goes_to_no_other_call_even_after_the_clients_restart() {
    for restarts in [false, true] {
        let bench = Bench::new();
        let mut calc = CalcProxy::new(bench.client());
        bench.is_frozen.set(true);
        assert_eq!(failure(calc.add(1, 1)), (ErrorKind::TimedOut, Outcome::Unknown));
        bench.is_frozen.set(false);
        if restarts {
            calc = CalcProxy::new(bench.client());
        }
        assert_eq!(calc.add(20, 20), Ok(40));
    }
}

#[test]
fn a_lost_hello_is_sent_again() {
    let bench = Bench::new();
    bench.port.tx.borrow_mut().damage_once(0, |hello| hello[5] ^= 1);
    assert_eq!(CalcProxy::new(bench.client()).increment(), Ok(1));
}

#[test]
fn a_repeated_frame_runs_once() {
    let bench = Bench::new();
    bench.port.tx.borrow_mut().damage = Some(Box::new(|bytes| bytes.extend_from_within(..)));
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(calc.increment(), Ok(1));
    calc.bump().unwrap();
    assert_eq!(calc.increment(), Ok(3));
}

#[test]
fn long_noise_and_an_echoing_line_are_skipped() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    let (tx, rx) = (bench.port.tx.clone(), bench.port.rx.clone());
    tx.borrow_mut().damage = Some(Box::new(move |bytes| rx.borrow_mut().arrived.extend(&*bytes)));
    for pipe in [&bench.port.tx, &bench.port.rx] {
        pipe.borrow_mut().arrived.extend([b'x'; 10_000]);
    }
    assert_eq!(calc.add(2, 3), Ok(5));
}

#[test]
fn read_errors_are_noise_unless_they_go_on() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    (bench.port.rx.borrow_mut().read_errors, bench.port.tx.borrow_mut().read_errors) = (5, 5);
    assert_eq!(calc.add(2, 3), Ok(5));
    bench.port.rx.borrow_mut().read_errors = usize::MAX;
    assert_eq!(failure(calc.add(2, 3)), (ErrorKind::ConnectionLost, Outcome::Unknown));
    bench.port.rx.borrow_mut().read_errors = 0;
    assert_eq!(calc.add(3, 4), Ok(7));
}

#[test]
fn a_stalled_port_times_out_and_the_half_frame_never_runs() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    assert_eq!(calc.increment(), Ok(1));
    bench.port.tx.borrow_mut().stalls_after = Some(9);
    assert_eq!(failure(calc.increment()), (ErrorKind::TimedOut, Outcome::NotRun));
    assert!((TIMEOUT_MS..TIMEOUT_MS + 10).contains(&bench.now.get()));
    bench.port.tx.borrow_mut().stalls_after = None;
    assert_eq!(calc.increment(), Ok(2));
}

#[test]
fn a_call_gets_its_whole_time_across_the_ticks_wrap() {
    let bench = Bench::new();
    let start = u32::MAX - 300;
    bench.now.set(start);
    bench.is_frozen.set(true);
    assert_eq!(failure(CalcProxy::new(bench.client()).add(2, 3)).0, ErrorKind::TimedOut);
    assert_eq!(bench.now.get().wrapping_sub(start), TIMEOUT_MS);
}

#[test]
fn an_endless_timeout_does_not_expire() {
    let bench = Bench::new();
    let mut calc = CalcProxy::new(bench.client());
    calc.client.set_timeout(Duration::MAX);
    bench.is_frozen.set(true);
    bench.restart_at.set(Some(100_000));
    assert_eq!(failure(calc.add(2, 3)).0, ErrorKind::ConnectionLost);
    assert!(bench.now.get() >= 100_000);
    assert_eq!(calc.add(2, 3), Ok(5));
}
