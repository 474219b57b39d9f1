//! The types that travel: each arrives as it was sent, and its shape describes its bytes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, SocketAddr};
use std::ops::{Bound, Range, RangeFrom, RangeInclusive, RangeTo};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rpc_proto::body::Decoder;
use rpc_proto::method::Method;
use rpc_proto::shape::{Definition, Scalar, Type};
use rpc_proto::wire::Native;
use rpc_proto::{message, service};
use serde::{Deserialize, Serialize};

use crate::loopback::written;

/// Sends a value as an argument, as a result and in a field, and checks its bytes against its shape.
macro_rules! travels {
    ($($ty:ty = $value:expr;)*) => {$({
        #[message]
        struct Holder {
            held: $ty,
        }

        #[service]
        trait Echo {
            fn echo(&self, value: $ty) -> Result<$ty, Holder>;
        }

        type Call = echo_methods::Echo;
        let value = || -> $ty { $value };
        let mut body = written(|out| Call::encode_args(Native, &(value(),), out)).unwrap();
        assert_eq!(Call::decode_args(Native, &mut body).unwrap().0, value());
        assert_eq!(written(|out| Call::encode_ok(Native, &value(), out)).unwrap(), body);
        assert_eq!(Call::decode_ok(Native, &mut body).unwrap(), value());
        assert_eq!(written(|out| Call::encode_err(&Holder { held: value() }, out)).unwrap(), body);
        assert_eq!(Call::decode_err(Native, &mut body).unwrap().held, value());
        let mut input = Decoder::new(&body);
        skip(Call::SIGNATURE.unwrap().err, &mut input, &mut Vec::new());
        assert_eq!(input.end(), Ok(()), "{}", stringify!($ty));
    })*};
}

/// Reads one value by its shape alone.
fn skip(ty: &'static Type, input: &mut Decoder<'_>, path: &mut Vec<&'static Definition>) {
    match ty {
        Type::Scalar(Scalar::Bool | Scalar::U8 | Scalar::I8) => drop(input.read::<u8>().unwrap()),
        Type::Scalar(Scalar::F32) => drop(input.read::<f32>().unwrap()),
        Type::Scalar(Scalar::F64) => drop(input.read::<f64>().unwrap()),
        Type::Scalar(Scalar::Char | Scalar::String) => drop(input.read::<String>().unwrap()),
        Type::Scalar(_) => drop(input.read::<u128>().unwrap()),
        Type::Cbor => drop(input.read::<Vec<u8>>().unwrap()),
        Type::Option(inner) | Type::Seq(inner) => {
            (0..input.read::<u64>().unwrap()).for_each(|_| skip(inner, input, path))
        }
        Type::Array(len, element) => (0..*len).for_each(|_| skip(element, input, path)),
        Type::Map(key, value) => {
            (0..input.read::<u64>().unwrap()).flat_map(|_| [key, value]).for_each(|ty| skip(ty, input, path))
        }
        Type::Tuple(elements) => elements.iter().for_each(|ty| skip(ty, input, path)),
        Type::Struct(fields) => fields.iter().for_each(|field| skip(field.ty, input, path)),
        Type::Enum(variants) => skip(variants[input.read::<usize>().unwrap()].ty, input, path),
        Type::Single(inner) => skip(inner, input, path),
        Type::Named(link) => {
            path.push(link.get());
            skip(link.get().content, input, path);
            path.pop();
        }
        Type::Enclosing(id) => skip(path.iter().rfind(|it| it.id == *id).unwrap().content, input, path),
        Type::KeyedAs { actual, .. } => skip(actual.unwrap(), input, path),
    }
}

type Hasher = BuildHasherDefault<DefaultHasher>;

