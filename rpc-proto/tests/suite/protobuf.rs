//! The protobuf engine.

use rpc_proto::body::{CodecError, protobuf};
use rpc_proto::method::Method;
use rpc_proto::wire::{Buffer, Dialect};
use rpc_proto::writable::{Class, fingerprint};
use rpc_proto::{Context, RemoteError, Reply, message, service};

use crate::bytes;
use crate::captures::Capture;
use crate::loopback::{asynchronous, blocking, written};

#[message]
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Words {
    #[prost(string, required, tag = 1)]
    message: String,
}

#[message]
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Pair {
    #[prost(int32, required, tag = 1)]
    a: i32,
    #[prost(int32, required, tag = 2)]
    b: i32,
}

#[message]
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Number {
    #[prost(int32, required, tag = 1)]
    value: i32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Tree {
    #[prost(message, repeated, tag = 1)]
    children: Vec<Tree>,
    #[prost(bytes, optional, tag = 2)]
    blob: Option<Vec<u8>>,
}

#[service(name = "EchoProtocol", wires(native, protobuf), java_messages = "test.Protos")]
trait Echo {
    fn echo(&self, request: Words) -> Result<Words, RemoteError>;
    #[deferred]
    fn add(&self, request: Pair) -> Result<Number, RemoteError>;
    fn sleep(&self, request: Number) -> Result<(), RemoteError>;
    fn whoami(&self, context: &Context, request: ()) -> Result<Words, RemoteError>;
}

#[service(wires(protobuf))]
trait Forest {
    fn grow_tree(&self, request: Tree) -> Result<Tree, RemoteError>;
}

struct Handler;

impl Echo for Handler {
    fn echo(&self, request: Words) -> Result<Words, RemoteError> {
        Ok(request)
    }

    fn add(&self, request: Pair, reply: Reply<Number, RemoteError>) {
        reply.send(Ok(Number { value: request.a + request.b }));
    }

    fn sleep(&self, _: Number) -> Result<(), RemoteError> {
        Ok(())
    }

    fn whoami(&self, context: &Context, (): ()) -> Result<Words, RemoteError> {
        Ok(words(context.user().claimed_name().unwrap_or("nobody")))
    }
}

impl AsyncForest for Handler {
    async fn grow_tree(&self, request: Tree) -> Result<Tree, RemoteError> {
        Ok(Tree { children: vec![request], blob: None })
    }
}

fn words(message: &str) -> Words {
    Words { message: message.into() }
}

fn decode<T: prost::Message + Default + 'static>(message: &[u8]) -> Result<T, CodecError> {
    let mut body = Vec::new();
    body.writer().delimited(message);
    protobuf::decode(&body)
}

#[test]
fn whole_calls_match_java() {
    let happy = Capture::load("protobuf-happy");
    happy.check::<echo_methods::Echo>(0, (words("hello"),), words("hello"));
    happy.check::<echo_methods::Add>(1, (Pair { a: 2, b: 3 },), Number { value: 5 });
    let text = words("héllo 世界 😀");
    Capture::load("protobuf-unicode").check::<echo_methods::Echo>(0, (text.clone(),), text);
}

#[test]
fn a_required_zero_and_an_empty_message_are_written() {
    let capture = Capture::load("protobuf-empty-messages");
    capture.check::<echo_methods::Sleep>(0, (Number { value: 0 },), ());
    capture.check::<echo_methods::Whoami>(1, ((),), words("alice"));
    assert!(protobuf::decode::<()>(&[]).is_err());
}

#[test]
fn prost_messages_are_served_on_each_declared_wire() {
    for wire in [Dialect::Native, Dialect::Hadoop] {
        let proxy = EchoProxy::new(blocking(EchoService(Handler), wire));
        assert_eq!(proxy.echo(words("hi")), Ok(words("hi")));
        assert_eq!(proxy.add(Pair { a: 5, b: 6 }), Ok(Number { value: 11 }));
        assert_eq!(proxy.whoami(()), Ok(words("nobody")));
    }
    let proxy = ForestProxy::new(asynchronous(AsyncForestService(Handler), Dialect::Hadoop));
    assert_eq!(proxy.grow_tree(Tree::default()).unwrap().children, [Tree::default()]);
    assert_eq!(forest_methods::GrowTree::INFO.java.unwrap().name, "growTree");
}

#[test]
fn a_fingerprint_names_the_controller_and_the_outer_class() {
    let [controller, pair, number] =
        ["org.apache.hadoop.thirdparty.protobuf.RpcController", "test.Protos$Pair", "test.Protos$Number"]
            .map(Class::named);
    assert_eq!(
        echo_methods::Add::INFO.java.unwrap().fingerprint,
        fingerprint("add", number, &[controller, pair])
    );
}

