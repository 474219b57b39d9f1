//! A host's bare machine, which may send calls in any order of their ids, against the driver's server.

use embedded_io::Write;
use rpc_sans_io::client::Client;
use rpc_sans_io::method::Method;
use rpc_sans_io::wire::{CallHeader, Line};
use rpc_sans_io::{Fixed, Instant};

use crate::device::calc_methods::Increment;
use crate::line::Bench;

/// Sends calls with these ids and retry counts, all of them `times` times over. Gives how many ran.
fn runs(calls: &[(u64, u32)], times: usize) -> u32 {
    let (mut bench, mut out) = (Bench::new(), heapless::Vec::<u8, 256>::new());
    let mut client = Client::<_, (), Fixed<4>>::new(Line, [1; 16]);
    for &(id, retry) in calls {
        let header = CallHeader { retry, ..CallHeader::new(id, Increment::INFO.target(Line).unwrap()) };
        client.send(header, Instant::ZERO, Instant::NEVER, (), &mut out, |_| Ok(())).unwrap();
    }
    bench.port.write_all(&out.repeat(times)).and_then(|()| bench.port.flush()).unwrap();
    bench.settle();
    bench.device.counter()
}

#[test]
fn a_first_attempt_behind_a_later_call_is_not_taken_for_a_repeat() {
    assert_eq!(runs(&[(7, 0), (5, 0), (6, 0)], 1), 3);
}

#[test]
fn retries_in_order_run_once_when_the_line_repeats_them_all() {
    assert_eq!(runs(&[(5, 1), (6, 1), (7, 0)], 2), 3);
}

#[test]
fn retries_out_of_order_run_once_when_the_line_repeats_them_all() {
    assert_eq!(runs(&[(7, 0), (5, 1), (6, 1)], 3), 3);
    assert_eq!(runs(&[(7, 0), (6, 2), (8, 0), (5, 0)], 3), 4);
}
