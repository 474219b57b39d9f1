//! The blocking and the async client against the server.

use std::fmt::Debug;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rpc_sans_io::builtin::ReflectionProxy;
use rpc_smol::AsyncClient;
use rpc_std::{Client, Error, RemoteError, service};
use smol::stream::StreamExt;

use crate::programs::{Peer, eventually, servers};
use crate::protocol::*;
use crate::relay::Relay;

/// An item costs at least 17 bytes of credit, so this many need over three times the first 512 KiB.
const LONG_STREAM: u64 = 100_000;

pub(crate) fn connect(peer: &Peer) -> Client {
    Client::connect(&peer.address).unwrap()
}

/// The kind and the outcome of a call that must have failed.
pub(crate) fn failure<T: Debug, E: Debug>(result: Result<T, Error<E>>) -> String {
    let error = result.unwrap_err();
    format!("{:?}, {:?}", error.kind(), error.outcome())
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn plain_calls_carry_values_and_the_user() {
    for server in servers() {
        let client = Client::builder().user("alice").connect(&server.address).unwrap();
        let lab = LabProxy::new(&client);
        assert_eq!(CalcProxy::new(&client).add(5, -11), Ok(-6));
        assert_eq!(lab.exchange(sample()), Ok((sample(), true)));
        assert_eq!(lab.whoami().unwrap(), "alice");
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn calls_and_errors_cross_hadoops_wire() {
    for server in servers() {
        let calc = CalcProxy::new(Client::builder().hadoop().connect(&server.address).unwrap());
        assert_eq!(calc.add(5, 6), Ok(11));
        assert_eq!(calc.add(i32::MAX, 1), Err(Error::Application(RemoteError::new("the sum overflows"))));
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn a_handlers_errors_and_panics_reach_the_caller() {
    for server in servers() {
        let client = connect(&server);
        let (calc, lab) = (CalcProxy::new(&client), LabProxy::new(&client));
        assert_eq!(calc.add(i32::MAX, 1), Err(Error::Application(RemoteError::new("the sum overflows"))));
        assert_eq!(lab.jam(300), Err(Error::Application(Fault::Jammed { at: 300 })));
        assert_eq!(failure(lab.crash()), "Panicked, Failed");
        assert_eq!(calc.add(1, 2), Ok(3));
    }
}

#[service(name = "Lab", version = 2)]
trait Changed {
    fn jam(&self, at: f64) -> Result<(), Fault>;
    fn added(&self) -> Result<(), Fault>;
}

#[service(name = "Lab", version = 3)]
trait Newer {
    fn crash(&self) -> Result<(), Fault>;
}

#[service]
trait Absent {
    fn crash(&self) -> Result<(), Fault>;
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn a_call_that_the_server_lacks_is_refused_with_the_cause() {
    for server in servers() {
        let client = connect(&server);
        assert_eq!(failure(ChangedProxy::new(&client).jam(1.0)), "ChangedTypes, NotRun");
        assert_eq!(failure(ChangedProxy::new(&client).added()), "UnknownMethod, NotRun");
        assert_eq!(failure(NewerProxy::new(&client).crash()), "VersionMismatch, NotRun");
        assert_eq!(failure(AbsentProxy::new(&client).crash()), "UnknownProtocol, NotRun");
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn pipelined_and_batched_calls_each_get_their_own_reply() {
    for server in servers() {
        let client = connect(&server);
        let (pipelined, batch) = (CalcProxy::new(client.pipelined()), CalcProxy::new(client.batch()));
        let sums: Vec<_> = (0..5_000).map(|n| pipelined.add(n, 7)).collect();
        let doubles: Vec<_> = (0..5_000).map(|n| batch.add(n, n)).collect();
        for (n, (sum, double)) in (0..).zip(sums.into_iter().zip(doubles)) {
            assert_eq!((sum.wait(), double.wait()), (Ok(n + 7), Ok(2 * n)));
        }
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn a_large_body_arrives_whole_both_ways() {
    let bytes: Vec<_> = (0..=250).cycle().take(3 << 20).collect();
    for server in servers() {
        let reversed = LabProxy::new(connect(&server)).reverse(&bytes).unwrap();
        assert!(reversed.iter().eq(bytes.iter().rev()));
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn streams_give_every_item_and_then_their_end_or_error() {
    for server in servers() {
        let lab = LabProxy::new(connect(&server));
        assert_eq!(lab.count(0, None).next(), None);
        let mut numbers = lab.count(LONG_STREAM, None);
        (0..LONG_STREAM).for_each(|n| assert_eq!(numbers.next(), Some(Ok(n))));
        assert_eq!(numbers.next(), None);
        let jammed = Err(Error::Application(Fault::Jammed { at: 2 }));
        assert_eq!(lab.count(9, Some(2)).collect::<Vec<_>>(), [Ok(0), Ok(1), jammed]);
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn each_one_way_call_runs_once() {
    for server in servers() {
        let lab = LabProxy::new(connect(&server));
        (1..=5_000).for_each(|n| lab.note(n).unwrap());
        eventually(Seen { notes: 5_000, sum_of_notes: 12_502_500, ..Seen::default() }, || {
            lab.seen().unwrap()
        });
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn an_at_most_once_call_whose_reply_is_lost_is_answered_and_runs_once() {
    for server in servers() {
        let relay = Relay::to(&server.address);
        let lab = LabProxy::new(Client::connect(&relay.address).unwrap());
        assert_eq!(lab.deposit(5), Ok(5));
        relay.lose_reply.store(true, SeqCst);
        assert_eq!(lab.deposit(7), Ok(12));
        assert!(!relay.lose_reply.load(SeqCst), "no reply was lost");
        assert_eq!(lab.deposit(1), Ok(13));
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn dropping_a_call_or_a_stream_cancels_it() {
    for server in servers() {
        // With no deadline, only a cancel can end the handlers.
        let client = connect(&server).with_timeout(Duration::MAX);
        let lab = LabProxy::new(&client);
        let call = LabProxy::new(client.pipelined()).wait_for_cancel();
        let mut stream = lab.count(u64::MAX, None);
        assert_eq!(stream.next(), Some(Ok(0)));
        let started = Seen { waits_started: 1, ..Seen::default() };
        eventually(started.clone(), || lab.seen().unwrap());
        drop((call, stream));
        eventually(Seen { waits_cancelled: 1, streams_dropped: 1, ..started }, || lab.seen().unwrap());
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn the_description_is_read_in_pages_that_match_its_digest() {
    for server in servers() {
        let reflection = ReflectionProxy::new(connect(&server));
        let first = reflection.describe(0, 100).unwrap();
        let mut description = Vec::new();
        for offset in (0..first.length).step_by(100) {
            description.extend_from_slice(&reflection.describe(offset, 100).unwrap().bytes);
        }
        let fnv_1a = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        assert_eq!(description.iter().fold(0x811c_9dc5, fnv_1a), first.digest);
        assert!(String::from_utf8_lossy(&description).contains("wait_for_cancel"));
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn the_async_client_makes_every_kind_of_call() {
    for server in servers() {
        let client = AsyncClient::connect(&server.address).unwrap();
        let (calc, lab) = (CalcProxy::new(client.clone()), LabProxy::new(client));
        smol::block_on(async {
            let sums: Vec<_> = (0..2_000).map(|n| smol::spawn(calc.add(n, 7))).collect();
            for (n, sum) in (0..).zip(sums) {
                assert_eq!(sum.await, Ok(n + 7));
            }
            assert_eq!(lab.jam(3).await, Err(Error::Application(Fault::Jammed { at: 3 })));
            assert_eq!(lab.deposit(5).await, Ok(5));
            let numbers: Vec<_> = lab.count(LONG_STREAM, None).collect().await;
            assert!(numbers.into_iter().eq((0..LONG_STREAM).map(Ok)));
            for n in 1..=2_000 {
                lab.note(n).await.unwrap();
            }
        });
        let seen = Seen { notes: 2_000, sum_of_notes: 2_001_000, streams_dropped: 1, ..Seen::default() };
        eventually(seen, || smol::block_on(lab.seen()).unwrap());
    }
}