#[test]
fn a_missing_required_field_is_refused_and_an_unknown_one_ignored() {
    // 4b and 4c open and close an unknown group, whose fields are not the message's.
    for hex in ["", "0802", "1003", "0802 4b 4c", "0802 4b 1003 4c"] {
        let error = decode::<Pair>(&bytes(hex)).unwrap_err();
        assert!(error.to_string().contains("required"), "{hex}: {error}");
    }
    for hex in ["1003 0802", "0802 4801 1003", "0802 4b 0809 4c 1003"] {
        assert_eq!(decode(&bytes(hex)), Ok(Pair { a: 2, b: 3 }), "{hex}");
    }
}

#[test]
fn millions_of_empty_messages_are_refused_before_they_are_built() {
    let flood = [0x0a, 0].repeat(4_200_000);
    // Neither a group before them nor a malformed field after them hides them.
    let error = decode::<Tree>(&[&[0x4b, 0x4c], &flood[..], &[0x07]].concat()).unwrap_err();
    assert!(error.to_string().contains("the decode limit"), "{error}");
}

#[test]
fn a_large_blob_is_not_taken_for_many_messages() {
    let tree = Tree { children: vec![], blob: Some(vec![0; 9 << 20]) };
    assert!(protobuf::decode(&written(|out| protobuf::encode(&tree, out)).unwrap()) == Ok(tree));
}

#[test]
fn deep_nesting_is_refused() {
    let nest = |inner: Vec<u8>, _| {
        let mut outer = Vec::new();
        outer.writer().bytes_field(1, inner);
        outer
    };
    assert!(decode::<Tree>(&(0..50).fold(Vec::new(), nest)).is_ok());
    assert!(decode::<Tree>(&(0..5000).fold(Vec::new(), nest)).is_err());
}

#[test]
fn a_fixed_buffer_takes_a_message_or_says_that_it_is_full() {
    let mut body = heapless::Vec::<u8, 5>::new();
    assert_eq!(protobuf::encode(&words("hi"), &mut body.writer()), Ok(()));
    assert_eq!(body, *b"\x04\x0a\x02hi");
    assert_eq!(protobuf::encode(&words("hi"), &mut body.writer()), Err(CodecError::Full));
}

#[derive(Clone, PartialEq, prost::Message)]
struct Create {
    #[prost(message, optional, tag = 1)]
    optional: Option<Pair>,
    #[prost(message, repeated, tag = 2)]
    repeated: Vec<Pair>,
    #[prost(message, optional, boxed, tag = 3)]
    deeper: Option<Box<Create>>,
    #[prost(oneof = "Choice", tags = "4")]
    choice: Option<Choice>,
    #[prost(btree_map = "int32, message", tag = 5)]
    map: std::collections::BTreeMap<i32, Pair>,
    #[prost(group, optional, tag = 6)]
    group: Option<Pair>,
    #[prost(message, optional, tag = 7)]
    wrapper: Option<Wrapper>,
    #[prost(bytes, optional, tag = 8)]
    blob: Option<Vec<u8>>,
    #[prost(bool, repeated, tag = 9)]
    flags: Vec<bool>,
    #[prost(string, optional, tag = 10)]
    text: Option<String>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum Choice {
    #[prost(message, tag = 4)]
    Pair(Pair),
}

#[derive(Clone, PartialEq, prost::Message)]
struct Wrapper {
    #[prost(message, required, tag = 1)]
    required: Pair,
}

/// `content` inside the fields with these numbers, outermost first.
fn nested(path: &[u8], content: &str) -> Vec<u8> {
    path.iter().rev().fold(bytes(content), |inner, &number| match number {
        6 => [&[6 << 3 | 3], &inner[..], &[6 << 3 | 4]].concat(),
        _ => [&[number << 3 | 2, inner.len() as u8], &inner[..]].concat(),
    })
}

#[test]
fn a_missing_required_field_is_refused_at_any_depth() {
    for path in [&[1][..], &[2], &[3, 3, 1], &[4], &[5, 2], &[6], &[3, 6], &[7, 1]] {
        let whole = nested(path, "0800 1000");
        assert!(decode::<Create>(&whole).is_ok(), "{path:?}");
        for body in [nested(path, "0801"), [whole, nested(path, "1001")].concat()] {
            let error = decode::<Create>(&body).expect_err("a field reads as zero");
            assert!(error.to_string().contains("required"), "{path:?}: {error}");
        }
    }
    assert!(decode::<Create>(&nested(&[1], "")).is_err());
    assert!(decode::<Create>(&nested(&[7], "")).is_err());
}

#[test]
fn strings_numbers_and_unknown_fields_that_look_like_messages_are_not_checked() {
    for number in [8, 9, 10, 15] {
        for content in ["", "0801", "0a00"] {
            assert!(decode::<Create>(&nested(&[3, number], content)).is_ok(), "{number}: {content}");
        }
    }
}

#[test]
fn a_reply_of_millions_of_small_strings_is_within_the_default_limit() {
    #[derive(Clone, PartialEq, prost::Message)]
    struct Report {
        #[prost(string, optional, tag = 1)]
        name: Option<String>,
    }
    let body = b"\x0a\x06worker".repeat(4_300_000);
    assert_eq!(decode::<Report>(&body).unwrap().name.as_deref(), Some("worker"));
}
