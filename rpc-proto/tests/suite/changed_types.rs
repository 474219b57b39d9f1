//! A change that could give a wrong value changes the method's shape, and nothing else in its key.

use rpc_proto::method::{Key, Method};
use rpc_proto::{Context, message, service};

/// The key of `Shop.buy`, with the given types and signature.
macro_rules! key {
    ([$($item:item)*] $(#[$marking:ident])* ($($params:tt)*) $(-> $result:ty)?) => {{
        $(#[message] $item)*

        #[service]
        trait Shop {
            $(#[$marking])*
            fn buy(&self, $($params)*) $(-> $result)?;
        }
        shop_methods::Buy::INFO.key.unwrap()
    }};
}

macro_rules! order {
    ($($item:item)*) => { key!([$($item)*] (order: Order) -> Result<(), ()>) };
}

fn all_differ(keys: &[Key]) {
    for (at, key) in keys.iter().enumerate() {
        assert_eq!(Key { shape: keys[0].shape, ..*key }, keys[0]);
        assert_eq!(keys.iter().position(|other| other.shape == key.shape), Some(at));
    }
}

#[test]
fn changed_fields_change_the_shape() {
    all_differ(&[
        order!(
            struct Order {
                from: u32,
                to: u32,
            }
        ),
        order!(
            struct Order {
                from: u32,
                to: u32,
                note: Option<u8>,
            }
        ),
        order!(
            struct Order {
                to: u32,
                from: u32,
            }
        ),
        order!(
            struct Order {
                from: u32,
                until: u32,
            }
        ),
        order!(
            struct Order {
                from: u32,
                to: i32,
            }
        ),
        order!(
            struct Order {
                from: u32,
                to: u64,
            }
        ),
        order!(
            struct Order {
                from: u32,
            }
        ),
        order!(
            struct Order(u32, u32);
        ),
    ]);
}

#[test]
fn changed_variants_change_the_shape() {
    all_differ(&[
        order!(
            enum Order {
                Buy,
                Sell,
            }
        ),
        order!(
            enum Order {
                Sell,
                Buy,
            }
        ),
        order!(
            enum Order {
                Buy,
                Sell,
                Hold,
            }
        ),
        order!(
            enum Order {
                Buy,
                Sell(u8),
            }
        ),
        order!(
            enum Order {
                Buy(u8),
                Sell,
            }
        ),
    ]);
}

#[test]
fn a_field_that_moves_into_its_neighbour_changes_the_shape() {
    all_differ(&[
        order!(
            struct Order {
                lines: Vec<Line>,
                b: u8,
            }
            struct Line {
                a: u8,
            }
        ),
        order!(
            struct Order {
                lines: Vec<Line>,
            }
            struct Line {
                a: u8,
                b: u8,
            }
        ),
    ]);
}

#[test]
fn a_changed_signature_changes_the_shape() {
    all_differ(&[
        key!([] (a: u8, b: u8) -> Result<u8, ()>),
        key!([] (a: u8, c: u8) -> Result<u8, ()>),
        key!([] (b: u8, a: u8) -> Result<u8, ()>),
        key!([] (a: u8, b: [u8; 2]) -> Result<u8, ()>),
        key!([] (a: u8, b: [u8; 3]) -> Result<u8, ()>),
        key!([] (a: u8, b: &[u8]) -> Result<u8, ()>),
        key!([] (a: u8, b: &str) -> Result<u8, ()>),
        key!([] (a: u8, b: u8) -> Result<(), u8>),
        key!([] (a: u8, b: u8) -> Result<(), ()>),
        key!([] (a: u8, b: u8) -> impl Iterator<Item = Result<(), ()>>),
        key!([] #[one_way] (a: u8, b: u8)),
    ]);
}

#[test]
fn what_does_not_change_the_bytes_or_their_meaning_keeps_the_key() {
    let keys = [
        key!([] (name: &str, data: &[u8]) -> Result<u32, ()>),
        key!([] (name: String, data: Vec<u8>) -> Result<Box<u32>, ()>),
        key!([] (name: heapless::String<4>, data: heapless::Vec<u8, 4>) -> Result<u32, ()>),
        key!([struct Id(u32); struct Never;] (name: &str, data: &[u8]) -> Result<Id, Never>),
        key!([] #[idempotent] #[deferred] (name: &str, context: &Context, data: &[u8]) -> Result<u32, ()>),
    ];
    assert_eq!(keys, [keys[0]; 5]);
}

#[test]
fn a_method_keeps_its_key_when_its_neighbours_change() {
    #[service(name = "Shop")]
    trait Larger {
        fn browse(&self) -> Result<u8, ()>;
        fn buy(&self, a: u8) -> Result<(), ()>;
    }
    assert_eq!(larger_methods::Buy::INFO.key, Some(key!([] (a: u8) -> Result<(), ()>)));
}
