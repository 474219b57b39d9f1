//! Whatever happens, and whatever bytes come, no machine panics and every call ends exactly once.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rpc_sans_io::wire::{Buffer, Dialect};
use rpc_sans_io::{Fixed, Growable};

use crate::pair::calc_methods::Add;
use crate::pair::{Kit, Pair, SLOTS};

#[derive(Clone, Debug)]
enum Step {
    Add,
    Hold { millis: u64 },
    Answer(Index),
    Cancel(Index),
    FeedServer(usize),
    FeedClient(usize),
    Pass { millis: u64 },
    Cut,
    Overwrite { is_up: bool, at: Index, byte: u8 },
    Append { is_up: bool, bytes: Vec<u8> },
}

fn honest_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => Just(Step::Add),
        20 => (0..5000u64).prop_map(|millis| Step::Hold { millis }),
        20 => any::<Index>().prop_map(Step::Answer),
        5 => any::<Index>().prop_map(Step::Cancel),
        30 => (1..400usize).prop_map(Step::FeedServer),
        30 => (1..200usize).prop_map(Step::FeedClient),
        10 => (0..2000u64).prop_map(|millis| Step::Pass { millis }),
        1 => Just(Step::Cut),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => honest_step(),
        3 => any::<(bool, Index, u8)>().prop_map(|(is_up, at, byte)| Step::Overwrite { is_up, at, byte }),
        1 => any::<(bool, Vec<u8>)>().prop_map(|(is_up, bytes)| Step::Append { is_up, bytes }),
    ]
}

/// Gives the pair once every call's time is up. The pair itself checks that none ends twice.
fn play<K: Kit>(wire: Dialect, steps: &[Step]) -> Pair<K> {
    let (mut pair, mut started) = (Pair::<K>::new(wire, usize::MAX), BTreeMap::new());
    for (value, step) in (0..).zip(steps) {
        match *step {
            Step::Add => started
                .extend(pair.call::<Add>(value, (value, 0), Duration::from_secs(5)).map(|id| (value, id))),
            Step::Hold { millis } => {
                started.extend(pair.hold(value, Duration::from_millis(millis)).map(|id| (value, id)))
            }
            Step::Answer(which) if !pair.held.is_empty() => {
                pair.answer(*pair.held.keys().nth(which.index(pair.held.len())).unwrap());
            }
            Step::Cancel(which) if !started.is_empty() => {
                let (&value, &id) = started.iter().nth(which.index(started.len())).unwrap();
                let cancelled = pair.client.cancel(id, &mut pair.up.sent);
                assert_eq!(cancelled, (!pair.ended.contains_key(&value)).then_some(value));
                started.retain(|&value, _| Some(value) != cancelled);
            }
            Step::Answer(_) | Step::Cancel(_) => {}
            Step::FeedServer(limit) => _ = pair.feed_server(limit),
            Step::FeedClient(limit) => _ = pair.feed_client(limit),
            Step::Pass { millis } => {
                pair.now = pair.now + Duration::from_millis(millis);
                pair.run_timers();
            }
            Step::Cut => pair.cut(),
            Step::Overwrite { is_up, at, byte } => {
                let sent = if is_up { &mut pair.up.sent } else { &mut pair.down.sent };
                let at = at.index(sent.len() + 1);
                sent.get_mut(at).into_iter().for_each(|old| *old = byte);
            }
            Step::Append { is_up, ref bytes } => {
                if is_up { &mut pair.up.sent } else { &mut pair.down.sent }.writer().put(bytes)
            }
        }
    }
    pair.pass(Duration::from_secs(5));
    assert!(pair.ended.keys().eq(started.keys()));
    assert_eq!(pair.client.in_flight(), 0);
    pair
}

fn wire() -> impl Strategy<Value = Dialect> {
    select(&[Dialect::Native, Dialect::Hadoop, Dialect::Line][..])
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_call_ends_once_and_never_with_anothers_value(
        wire in wire(),
        steps in prop::collection::vec(honest_step(), 0..100),
    ) {
        for ended in [play::<Fixed<SLOTS>>(wire, &steps).ended, play::<Growable>(wire, &steps).ended] {
            prop_assert!(ended.iter().all(|(value, result)| result.as_ref().is_ok_and(|got| got == value) || result.is_err()));
        }
    }

    #[test]
    fn damaged_bytes_panic_no_machine_and_strand_no_call(
        wire in wire(),
        steps in prop::collection::vec(any_step(), 0..60),
    ) {
        play::<Fixed<SLOTS>>(wire, &steps);
        play::<Growable>(wire, &steps);
    }
}
