//! The decoder's count of memory, against what the allocator hands out. It has a binary of its own, since it
//! replaces the allocator.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, LinkedList, VecDeque};
use std::sync::Arc;

use rpc_proto::body::{self, Budget, CodecError, Decoder};
use rpc_proto::message;
use rpc_proto::wire::{Buffer, Dialect};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a typical allocator adds to each block.
const BLOCK: i64 = 16;

fn encoded(value: &impl Serialize) -> Vec<u8> {
    let mut body = Vec::new();
    body::encode(value, &mut body.writer()).unwrap();
    body
}

fn decode<T: DeserializeOwned>(budget: &Budget, body: &[u8]) -> Result<T, CodecError> {
    let mut input = Decoder::metered(budget, body);
    let value = input.read()?;
    input.end_metered(budget).map(|()| value)
}

#[track_caller]
fn is_counted<T: Serialize + DeserializeOwned>(element: impl Fn(u32) -> T) {
    let body = encoded(&(0..1000).map(element).collect::<Vec<_>>());
    let (budget, mut kept) = (Budget::new(Dialect::Native, None), None);
    let heap = allocation_counter::measure(|| kept = Some(decode::<Vec<T>>(&budget, &body).unwrap()));
    let (counted, real) = (budget.built() as i64, heap.bytes_current + heap.count_current * BLOCK);
    assert!(counted <= 2 * real && real <= 2 * counted, "counted {counted}, and built {real}");
}

#[test]
fn memory_is_counted_to_within_a_factor_of_two() {
    #[message]
    struct Json(#[message(serde)] serde_json::Value);

    for len in [1, 5, 12, 100] {
        is_counted(|_| (0..len).map(|key| (key, [0u64; 4])).collect::<BTreeMap<u8, _>>());
        is_counted(|_| (0..len).map(|key| (key, key)).collect::<BTreeMap<u8, _>>());
        is_counted(|_| (0..len).map(|key| (key, [0u64; 4])).collect::<HashMap<u8, _>>());
        is_counted(|_| Some((0..len).map(u64::from).collect::<BTreeSet<_>>()));
        is_counted(|_| (0..len).map(u64::from).collect::<HashSet<_>>());
        is_counted(|_| (0..len).collect::<LinkedList<_>>());
        is_counted(|_| (0..len).map(u32::from).collect::<VecDeque<_>>());
        is_counted(|_| "x".repeat(len.into()));
        is_counted(|_| Arc::<str>::from("x".repeat(len.into())));
        is_counted(|_| Some(vec![0u8; len.into()]));
        is_counted(|_| Json((0..len).map(|key| (key.to_string(), true)).collect()));
        is_counted(|_| Json((0..len).map(|_| "text").collect()));
    }
    is_counted(|number| Some(Arc::new(number)));
    is_counted(|_| Box::new([0u64; 32]));
}

#[test]
fn many_unit_variants_of_a_large_enum_are_within_the_default_limit() {
    #[message]
    enum Event {
        Tick,
        Report([u64; 10]),
    }
    let body = encoded(&(0..90_000).map(|_| Event::Tick).collect::<Vec<_>>());
    assert_eq!(Decoder::only::<Vec<Event>>(&body).map(|events| events.len()), Ok(90_000));
}

#[test]
fn a_flood_of_one_entry_maps_is_refused_near_the_limit() {
    type Maps = Vec<BTreeMap<u8, Option<[u64; 5]>>>;
    let body = [encoded(&1_000_000u32), [1, 0, 0].repeat(1_000_000)].concat();
    let heap = allocation_counter::measure(|| assert!(Decoder::only::<Maps>(&body[..]).is_err()));
    assert!(heap.bytes_max < 200 << 20, "{heap:?}");
}

#[test]
fn a_limit_of_ones_own_replaces_the_default() {
    let body = encoded(&vec![None::<[u64; 32]>; 400_000]);
    let within =
        |limit| decode::<Vec<Option<[u64; 32]>>>(&Budget::new(Dialect::Native, limit), &body).is_ok();
    assert_eq!([None, Some(100 << 20), Some(110 << 20)].map(within), [false, false, true]);
}
