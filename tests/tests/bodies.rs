//! The memory of arguments and results: its limits, and large `Bytes` that are not copied.

use std::sync::mpsc::{Receiver, Sender, channel};

use bytes::Bytes;
use rpc_smol::{Limits, RemoteError, Reply, Server, service};
use rpc_std::{Client, ErrorKind, Outcome};
use trunkline_tests::wait::until;

const MIB: usize = 1 << 20;

/// It takes one byte on the wire as `None`, and 264 in memory.
type Slot = Option<[u64; 32]>;
type Pair = (Bytes, Bytes);
type Swap = (Pair, Reply<Pair, ()>);

#[service]
trait Store {
    fn echo(&self, slots: Vec<Slot>) -> Result<Vec<Slot>, ()>;
    fn each(&self, slots: Vec<Slot>) -> impl Iterator<Item = Result<Vec<Slot>, ()>>;
    #[deferred]
    fn swap(&self, pair: (Bytes, Bytes)) -> Result<(Bytes, Bytes), ()>;
    #[at_most_once]
    fn once(&self, pair: (Bytes, Bytes)) -> Result<(Bytes, Bytes), ()>;
}

#[service]
trait Queue {
    fn wait(&self, slots: Vec<Slot>) -> Result<usize, ()>;
}

#[derive(Clone, PartialEq, prost::Message)]
struct Blobs {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    parts: Vec<Bytes>,
}

#[service(wires(protobuf))]
trait Java {
    fn echo(&self, blobs: Blobs) -> Result<Blobs, RemoteError>;
}

struct Handler(Sender<Swap>);

impl Store for Handler {
    fn echo(&self, slots: Vec<Slot>) -> Result<Vec<Slot>, ()> {
        Ok(slots)
    }

    fn each(&self, slots: Vec<Slot>) -> impl Iterator<Item = Result<Vec<Slot>, ()>> {
        std::iter::once(Ok(slots))
    }

    fn swap(&self, pair: Pair, reply: Reply<Pair, ()>) {
        self.0.send((pair, reply)).unwrap();
    }

    fn once(&self, pair: Pair) -> Result<Pair, ()> {
        Ok(pair)
    }
}

impl Java for () {
    fn echo(&self, blobs: Blobs) -> Result<Blobs, RemoteError> {
        if share_a_frame(&blobs.parts[0], &blobs.parts[1]) {
            Ok(blobs)
        } else {
            Err(RemoteError::new("copied"))
        }
    }
}

/// Its calls wait until the sender is dropped.
struct Gate(smol::channel::Receiver<()>, Sender<()>);

impl AsyncQueue for Gate {
    async fn wait(&self, slots: Vec<Slot>) -> Result<usize, ()> {
        self.1.send(()).unwrap();
        let _ = self.0.recv().await;
        Ok(slots.len())
    }
}

fn serve(limits: Limits) -> (Server, Receiver<Swap>) {
    let (sender, receiver) = channel();
    let builder =
        Server::builder().limits(limits).service(StoreService(Handler(sender))).service(JavaService(()));
    (builder.bind("127.0.0.1:0").unwrap(), receiver)
}

/// Whether only a field's few bytes of framing lie between the two, which no allocator would arrange.
fn share_a_frame(first: &Bytes, second: &Bytes) -> bool {
    second
        .as_ptr()
        .addr()
        .checked_sub(first.as_ptr_range().end.addr())
        .is_some_and(|gap| (1..8).contains(&gap))
}

fn pair() -> Pair {
    (vec![1; 8 * MIB].into(), vec![2; 8 * MIB].into())
}

#[test]
fn a_servers_decode_limit_refuses_a_call_or_a_stream_as_not_run() {
    let (server, _) = serve(Limits { decode_limit: Some(MIB), ..Limits::default() });
    let store = StoreProxy::new(Client::connect(server.local_addr()).unwrap());
    assert!(store.echo(vec![None; 3000]).is_ok());
    for error in
        [store.echo(vec![None; 5000]).unwrap_err(), store.each(vec![None; 5000]).next().unwrap().unwrap_err()]
    {
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::BadRequest, Outcome::NotRun));
        assert!(format!("{error:?}").contains("decode limit"), "{error:?}");
    }
}

#[test]
fn a_clients_decode_limit_refuses_a_result_or_an_item() {
    let (server, _) = serve(Limits::default());
    let store = StoreProxy::new(Client::builder().decode_limit(MIB).connect(server.local_addr()).unwrap());
    assert!(store.echo(vec![None; 3000]).is_ok());
    assert_eq!(store.echo(vec![None; 5000]).unwrap_err().kind(), ErrorKind::BadReply);
    assert_eq!(store.each(vec![None; 5000]).next().unwrap().unwrap_err().kind(), ErrorKind::BadReply);
}

#[test]
fn the_decoded_arguments_of_waiting_calls_count_against_the_servers_budget() {
    let ((open, gate), (started, starts)) = (smol::channel::bounded(1), channel());
    let limits = Limits { server_bytes: 4 * MIB, ..Limits::default() };
    let server = Server::builder().limits(limits).async_service(AsyncQueueService(Gate(gate, started)));
    let server = server.bind("127.0.0.1:0").unwrap();
    let client = Client::builder().max_retries(0).connect(server.local_addr()).unwrap();
    let (queue, slots) = (QueueProxy::new(client.pipelined()), || vec![None; 10_000]);

    let waiting = [queue.wait(slots()), queue.wait(slots())];
    assert_eq!(starts.iter().take(2).count(), 2);
    // On the first connection, the window would now keep this call in the client.
    let refused = QueueProxy::new(client.with_lane(1)).wait(slots()).unwrap_err();
    assert_eq!((refused.kind(), refused.outcome()), (ErrorKind::Busy, Outcome::NotRun));

    drop(open);
    assert_eq!(waiting.map(|call| call.wait()), [Ok(10_000), Ok(10_000)]);
    until("the memory is refunded", || queue.wait(slots()).wait().is_ok());
}

#[test]
fn large_bytes_are_copied_on_neither_side_in_neither_direction() {
    let (server, calls) = serve(Limits::default());
    let store = StoreProxy::new(Client::connect(server.local_addr()).unwrap().pipelined());
    let (sent, mut pending) = (pair(), None);
    let sending = allocation_counter::measure(|| pending = Some(store.swap(sent.clone())));
    let caller = std::thread::spawn(|| pending.unwrap().wait().unwrap());

    let ((first, second), reply) = calls.recv().unwrap();
    assert!(share_a_frame(&first, &second));
    let replying = allocation_counter::measure(|| reply.send(Ok((second, first))));
    assert!(sending.bytes_total + replying.bytes_total < MIB as u64, "{sending:?}, {replying:?}");

    let (first, second) = caller.join().unwrap();
    assert!(share_a_frame(&first, &second) && (second, first) == sent);
}

#[test]
fn large_bytes_pass_through_the_retry_cache() {
    let (server, _) = serve(Limits::default());
    assert!(StoreProxy::new(Client::connect(server.local_addr()).unwrap()).once(pair()) == Ok(pair()));
}

#[test]
fn a_protobuf_messages_large_bytes_are_received_in_place_on_both_sides() {
    let (server, _) = serve(Limits::default());
    let java = JavaProxy::new(Client::builder().hadoop().connect(server.local_addr()).unwrap());
    let Blobs { parts } = java.echo(Blobs { parts: <[Bytes; 2]>::from(pair()).into() }).unwrap();
    assert!(share_a_frame(&parts[0], &parts[1]) && parts[1] == pair().1);
}
