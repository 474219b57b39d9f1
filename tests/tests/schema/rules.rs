//! The rules, on the types and markings that users write.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rpc_sans_io::method::Method;
use rpc_sans_io::schema::{Direction, Schema};
use rpc_sans_io::wire::{Buffer, Native};
use rpc_sans_io::{RpcError, message, service};

use crate::plan;

/// Declares the method `$module::Call` with these types and this signature.
macro_rules! version {
    ($module:ident [$($item:item)*] ($($params:tt)*) -> $ok:ty) => {
        #[allow(unreachable_pub, unused_imports)]
        mod $module {
            use super::*;
            $(#[message] #[derive(Clone, Debug, PartialEq)] $item)*

            #[service(name = "Shop")]
            pub trait Shop {
                fn call(&self, $($params)*) -> Result<$ok, ()>;
            }
            pub use shop_methods::Call;
        }
    };
}

fn schema<M: Method>() -> Schema {
    Schema::of([(M::INFO, M::SIGNATURE.unwrap())])
}

/// Checks that a client of `C` with `args` gives a server of `S` the arguments `wanted`.
#[track_caller]
fn sends<C: Method, S: Method>(args: C::Args<'_>, wanted: S::Args<'_>) {
    let mut body = Vec::new();
    S::encode_args(Native, &wanted, &mut body.writer()).unwrap();
    assert_eq!(request::<C, S>(args), Ok(body));
}

fn request<C: Method, S: Method>(args: C::Args<'_>) -> Result<Vec<u8>, RpcError> {
    let mut body = Vec::new();
    C::encode_args(Native, &args, &mut body.writer()).unwrap();
    plan(&schema::<C>(), &schema::<S>())?.request(&body)
}

/// What a client of `C` gets when a server of `S` returns `value`.
fn reply<C: Method, S: Method>(value: S::Ok) -> Result<C::Ok, RpcError> {
    let (mut body, mut translated) = (Vec::new(), Vec::new());
    S::encode_ok(Native, &value, &mut body.writer()).unwrap();
    plan(&schema::<C>(), &schema::<S>())?.result(&body, &mut translated)?;
    Ok(C::decode_ok(Native, &mut translated).unwrap())
}

#[track_caller]
fn cause<T: std::fmt::Debug>(result: Result<T, RpcError>) -> String {
    result.unwrap_err().detail().message().into()
}

#[test]
fn an_alias_covers_a_rename_in_both_directions() {
    version!(old [pub enum Size { Small, Big }] (count: u8, size: Size) -> ());
    version!(new [#[serde(rename_all = "lowercase")] pub enum Size { #[serde(alias = "big")] Large, Small }]
        (size: Size, #[serde(alias = "count")] amount: u8) -> ());
    sends::<old::Call, new::Call>((7, old::Size::Big), (new::Size::Large, 7));
    sends::<new::Call, old::Call>((new::Size::Large, 7), (7, old::Size::Big));
}

#[test]
fn aliases_that_could_mean_two_fields_are_refused() {
    version!(old [] (to: u8) -> ());
    version!(new [] (#[serde(alias = "to")] target: u8, #[serde(default)] to: u8) -> ());
    assert_eq!(cause(request::<old::Call, new::Call>((1,))), "`to` could be either of two, by their aliases");
    assert!(cause(request::<new::Call, old::Call>((1, 0))).contains("either of two"));
}

fn three() -> u16 {
    3
}

#[test]
fn a_field_that_only_the_reader_has_gets_its_default() {
    version!(old [pub struct Order { pub id: u8 }] (order: Order) -> Order);
    version!(new [
        pub struct Order { #[serde(default = "three")] pub tries: u16, pub id: u8, pub note: Option<String> }
    ] (order: &Order, #[serde(default)] label: &str) -> Order);
    let order = new::Order { tries: 3, id: 1, note: None };
    sends::<old::Call, new::Call>((old::Order { id: 1 },), (rpc_sans_io::body::Lent::Borrowed(&order), ""));
    assert_eq!(reply::<new::Call, old::Call>(old::Order { id: 1 }), Ok(order));
}

#[test]
fn a_default_of_the_whole_type_covers_each_field() {
    version!(old [pub struct Limits<T> { pub low: T }] () -> Limits<u8>);
    version!(new [#[serde(default)] pub struct Limits<T> { pub low: T, pub high: T }] () -> Limits<u8>);
    impl Default for new::Limits<u8> {
        fn default() -> Self {
            Self { low: 0, high: 99 }
        }
    }
    assert_eq!(reply::<new::Call, old::Call>(old::Limits { low: 5 }), Ok(new::Limits { low: 5, high: 99 }));
}

#[test]
fn a_default_of_the_whole_type_covers_an_option_that_has_an_adapter() {
    version!(old [pub struct Keys {}] (keys: Keys) -> Keys);
    version!(new [#[serde(default)] pub struct Keys { pub salt: Option<[u8; 33]> }] (keys: Keys) -> Keys);
    impl Default for new::Keys {
        fn default() -> Self {
            Self { salt: Some([7; 33]) }
        }
    }
    assert_eq!(reply::<new::Call, old::Call>(old::Keys {}), Ok(new::Keys::default()));
    assert_eq!(serde_json::from_str::<new::Keys>("{}").unwrap(), new::Keys::default());
    assert!(cause(request::<new::Call, old::Call>((new::Keys { salt: None },))).contains("`keys.salt`"));
}

fn fresh_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Relaxed)
}

#[test]
fn a_field_with_no_constant_default_is_refused_before_the_call() {
    version!(old [pub struct Receipt {}] () -> Vec<Receipt>);
    version!(required [pub struct Receipt { pub id: u32 }] () -> Vec<Receipt>);
    version!(fresh [pub struct Receipt { #[serde(default = "fresh_id")] pub id: u32 }] () -> Vec<Receipt>);
    for refused in [request::<required::Call, old::Call>(()), request::<fresh::Call, old::Call>(())] {
        assert_eq!(cause(refused), "`result.id` is only in the client, and has no `#[serde(default)]`");
    }
}

#[test]
fn an_argument_that_the_server_lacks_never_vanishes_unless_it_is_a_hint() {
    version!(old [] (id: u8) -> ());
    version!(new [] (id: u8, #[serde(default)] dry_run: bool, #[message(hint)] trace: u64) -> ());
    version!(strict [] (id: u8, force: bool) -> ());
    sends::<new::Call, old::Call>((1, false, 12345), (1,));
    assert_eq!(
        cause(request::<new::Call, old::Call>((1, true, 0))),
        "`dry_run` is unknown to the server, and does not hold its default"
    );
    assert!(
        cause(request::<strict::Call, old::Call>((1, false))).contains("`force` is unknown to the server")
    );
}

#[test]
fn only_a_value_that_carries_a_new_variant_fails_unless_the_reader_has_other() {
    version!(old [pub enum State { Idle }] () -> Vec<State>);
    version!(open [pub enum State { Idle, #[serde(other)] Unknown }] () -> Vec<State>);
    version!(new [pub enum State { Paused { by: String }, Idle }] () -> Vec<State>);
    let states = vec![new::State::Paused { by: "al".into() }, new::State::Idle];
    assert_eq!(reply::<old::Call, new::Call>(vec![new::State::Idle]), Ok(vec![old::State::Idle]));
    assert_eq!(
        cause(reply::<old::Call, new::Call>(states.clone())),
        "`result.Paused` is a variant that the client does not have"
    );
    assert_eq!(reply::<open::Call, new::Call>(states), Ok(vec![open::State::Unknown, open::State::Idle]));
}

#[test]
fn an_integer_or_an_option_converts_if_the_value_fits() {
    version!(old [pub struct Box { pub size: u8, pub owner: String }] (parcel: Box) -> ());
    version!(new [pub struct Box { pub size: i128, pub owner: Option<String> }] (parcel: Box) -> ());
    let new = |size, owner: Option<&str>| (new::Box { size, owner: owner.map(Into::into) },);
    sends::<new::Call, old::Call>(new(255, Some("al")), (old::Box { size: 255, owner: "al".into() },));
    assert_eq!(
        cause(request::<new::Call, old::Call>(new(-1, Some("al")))),
        "`parcel.size` does not fit the server's u8"
    );
    assert_eq!(
        cause(request::<new::Call, old::Call>(new(1, None))),
        "`parcel.owner` is `None`, and the server needs a value"
    );

    version!(unsigned [] () -> u128);
    version!(signed [] () -> i128);
    assert!(reply::<signed::Call, unsigned::Call>(u128::MAX).is_err());
    assert_eq!(reply::<unsigned::Call, signed::Call>(i128::MAX), Ok(i128::MAX as u128));
}

#[test]
fn any_other_change_names_the_path_and_both_types() {
    version!(old [pub struct Line { pub price: f32 }] (lines: Vec<Line>) -> ());
    version!(new [pub struct Line { pub price: Vec<u8> }] (lines: Vec<Line>) -> ());
    assert_eq!(
        cause(request::<old::Call, new::Call>((Vec::new(),))),
        "`lines.price` is `f32` in the client, and `Vec<u8>` in the server"
    );
    version!(once [] (value: Option<u8>) -> ());
    version!(twice [] (value: Option<Option<u8>>) -> ());
    assert!(
        cause(request::<once::Call, twice::Call>((None,))).contains("`Option<Option<u8>>` in the server")
    );
}

#[test]
fn two_keys_of_a_map_never_become_one() {
    version!(old [#[derive(Eq, PartialOrd, Ord)] pub struct Id { pub n: u8 }] () -> BTreeMap<Id, u8>);
    version!(new [#[derive(Eq, PartialOrd, Ord)] pub struct Id { pub n: u8, pub zone: Option<u8> }] () -> BTreeMap<Id, u8>);
    let map = |zone| BTreeMap::from([(new::Id { n: 1, zone: None }, 1), (new::Id { n: 1, zone }, 2)]);
    assert_eq!(reply::<old::Call, new::Call>(map(None)), Ok([(old::Id { n: 1 }, 2)].into()));
    assert!(
        cause(reply::<old::Call, new::Call>(map(Some(9)))).contains("`result.zone` is unknown to the client")
    );
}

#[test]
fn forms_with_one_key_and_one_layout_stand_for_each_other() {
    version!(old [pub struct At { pub x: u8 } pub enum Move { To(At), Stop }] (step: Move, pair: [u8; 2]) -> ());
    version!(new [pub enum Move { To { x: u8 }, Stop { fast: Option<u8> } }] (pair: (u8, u16), step: Move) -> ());
    sends::<old::Call, new::Call>(
        (old::Move::To(old::At { x: 4 }), [1, 200]),
        ((1, 200), new::Move::To { x: 4 }),
    );
    sends::<old::Call, new::Call>((old::Move::Stop, [0; 2]), ((0, 0), new::Move::Stop { fast: None }));
}

#[test]
fn recursive_types_change_at_every_level() {
    version!(old [pub struct Tree<T> { pub value: T, pub children: Vec<Tree<T>> }] () -> Tree<Tree<u8>>);
    version!(new [pub struct Tree<T> { pub children: Vec<Self>, pub value: T, pub mark: bool }] () -> Tree<Tree<u16>>);
    fn old<T>(value: T, children: Vec<old::Tree<T>>) -> old::Tree<T> {
        old::Tree { value, children }
    }
    fn new<T>(value: T, children: Vec<new::Tree<T>>) -> new::Tree<T> {
        new::Tree { value, children, mark: true }
    }
    let sent = new(new(1, vec![new(200, vec![])]), vec![new(new(3, vec![]), vec![])]);
    let wanted = old(old(1, vec![old(200, vec![])]), vec![old(old(3, vec![]), vec![])]);
    assert_eq!(reply::<old::Call, new::Call>(sent), Ok(wanted));
}

#[test]
fn bytes_that_are_unchecked_are_never_translated() {
    version!(old [pub struct Raw(#[message(unchecked)] pub u32);] (raw: Raw) -> ());
    version!(new [pub struct Raw(pub u32);] (raw: Raw, extra: Option<u8>) -> ());
    assert!(
        cause(request::<old::Call, new::Call>((old::Raw(1),))).contains("`raw` is `#[message(unchecked)]`")
    );
}

#[test]
fn a_change_is_breaking_if_it_fails_a_call_that_the_old_release_could_make() {
    version!(old [pub enum Kind { A, B }] (kind: Kind, size: u32) -> u16);
    version!(new [pub enum Kind { A, C }] (kind: Kind, size: u32, note: Option<u8>) -> u32);
    let changes = schema::<old::Call>().changes_to(&schema::<new::Call>());
    let found: Vec<_> = changes
        .iter()
        .map(|it| (it.direction, it.is_breaking, it.cause.split('`').nth(1).unwrap()))
        .collect();
    assert_eq!(
        found,
        [
            (Direction::OldClient, true, "kind.B"),
            (Direction::OldClient, false, "result"),
            (Direction::NewClient, false, "note"),
            (Direction::NewClient, false, "kind.C"),
        ]
    );
}
