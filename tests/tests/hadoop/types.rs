//! Every type and error of the test protocols. The same checks run against Trunkline's server and Java's.

use std::fmt::Display;

use rpc_smol::writable::{AnyWritable, BytesWritable, IntWritable, LongWritable, Text};
use rpc_smol::{AsyncClient, Error, ErrorKind, Outcome, RemoteError, service};
use trunkline_tests::hadoop::protocols::*;
use trunkline_tests::hadoop::server;

use crate::support::{CounterProtocolProxy, UNICODE, alice, bind};

#[service(name = "ClientProtocol", wires(writable))]
trait Mistaken {
    fn missing(&self) -> Result<(), RemoteError>;
    fn add(&self, a: i64, b: i64) -> Result<i64, RemoteError>;
    /// Its result cannot be null.
    fn echo(&self, value: Option<&str>) -> Result<String, RemoteError>;
}

#[service(name = "ClientProtocol", version = 2, wires(writable))]
trait Newer {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[service(name = "EchoProtocol", wires(protobuf))]
trait MistakenEcho {
    fn missing(&self, request: ()) -> Result<(), RemoteError>;
    /// It lacks the required fields.
    fn add(&self, request: ()) -> Result<Sum, RemoteError>;
}

#[service(name = "EchoProtocol", version = 2, wires(protobuf))]
trait NewerEcho {
    fn whoami(&self, request: ()) -> Result<Phrase, RemoteError>;
}

#[service(wires(protobuf))]
trait NoSuchProtocol {
    fn whoami(&self, request: ()) -> Result<Phrase, RemoteError>;
}

fn nullable<T>(values: impl IntoIterator<Item = T>) -> Vec<Option<T>> {
    values.into_iter().map(Some).chain([None]).collect()
}

fn text(len: usize) -> Text {
    Text("t".repeat(len))
}

/// The checks for one kind of client, whose calls `$wait` turns into results.
macro_rules! checks {
    ($module:ident, $client:ty, $wait:path) => {
        mod $module {
            use super::*;

            macro_rules! same {
                ($types:ident.$method:ident, $values:expr) => {
                    for value in $values {
                        // Their `Debug` forms tell the two zeros apart, and make NaN equal itself.
                        let expected = format!("{value:?}");
                        assert_eq!(format!("{:?}", $wait($types.$method(value)).unwrap()), expected);
                    }
                };
            }

            pub(super) fn all(client: &$client) {
                let types = &TypesProtocolProxy::new(client);
                primitives(types);
                objects(types);
                arrays(types);
                both_engines(client);
                exceptions(client);
                mistakes(client);
            }

            fn primitives(types: &TypesProtocolProxy<&$client>) {
                $wait(types.nothing()).unwrap();
                same!(types.same_boolean, [true, false]);
                same!(types.same_byte, [0, i8::MIN, i8::MAX]);
                same!(types.same_char, [0, 0x4e16, 0xd83d, u16::MAX]);
                same!(types.same_short, [300, i16::MIN, i16::MAX]);
                same!(types.same_int, [0, i32::MIN, i32::MAX]);
                same!(types.same_long, [-1, i64::MIN, i64::MAX]);
                same!(types.same_float, [1.5, -0.0, f32::NAN, f32::MIN_POSITIVE]);
                same!(types.same_double, [2.5, -0.0, f64::NAN, f64::INFINITY]);
            }

            fn objects(types: &TypesProtocolProxy<&$client>) {
                let longest = ["世".repeat(21_844), "😀".repeat(10_922)];
                same!(types.same_string, nullable(["".into(), UNICODE.into()].into_iter().chain(longest)));
                same!(types.same_enum, nullable([TimeUnit::Nanoseconds, TimeUnit::Days]));
                same!(types.same_text, nullable([0, 127, 128, 256, 65_536].map(text)));
                same!(types.same_text, [Some(Text(UNICODE.into()))]);
                same!(types.same_bytes_writable, nullable([0, 3].map(|len| BytesWritable(vec![0xed; len]))));
                same!(types.same_int_writable, nullable([IntWritable(i32::MIN)]));
                same!(types.same_long_writable, nullable([LongWritable(i64::MIN)]));
                let (bytes, int) = (BytesWritable(vec![1]), IntWritable(1));
                same!(types.same_writable, nullable([AnyWritable::Text(text(5)), AnyWritable::Bytes(bytes)]));
                same!(
                    types.same_writable,
                    [AnyWritable::Int(int), AnyWritable::Long(LongWritable(2))].map(Some)
                );
            }

            fn arrays(types: &TypesProtocolProxy<&$client>) {
                same!(types.same_bytes, nullable([vec![], (0..=255).cycle().take(70_000).collect()]));
                same!(types.same_ints, nullable([vec![], vec![1, i32::MIN, i32::MAX]]));
                same!(types.same_longs, nullable([vec![], vec![1, i64::MIN, i64::MAX]]));
                same!(types.same_int_arrays, nullable([vec![], nullable([vec![1, 2], vec![]])]));
                same!(types.same_strings, nullable([vec![], nullable(["", UNICODE].map(String::from))]));
                same!(types.same_texts, nullable([vec![], nullable([0, 300].map(text))]));
            }

            fn both_engines(client: &$client) {
                let (writable, protobuf) = (ClientProtocolProxy::new(client), EchoProtocolProxy::new(client));
                assert_eq!($wait(writable.add(5, 6)), Ok(11));
                assert_eq!($wait(protobuf.add(Terms { a: 0, b: 0 })), Ok(Sum { sum: 0 }));
                for value in [Some("result"), Some(UNICODE), None] {
                    assert_eq!($wait(writable.echo(value)).unwrap().as_deref(), value);
                }
                for value in ["", UNICODE, &"x".repeat(1 << 20)] {
                    assert_eq!($wait(protobuf.echo(value.into())), Ok(value.into()));
                }
                assert_eq!($wait(protobuf.sleep(Delay { millis: 0 })), Ok(()));
                assert_eq!($wait(protobuf.whoami(())), Ok("alice".into()));
                let as_bob =
                    EchoProtocolProxy::new(client.with_proxy_user("bob").with_caller_context("job 7"));
                assert_eq!($wait(as_bob.whoami(())), Ok("bob".into()));
            }

            fn exceptions(client: &$client) {
                let (writable, protobuf) = (ClientProtocolProxy::new(client), EchoProtocolProxy::new(client));
                let unchecked = "java.lang.IllegalStateException";
                assert_thrown($wait(writable.fail(Some("boom 😀"))), "java.io.IOException", "boom 😀");
                assert_thrown($wait(protobuf.fail("runtime:x".into())), unchecked, "runtime:x");
                assert_eq!($wait(writable.fail(Some("retriable:x"))), Ok(()));
                assert_eq!($wait(protobuf.fail("retriable:x".into())), Ok(()));
                assert_refused($wait(writable.fail(Some("standby:x"))), ErrorKind::Standby, "standby:x");
            }

            fn mistakes(client: &$client) {
                use ErrorKind::*;
                let (writable, protobuf) = (MistakenProxy::new(client), MistakenEchoProxy::new(client));
                assert_refused(
                    $wait(CounterProtocolProxy::new(client).increment()),
                    UnknownProtocol,
                    "Counter",
                );
                assert_refused($wait(NoSuchProtocolProxy::new(client).whoami(())), UnknownProtocol, "NoSuch");
                assert_refused($wait(NewerProxy::new(client).add(1, 2)), VersionMismatch, "server = 1");
                assert_refused($wait(NewerEchoProxy::new(client).whoami(())), VersionMismatch, "server = 1");
                assert_refused($wait(writable.missing()), UnknownMethod, "missing");
                assert_refused($wait(protobuf.missing(())), UnknownMethod, "missing");
                assert_refused($wait(writable.add(1, 2)), UnknownMethod, "NoSuchMethodException");
                assert_refused($wait(writable.echo(Some(&"😀".repeat(10_923)))), BadRequest, "use Text");
                assert_eq!($wait(writable.echo(None)).unwrap_err().kind(), BadReply);
                assert_eq!($wait(protobuf.add(())).unwrap_err().kind(), BadRequest);
            }
        }
    };
}

checks!(blocking, rpc_std::Client, std::convert::identity);
checks!(asynchronous, AsyncClient, smol::block_on);

#[track_caller]
fn assert_thrown(result: Result<(), Error>, class: &str, message: &str) {
    let Err(Error::Application(exception)) = result else { panic!("{result:?}") };
    assert_eq!((exception.class(), exception.message()), (class, message));
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (kind, Outcome::NotRun), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

pub(crate) fn check_with_both_clients(address: impl Display) {
    blocking::all(&alice(&address));
    asynchronous::all(&AsyncClient::builder().hadoop().user("alice").connect(&address).unwrap());
}

#[test]
fn every_type_and_error_crosses_the_wire() {
    check_with_both_clients(bind(server()).local_addr());
}

#[test]
fn both_engines_share_one_connection() {
    let server = bind(server());
    let client = alice(server.local_addr()).pipelined();
    let (writable, protobuf) = (ClientProtocolProxy::new(&client), EchoProtocolProxy::new(&client));
    let calls: Vec<_> = (0..100).map(|a| (a, writable.add(a, 1), protobuf.add(Terms { a, b: 2 }))).collect();
    for (a, one, other) in calls {
        assert_eq!((one.wait(), other.wait()), (Ok(a + 1), Ok(Sum { sum: a + 2 })));
    }
    assert_eq!(server.stats().connections, 1);
}

#[service(wires(writable))]
trait Verbose {
    fn speak(&self, units: i32) -> Result<String, RemoteError>;
}

impl Verbose for () {
    fn speak(&self, units: i32) -> Result<String, RemoteError> {
        Ok("x".repeat(units as usize))
    }
}

#[test]
fn a_result_that_java_would_cut_is_an_error() {
    let server = bind(server().service(VerboseService(())));
    let verbose = VerboseProxy::new(alice(server.local_addr()));
    let error = verbose.speak(21_846).unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::BadReply, Outcome::Failed));
    assert!(error.to_string().contains("use Text"), "{error}");
    assert!(verbose.speak(21_845).unwrap_err().to_string().contains("may have cut"));
    assert_eq!(verbose.speak(21_844).unwrap().len(), 21_844);
}
