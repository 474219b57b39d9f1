//! Every form that the attributes write, called through its proxy.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll};

use futures_core::Stream;
use rpc_proto::method::{Method, Repeat};
use rpc_proto::proxy::{Exclusive, ExclusiveAsync};
use rpc_proto::wire::Dialect::{Hadoop, Line, Native};
use rpc_proto::{Context, Error, ErrorKind, Exception, Outcome, RemoteError, Reply, message, service};

use crate::loopback::{CALL_ID, OneAtATime, asynchronous, block_on, blocking};

/// An error with no Java form.
#[message]
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The key is not there.
    Missing(String),
}

/// A generic message that borrows.
#[message]
#[derive(Debug, PartialEq)]
pub struct Entry<'a, T> {
    /// Its name.
    pub key: &'a str,
    /// Its content.
    pub value: T,
}

/// A public service with a method of each kind.
#[service(name = "Store", version = 3)]
pub trait Store {
    /// Borrowed arguments around the context.
    #[at_most_once]
    #[high_priority]
    fn put(&self, entry: Entry<'_, Vec<u8>>, context: &Context, raw: &[u8]) -> Result<(u32, u64), Fault>;
    /// Arguments with the names of the expansion's own variables.
    #[idempotent]
    fn r#type(&self, method: u8, exchange: Vec<&str>, result: Option<&str>) -> Result<String, Fault>;
    /// No answer.
    #[one_way]
    fn note(&self, text: &str, context: &Context<'_>);
    /// An answer from another thread.
    #[deferred]
    fn later(&self, reply: &str, context: &Context) -> Result<BTreeMap<String, u64>, Fault>;
    /// A stream that is opened with borrowed arguments.
    fn scan(&self, prefix: &str, context: &Context) -> impl Iterator<Item = Result<String, Fault>>;
    /// A stream that borrows its handler.
    fn count(&self, limit: u32) -> impl Iterator<Item = Result<u32, Fault>>;
}

#[derive(Clone, Default)]
struct Shelf {
    notes: Arc<Mutex<Vec<String>>>,
    first: u32,
}

impl Store for Shelf {
    fn put(&self, entry: Entry<'_, Vec<u8>>, context: &Context, raw: &[u8]) -> Result<(u32, u64), Fault> {
        match entry.key {
            "key" => Ok(((entry.value.len() + raw.len()) as u32, context.call_id())),
            other => Err(Fault::Missing(other.into())),
        }
    }

    fn r#type(&self, method: u8, exchange: Vec<&str>, result: Option<&str>) -> Result<String, Fault> {
        Ok(format!("{method} {exchange:?} {result:?}"))
    }

    fn note(&self, text: &str, context: &Context<'_>) {
        self.notes.lock().unwrap().push(format!("{text} {}", context.call_id()));
    }

    fn later(&self, key: &str, context: &Context, reply: Reply<BTreeMap<String, u64>, Fault>) {
        let map = [(key.into(), context.call_id())].into();
        std::thread::spawn(|| reply.send(Ok(map)));
    }

    fn scan(&self, prefix: &str, context: &Context) -> impl Iterator<Item = Result<String, Fault>> + use<'_> {
        [Ok(format!("{prefix}{}", context.call_id())), Err(Fault::Missing(prefix.into()))].into_iter()
    }

    fn count(&self, limit: u32) -> impl Iterator<Item = Result<u32, Fault>> {
        (0..limit).map(|n| Ok(self.first + n))
    }
}

/// An iterator's items, each after one `Pending`.
struct Slow<I>(I, bool);

impl<I: Iterator + Unpin> Stream for Slow<I> {
    type Item = I::Item;

    fn poll_next(mut self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<Option<I::Item>> {
        self.1 = !self.1;
        if self.1 { Poll::Pending } else { Poll::Ready(self.0.next()) }
    }
}

impl AsyncStore for Shelf {
    async fn put(
        &self,
        entry: Entry<'_, Vec<u8>>,
        context: &Context<'_>,
        raw: &[u8],
    ) -> Result<(u32, u64), Fault> {
        std::future::ready(()).await;
        Store::put(self, entry, context, raw)
    }

    async fn r#type(&self, method: u8, exchange: Vec<&str>, result: Option<&str>) -> Result<String, Fault> {
        Store::r#type(self, method, exchange, result)
    }

    async fn note(&self, text: &str, context: &Context<'_>) {
        Store::note(self, text, context);
    }

    async fn later(&self, key: &str, context: &Context<'_>) -> Result<BTreeMap<String, u64>, Fault> {
        Ok([(key.into(), context.call_id())].into())
    }

    fn scan(&self, prefix: &str, context: &Context) -> impl Stream<Item = Result<String, Fault>> + use<'_> {
        Slow(Store::scan(self, prefix, context).collect::<Vec<_>>().into_iter(), false)
    }

    fn count(&self, limit: u32) -> impl Stream<Item = Result<u32, Fault>> {
        Slow((0..limit).map(|n| Ok(self.first + n)), false)
    }
}

