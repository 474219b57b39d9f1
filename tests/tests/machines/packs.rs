//! A stream's items in shared frames.

use std::task::{Context, Poll, Waker};

use rpc_sans_io::client::{Client, Event};
use rpc_sans_io::method::Method;
use rpc_sans_io::serve::{Responder, Source};
use rpc_sans_io::server::{Packer, Producer, Server};
use rpc_sans_io::wire::{
    Buffer, CallHeader, Framer, Inbox, MAX_FRAME, Native, PACK_CREDIT, Response, unpack,
};
use rpc_sans_io::{ErrorKind, Growable, Instant, RemoteError, service};

#[service(name = "Blobs", version = 1)]
trait Blobs {
    fn all(&self) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>>;
}

struct Listed(std::vec::IntoIter<Vec<u8>>);

impl Source for Listed {
    fn poll_item(&mut self, _: &mut Context<'_>, sink: &mut impl Responder) -> Poll<bool> {
        Poll::Ready(self.0.next().map(|item| sink.finish::<blobs_methods::All>(&Ok(item))).is_some())
    }
}

/// The items that a client with `credit` gets from `frames`, how many packs held them, and the end.
fn consume(credit: u32, frames: &[u8]) -> (Vec<Vec<u8>>, usize, Result<(), ErrorKind>) {
    let mut client = Client::<_, (), Growable>::new(Native, [1; 16]);
    let header =
        CallHeader { credit, ..CallHeader::new(1, blobs_methods::All::INFO.target(Native).unwrap()) };
    client.send(header, Instant::ZERO, Instant::NEVER, (), &mut Vec::new(), |_| Ok(())).unwrap();
    let (mut inbox, mut items, mut packs) = (Inbox::new([b"TRNK1\r\n", frames].concat()), Vec::new(), 0);
    let decode = |item: &mut [u8]| blobs_methods::All::decode_ok(Native, item).unwrap();
    loop {
        match client.handle_input(Instant::ZERO, &mut inbox, &mut Vec::new()).expect("the stream ends") {
            Event::Item { body, .. } => items.push(decode(body)),
            Event::Pack { mut body, .. } => {
                packs += 1;
                items.extend(std::iter::from_fn(|| unpack(&mut body)).map(decode));
            }
            Event::Ended { ended, .. } => return (items, packs, ended.map_err(|error| error.kind())),
            event => panic!("{event:?}"),
        }
    }
}

fn produce(credit: u32, items: &[Vec<u8>], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut producer = Producer::new(Server::new(Native, 1).replier(1), credit);
    let (mut packer, mut source) = (Packer::new(&producer), Listed(Vec::from(items).into_iter()));
    let (mut frames, mut out, cx) = (Vec::new(), Vec::new(), &mut Context::from_waker(Waker::noop()));
    while packer.poll(&mut producer, &mut source, cx, &mut out) == Poll::Ready(true) {
        if random.u8(..50) == 0 {
            frames.append(&mut out);
        }
    }
    [frames, out].concat()
}

#[test]
fn items_of_any_length_arrive_whole_and_in_order() {
    for seed in 0..50 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let item =
            |number| vec![number as u8; if random.u16(..300) == 0 { 20_000 } else { random.usize(..300) }];
        let items: Vec<_> = [vec![]].into_iter().chain((0..400).map(item)).collect();
        let (got, packs, ended) = consume(u32::MAX, &produce(u32::MAX, &items, random));
        assert!(
            got == items && ended.is_ok() && (1..40).contains(&packs),
            "seed {seed}: {packs} packs, {ended:?}"
        );
    }
}

#[test]
fn a_client_with_little_credit_gets_no_pack() {
    let (items, random) = (vec![vec![7]; 10], &mut fastrand::Rng::with_seed(1));
    assert_eq!(
        consume(PACK_CREDIT - 1, &produce(PACK_CREDIT - 1, &items, random)),
        (items.clone(), 0, Ok(()))
    );
    assert_eq!(
        consume(PACK_CREDIT - 1, &produce(PACK_CREDIT, &items, random)),
        (vec![], 0, Err(ErrorKind::Protocol))
    );
}

#[test]
fn a_bad_pack_yields_no_item() {
    let item = [1, 0, 0, 0, 0];
    for (index, body, kind) in [
        (0, vec![], ErrorKind::Protocol),
        (0, [&item[..], &[9, 0, 0, 0, 0]].concat(), ErrorKind::Protocol),
        (0, item.repeat(4000), ErrorKind::Protocol),
        (1, item.repeat(2), ErrorKind::ConnectionLost),
        (u64::MAX, item.repeat(2), ErrorKind::ConnectionLost),
    ] {
        let (framer, mut frame) = (Framer { wire: Native, limit: MAX_FRAME, tag: 0 }, Vec::new());
        let written = framer.write_response(&Response::Pack { id: 1, index }, &mut frame.writer(), |out| {
            out.put(&body);
            Ok(())
        });
        written.unwrap();
        assert_eq!(
            consume(PACK_CREDIT, &frame),
            (vec![], 0, Err(kind)),
            "index {index}, {} bytes",
            body.len()
        );
    }
}
