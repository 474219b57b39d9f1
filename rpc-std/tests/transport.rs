//! A client whose user supplies the transport.

use std::io::{self, IoSlice};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use rpc_std::transport::{Registration, Transport};
use rpc_std::{Client, Outcome};

/// Says when it is set up, and then panics.
struct Faulty(Sender<()>);

impl Transport for Faulty {
    fn register(&mut self, _: &Registration<'_>) -> io::Result<()> {
        self.0.send(()).unwrap();
        panic!("a bug in the transport")
    }

    fn read(&self, _: &mut Vec<u8>) -> io::Result<usize> {
        unreachable!()
    }

    fn write(&self, _: &[IoSlice<'_>]) -> io::Result<usize> {
        unreachable!()
    }
}

#[test]
fn calls_still_end_after_a_transport_has_panicked_under_the_clients_lock() {
    let (sender, panics) = channel();
    let client = Client::builder().dial(move |_| Ok(Faulty(sender.clone()))).connect("127.0.0.1:1").unwrap();
    let call = client.pipelined().wait_for(Duration::from_millis(50));
    panics.recv().unwrap();
    assert_eq!(call.wait().unwrap_err().outcome(), Outcome::NotRun);
}