macro_rules! check_store {
    ($serve:ident, $service:ident) => {
        for wire in [Native, Line] {
            let shelf = Shelf { first: 10, ..Shelf::default() };
            let proxy = StoreProxy::new($serve($service(shelf.clone()), wire));
            let missing = |key: &str| Error::Application(Fault::Missing(key.into()));
            assert_eq!(proxy.put(Entry { key: "key", value: vec![1, 2] }, &[3]), Ok((3, CALL_ID)));
            assert_eq!(proxy.put(Entry { key: "other", value: vec![] }, &[]), Err(missing("other")));
            assert_eq!(proxy.r#type(1, vec!["a", "b"], Some("c")).unwrap(), r#"1 ["a", "b"] Some("c")"#);
            proxy.note("seen");
            assert_eq!(*shelf.notes.lock().unwrap(), ["seen 77"]);
            assert_eq!(proxy.later("k"), Ok([("k".into(), CALL_ID)].into()));
            assert_eq!(proxy.scan("p"), [Ok("p77".into()), Err(missing("p"))]);
            assert_eq!(proxy.count(3), [Ok(10), Ok(11), Ok(12)]);
        }
    };
}

#[test]
fn blocking_handlers_serve_every_kind_of_method() {
    check_store!(blocking, StoreService);
}

#[test]
fn async_handlers_serve_every_kind_of_method() {
    check_store!(asynchronous, AsyncStoreService);
}

#[test]
fn exclusive_clients_get_every_kind_of_method() {
    let server = || blocking(StoreService(Shelf::default()), Native);
    let mut proxy = StoreProxy::new(OneAtATime(server(), PhantomData::<Exclusive>));
    assert_eq!(proxy.r#type(1, vec![], None).unwrap(), "1 [] None");
    assert_eq!((proxy.note("a"), proxy.count(1)), (Ok(()), Ok(vec![Ok(0)])));

    let mut proxy = StoreProxy::new(OneAtATime(server(), PhantomData::<ExclusiveAsync>));
    assert_eq!(block_on(proxy.r#type(1, vec![], None)).unwrap(), "1 [] None");
    assert_eq!((block_on(proxy.note("a")), block_on(proxy.count(1))), (Ok(()), Ok(vec![Ok(0)])));
}

#[test]
fn markings_reach_the_method_info() {
    let (put, named) = (store_methods::Put::INFO, store_methods::Type::INFO);
    assert_eq!((put.repeat, put.high_priority, put.version), (Repeat::AtMostOnce, true, 3));
    assert_eq!((named.repeat, named.high_priority), (Repeat::Idempotent, false));
    assert_eq!(named.to_string(), "Store.type");
}

#[test]
fn bad_arguments_are_refused_by_every_kind_of_method() {
    use store_methods::{Later, Note, Put, Scan};
    let server = blocking(StoreService(Shelf::default()), Native);
    for info in [Put::INFO, Note::INFO, Later::INFO, Scan::INFO] {
        let [(Err(error), _)] = &server.answers(info.target(Native).unwrap(), vec![9])[..] else {
            panic!("{info} did not answer with one error")
        };
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::BadRequest, Outcome::NotRun));
    }
}

#[test]
fn a_wire_that_the_service_does_not_declare_is_refused() {
    let error = StoreProxy::new(blocking(StoreService(Shelf::default()), Hadoop)).later("k").unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unsupported, Outcome::NotRun));
}

#[message]
#[derive(Debug, PartialEq)]
enum Refusal {
    Quota,
    Passive,
    Odd,
}

impl Exception for Refusal {
    fn to_remote(&self) -> RemoteError {
        match self {
            Self::Quota => RemoteError::with_class("test.QuotaException", "full"),
            Self::Passive => RemoteError::standby("ask the other one"),
            Self::Odd => RemoteError::with_class("test.OddException", "odd"),
        }
    }

    fn from_remote(exception: &RemoteError) -> Option<Self> {
        (exception.class() == "test.QuotaException").then_some(Self::Quota)
    }
}

#[service(wires(native, writable))]
trait Private {
    fn refuse(&self, how: i32) -> Result<(), Refusal>;
    fn initial(&self, letter: char, count: i32) -> Result<(), Refusal>;
    #[java_name = "join"]
    fn join_number(&self, text: &str, raw: &[u8], number: i32) -> Result<String, RemoteError>;
    #[java_name = "join"]
    fn join_text(&self, text: &str, raw: &[u8], more: Option<&str>) -> Result<String, RemoteError>;
    #[java_name = "join"]
    #[deferred]
    fn join_nothing(&self) -> Result<String, RemoteError>;
}

impl Private for Shelf {
    fn refuse(&self, how: i32) -> Result<(), Refusal> {
        [Refusal::Quota, Refusal::Passive, Refusal::Odd].into_iter().nth(how as usize).map_or(Ok(()), Err)
    }

    fn initial(&self, _: char, _: i32) -> Result<(), Refusal> {
        Ok(())
    }

    fn join_number(&self, text: &str, raw: &[u8], number: i32) -> Result<String, RemoteError> {
        Ok(format!("{text} {raw:?} #{number}"))
    }

    fn join_text(&self, text: &str, raw: &[u8], more: Option<&str>) -> Result<String, RemoteError> {
        Ok(format!("{text} {raw:?} {more:?}"))
    }

