//! The bare machines allocate nothing for a call.

use rpc_sans_io::client::{Client, Event};
use rpc_sans_io::method::Method;
use rpc_sans_io::server::{self, Server};
use rpc_sans_io::wire::{Dialect, Hello, Inbox};
use rpc_sans_io::{Fixed, Growable, Instant};

use crate::pair::calc_methods::Add;
use crate::pair::{CalcService, Calculator, Kit, SECOND, SLOTS};

/// Counts the allocations of 800 calls, after `warm_up` rounds of eight.
fn allocations<K: Kit>(wire: Dialect, warm_up: usize) -> u64 {
    let (mut client, mut server) = (Client::<_, i32, K::Table>::new(wire, [1; 16]), Server::new(wire, 1));
    let (mut up, mut down) = (Inbox::<K::Bytes>::default(), Inbox::<K::Bytes>::default());
    client.open(Hello { protocol: Some("Calc"), ..Hello::default() }, up.buffer_mut()).unwrap();
    let mut round = || {
        for value in 0..8 {
            client.call::<Add>(&(value, 1), Instant::ZERO, SECOND, value, up.buffer_mut()).unwrap();
        }
        while let Some(event) = server.handle_input(&mut up, down.buffer_mut()).unwrap() {
            if let server::Event::Call(call) = event {
                call.serve(&CalcService(Calculator), down.buffer_mut());
            }
        }
        while let Some(event) = client.handle_input(Instant::ZERO, &mut down, up.buffer_mut()) {
            if let Event::Ended { waiter, ended, body, .. } = event {
                assert_eq!(Add::decode_reply(wire, ended, body), Ok(waiter + 1));
            }
        }
        assert_eq!(client.in_flight(), 0);
    };
    (0..warm_up).for_each(|_| round());
    allocation_counter::measure(|| (0..100).for_each(|_| round())).count_total
}

#[test]
fn calls_allocate_nothing_in_steady_state() {
    for wire in [Dialect::Native, Dialect::Hadoop, Dialect::Line] {
        assert_eq!(allocations::<Fixed<SLOTS>>(wire, 0), 0, "{wire:?}");
        assert_eq!(allocations::<Growable>(wire, 20), 0, "{wire:?}");
        assert_ne!(allocations::<Growable>(wire, 0), 0, "the counter does not count");
    }
}