#[test]
fn the_standard_librarys_types_travel() {
    travels! {
        (Box<str>, Box<[u16]>) = ("a".into(), [300].into());
        (Arc<str>, Arc<[u8]>) = ("b".into(), [1, 2].into());
        (Arc<u32>, Cow<'static, str>) = (Arc::new(70_000), "c".into());
        (VecDeque<i8>, LinkedList<char>, BTreeSet<u8>) = ([-1].into(), ['é'].into(), [1, 2].into());
        HashMap<String, f32, Hasher> = [("a".into(), 0.5)].into_iter().collect();
        HashSet<u64, Hasher> = [u64::MAX].into_iter().collect();
        (usize, isize, PathBuf) = (usize::MAX, isize::MIN, "/a/b".into());
        (SystemTime, Duration) = (SystemTime::UNIX_EPOCH + Duration::new(1 << 31, 5), Duration::new(3, 4));
        (Range<u8>, RangeInclusive<u16>, RangeFrom<i64>, RangeTo<u8>) = (1..2, 3..=400, -5.., ..6);
        (Bound<u32>, Bound<u32>, Result<u8, String>) = (Bound::Unbounded, Bound::Excluded(9), Err("no".into()));
        (IpAddr, IpAddr) = ("10.0.0.1".parse().unwrap(), "::1".parse().unwrap());
        heapless::LinearMap<u8, heapless::String<4>, 2> = [(1, "a".try_into().unwrap())].into_iter().collect();
    }
}

#[test]
fn types_that_cannot_be_compared_or_sent_between_threads_travel_in_fields() {
    type Sixteen = (u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8);
    #[message]
    struct Local(Rc<str>, BinaryHeap<u8>, Sixteen);
    let body = [&b"\x01a\x01\x07"[..], &[9; 16]].concat();
    let local = Decoder::only::<Local>(&body).unwrap();
    assert_eq!((&*local.0, local.1.peek(), local.2.15), ("a", Some(&7), 9));
    let mut input = Decoder::new(&body);
    skip(<Local as rpc_proto::shape::Message>::TYPE, &mut input, &mut Vec::new());
    assert_eq!(input.end(), Ok(()));
}

#[test]
fn a_socket_address_is_described_as_it_is_written_and_keeps_its_deployed_key() {
    travels! {
        [SocketAddr; 2] = ["[::1]:80", "10.0.0.1:443"].map(|text| text.parse().unwrap());
    }
    #[message]
    struct Keyed {
        ip: std::net::Ipv6Addr,
        port: u16,
        flowinfo: u32,
        scope_id: u32,
    }
    #[service(name = "Net")]
    trait Real {
        fn dial(&self, to: std::net::SocketAddrV6) -> Result<(), ()>;
    }
    #[service(name = "Net")]
    trait Deployed {
        fn dial(&self, to: Keyed) -> Result<(), ()>;
    }
    assert_eq!(real_methods::Dial::INFO.key, deployed_methods::Dial::INFO.key);
}

#[test]
fn arrays_of_any_length_travel_at_any_depth() {
    const SHORT: usize = 4;
    #[message]
    #[derive(Debug, PartialEq)]
    struct Block<T, const N: usize>([T; N]);

    travels! {
        [u8; 64] = [200; 64];
        [[u16; 33]; 2] = [[300; 33]; 2];
        Option<Vec<(u8, [i32; 100])>> = Some(vec![(1, [-70; 100])]);
        BTreeMap<[u8; 40], Box<[f32; 50]>> = [([1; 40], Box::new([0.5; 50]))].into();
        heapless::Vec<[u8; 48], 2> = [[7; 48]].into();
        VecDeque<[u8; SHORT]> = [[1, 2, 3, 4]].into();
        Block<u16, 4096> = Block([500; 4096]);
    }
}

#[test]
fn other_crates_types_travel() {
    travels! {
        (bytes::Bytes, Option<bytes::BytesMut>) = (vec![200; 3].into(), Some(b"ab"[..].into()));
        uuid::Uuid = uuid::Uuid::from_u128(u128::MAX - 1);
        chrono::DateTime<chrono::Utc> = "2024-02-29T12:00:00.5Z".parse().unwrap();
        chrono::DateTime<chrono::FixedOffset> = "1960-01-01T00:00:00+05:30".parse().unwrap();
        (chrono::NaiveDate, chrono::NaiveTime, chrono::NaiveDateTime) = Default::default();
        chrono::TimeDelta = chrono::TimeDelta::milliseconds(-1500);
        (time::Date, time::Time, time::PrimitiveDateTime) = (time::Date::MIN, time::Time::MAX, time::PrimitiveDateTime::MAX);
        time::OffsetDateTime = time::OffsetDateTime::UNIX_EPOCH.to_offset(time::UtcOffset::from_hms(-3, -30, 0).unwrap());
        (time::UtcDateTime, time::UtcOffset, time::Duration) = (time::UtcDateTime::MAX, time::UtcOffset::UTC, time::Duration::MIN);
        (jiff::Timestamp, jiff::SignedDuration) = (jiff::Timestamp::MAX, jiff::SignedDuration::from_millis(-1500));
        jiff::ZonedDateTime = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::fixed(jiff::tz::offset(2)));
        (jiff::civil::Date, jiff::civil::Time, jiff::civil::DateTime) = Default::default();
    }
}