    fn join_nothing(&self, reply: Reply<String, RemoteError>) {
        reply.send(Err(RemoteError::new("nothing to join")));
    }
}

#[test]
fn overloads_are_told_apart_with_their_arguments_unharmed() {
    for wire in [Native, Hadoop] {
        let proxy = PrivateProxy::new(blocking(PrivateService(Shelf::default()), wire));
        assert_eq!(proxy.join_number("😀", &[1], 5).unwrap(), "😀 [1] #5");
        assert_eq!(proxy.join_text("😀", &[1], Some("x")).unwrap(), "😀 [1] Some(\"x\")");
        assert_eq!(proxy.join_text("", &[], None).unwrap(), " [] None");
        assert_eq!(proxy.join_nothing(), Err(Error::Application(RemoteError::new("nothing to join"))));
    }
}

#[test]
fn a_bad_value_is_bad_arguments_and_a_wrong_class_an_unknown_method() {
    let server = blocking(PrivateService(Shelf::default()), Hadoop);
    let target = private_methods::Initial::INFO.target(Hadoop).unwrap();
    for (body, kind) in [
        (b"\0\0\0\x02\0\x04char\xd8\0\0\x03int\0\0\0\0", ErrorKind::BadRequest),
        (b"\0\0\0\x02\0\x04char\0A\0\x05short\0\0", ErrorKind::UnknownMethod),
    ] {
        assert_eq!(server.answers(target, body.into())[0].0.as_ref().unwrap_err().kind(), kind);
    }
}

#[test]
fn an_own_error_type_arrives_typed_and_can_mean_standby() {
    for wire in [Native, Hadoop] {
        let proxy = PrivateProxy::new(blocking(PrivateService(Shelf::default()), wire));
        assert_eq!(proxy.refuse(9), Ok(()));
        assert_eq!(proxy.refuse(0), Err(Error::Application(Refusal::Quota)));
        let standby = proxy.refuse(1).unwrap_err();
        assert_eq!((standby.kind(), standby.outcome()), (ErrorKind::Standby, Outcome::NotRun));
    }
}

#[test]
fn an_exception_that_the_error_type_lacks_keeps_its_class() {
    let result = PrivateProxy::new(blocking(PrivateService(Shelf::default()), Hadoop)).refuse(2);
    let Err(Error::Rpc(error)) = result else { panic!("got {result:?}") };
    assert_eq!((error.detail().class(), error.outcome()), ("test.OddException", Outcome::Failed));
}

mod outer {
    pub(crate) mod inner {
        use rpc_proto::service;

        #[service]
        pub(crate) trait InCrate {
            fn get(&self) -> Result<u8, ()>;
        }

        #[service]
        pub(super) trait InParent {
            fn get(&self) -> Result<u8, ()>;
        }

        #[service]
        pub(in crate::services) trait InPath {
            #[deprecated]
            fn get(&self) -> Result<u8, ()>;
        }

        #[service]
        trait Empty {}
    }

    #[test]
    fn a_service_is_seen_as_far_as_its_trait() {
        use rpc_proto::method::Method;
        assert_eq!(inner::in_crate_methods::Get::INFO.protocol, "InCrate");
        assert_eq!(inner::in_parent_methods::Get::INFO.protocol, "InParent");
        assert_eq!(inner::in_path_methods::Get::INFO.protocol, "InPath");
    }
}

#[test]
fn a_service_can_come_from_a_macro_inside_a_function() {
    macro_rules! define {
        ($visibility:vis $name:ident, $argument:ty, $context:ty, $result:ty, $stream:ty) => {
            #[service]
            $visibility trait $name {
                fn len(&self, text: $argument, context: $context) -> $result;
                fn none(&self) -> $stream;
            }
        };
    }
    define!(Local, &[u8], &Context<'_>, Result<u64, ()>, impl Iterator<Item = Result<u8, ()>>);
    struct Ruler;
    impl Local for Ruler {
        fn len(&self, text: &[u8], context: &Context<'_>) -> Result<u64, ()> {
            Ok(text.len() as u64 + context.call_id())
        }

        fn none(&self) -> impl Iterator<Item = Result<u8, ()>> {
            std::iter::empty()
        }
    }
    let proxy = LocalProxy::new(blocking(LocalService(Ruler), Native));
    assert_eq!((proxy.len(b"abc"), proxy.none()), (Ok(80), vec![]));
}

/// Names from the prelude, and the ones that the expansion could want, mean something else here.
#[allow(dead_code, non_snake_case)]
mod shadowed {
    use rpc_proto::{RemoteError, service};

    struct Send;
    struct Unpin;
    struct None;
    fn Ok() {}
    fn Err() {}
    type Client = i32;
    type Handler = i32;

    #[service(wires(native, writable))]
    trait Both {
        #[deferred]
        fn send(&self, client: Client) -> Result<Handler, RemoteError>;
    }

    #[service]
    trait Streams {
        #[one_way]
        fn tell(&self, client: Client);
        fn items(&self, client: Client) -> impl Iterator<Item = Result<Handler, ()>>;
    }
}
