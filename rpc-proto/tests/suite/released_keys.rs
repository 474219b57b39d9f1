//! The keys that release 0.1.0 gave these methods, which deployed peers have.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::num::{NonZeroI16, Wrapping};
use std::ops::{Range, RangeFrom, RangeInclusive, RangeTo};
use std::path::PathBuf;
use std::time::Duration;

use rpc_proto::method::Method;
use rpc_proto::writable::{BytesWritable, Text};
use rpc_proto::{RemoteError, message, service};

#[message]
#[serde(rename_all = "camelCase")]
struct Names {
    r#type: u8,
    snake_case: u8,
    #[serde(rename = "other")]
    renamed: u8,
    #[serde(default, rename = "after_a_flag")]
    first: u8,
    #[serde(alias = "old", rename = "after_a_value")]
    second: u8,
    #[cfg_attr(test, serde(rename = "on_a_condition"))]
    third: u8,
}

#[message]
enum Forms<T> {
    Unit,
    EmptyTuple(),
    EmptyStruct {},
    #[serde(rename = "One")]
    Single(T),
    Pair(T, Marker),
    Fields {
        empty: [T; 0],
        marker: PhantomData<T>,
    },
}

#[message]
struct Marker;

#[service]
trait Deployed {
    fn own(&self, names: Names, forms: Forms<(u8,)>) -> Result<Option<Result<u8, RemoteError>>, Marker>;
    fn net(&self, ip: IpAddr, socket: SocketAddr) -> Result<Duration, PathBuf>;
    fn ranges(&self, a: Range<u8>, b: RangeInclusive<i64>, c: RangeFrom<char>) -> Result<RangeTo<f32>, ()>;
    fn maps(&self, a: HashMap<String, HashSet<u128>>) -> Result<BTreeMap<i8, BTreeSet<bool>>, ()>;
    fn wrapped(&self, a: Wrapping<u32>, b: NonZeroI16, c: Cow<'_, str>) -> Result<Box<[[f64; 3]; 32]>, ()>;
    fn writables(&self, text: Text) -> Result<BytesWritable, ()>;
}

#[test]
fn the_methods_of_release_0_1_0_keep_their_keys() {
    use deployed_methods::{Maps, Net, Own, Ranges, Wrapped, Writables};
    let methods = [Own::INFO, Net::INFO, Ranges::INFO, Maps::INFO, Wrapped::INFO, Writables::INFO];
    assert_eq!(
        methods.map(|info| info.key.unwrap().shape),
        [3143285058, 4229023026, 3861954888, 329215004, 2505645625, 732294680]
    );
}