#[message]
#[derive(Debug, PartialEq)]
enum Expression {
    Number(i64),
    Sum(Vec<Self>),
    Block(Box<Statement>, Box<Expression>),
}

#[message]
#[derive(Debug, PartialEq)]
struct Statement {
    value: Expression,
    next: Option<Arc<Statement>>,
}

#[message]
#[derive(Debug, PartialEq)]
struct Tree<T> {
    value: T,
    children: Vec<Tree<T>>,
}

#[test]
fn recursive_and_mutually_recursive_types_travel() {
    fn statement(number: i64, next: Option<Statement>) -> Statement {
        Statement { value: Expression::Sum(vec![Expression::Number(number)]), next: next.map(Arc::new) }
    }
    fn leaf<T>(value: T) -> Tree<T> {
        Tree { value, children: Vec::new() }
    }
    travels! {
        Expression = Expression::Block(statement(1, Some(statement(2, None))).into(), Expression::Number(3).into());
        Tree<Tree<u8>> = Tree { value: Tree { value: 1, children: vec![leaf(2)] }, children: vec![leaf(leaf(3))] };
    }
}

#[test]
fn a_change_anywhere_in_a_cycle_of_types_changes_the_key() {
    macro_rules! key {
        ($leaf:ty, $back:ident) => {{
            #[message]
            struct Outer(Vec<Inner>, u8);
            #[message]
            struct Inner(Vec<$back>, $leaf);
            #[service]
            trait Forest {
                fn plant(&self, tree: Outer) -> Result<(), ()>;
            }
            forest_methods::Plant::INFO.key
        }};
    }
    assert_eq!(key!(u8, Outer), key!(u8, Outer));
    assert_ne!(key!(u8, Outer), key!(i8, Outer));
    assert_ne!(key!(u8, Outer), key!(u8, Inner));
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Foreign {
    #[default]
    Nothing,
    Tagged {
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    },
}

#[message]
#[derive(Debug, PartialEq)]
struct Job<T> {
    #[message(serde)]
    settings: serde_json::Value,
    #[message(serde)]
    extra: Option<T>,
}

fn job() -> Job<Foreign> {
    let settings =
        serde_json::json!({"retries": 3, "ratio": 0.5, "tags": ["a", null], "long": "x".repeat(5000)});
    Job { settings, extra: Some(Foreign::Tagged { rest: [("n".into(), 1)].into() }) }
}

#[test]
fn any_serde_type_travels_in_a_marked_field() {
    travels! { Job<Foreign> = job(); }
}

#[test]
fn a_marked_field_is_plain_in_json() {
    assert_eq!(serde_json::to_value(job()).unwrap()["extra"], serde_json::json!({"kind": "Tagged", "n": 1}));
    let bare: Job<Foreign> = serde_json::from_str(r#"{"settings": true}"#).unwrap();
    assert_eq!(bare, Job { settings: true.into(), extra: None });
}

#[test]
fn an_unchecked_field_keeps_the_key_and_the_bytes_of_deployed_peers() {
    #[message]
    struct Fixed {
        #[message(unchecked)]
        #[serde(with = "postcard::fixint::le")]
        rpm: u32,
        #[serde(with = "serde_bytes")]
        blob: Vec<u8>,
    }
    #[message]
    struct Plain {
        rpm: u32,
        blob: Vec<u8>,
    }
    #[service(name = "Motor")]
    trait Deployed {
        fn spin(&self, speed: Fixed) -> Result<(), ()>;
    }
    #[service(name = "Motor")]
    trait Ordinary {
        fn spin(&self, speed: Plain) -> Result<(), ()>;
    }
    let args = (Fixed { rpm: 3000, blob: vec![9] },);
    let body = written(|out| deployed_methods::Spin::encode_args(Native, &args, out));
    assert_eq!(body.unwrap(), [0xb8, 0x0b, 0, 0, 1, 9]);
    assert_eq!(deployed_methods::Spin::INFO.key, ordinary_methods::Spin::INFO.key);
    assert!(!deployed_methods::Spin::SIGNATURE.unwrap().is_plain, "reflection would misdescribe it");
}

#[test]
fn a_field_under_a_false_cfg_is_no_part_of_the_shape() {
    #[message]
    #[derive(Debug, PartialEq)]
    struct Sparse {
        #[cfg(not(test))]
        absent: u64,
        present: u8,
    }
    travels! { Sparse = Sparse { present: 1 }; }
}
