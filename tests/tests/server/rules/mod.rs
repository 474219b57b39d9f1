//! The rules of `rpc_sans_io::admission`, with no socket and no clock.

mod cache;
mod flow;
mod queue;
mod watch;

use rpc_sans_io::Instant;
use rpc_sans_io::admission::Throttle;

fn at(millis: u64) -> Instant {
    Instant::from_millis(millis)
}

/// Runs `test` with each of a fixed set of seeds.
fn seeded(test: impl Fn(&mut fastrand::Rng)) {
    for seed in 0..20 {
        println!("seed {seed}");
        test(&mut fastrand::Rng::with_seed(seed));
    }
}

#[test]
fn a_throttle_passes_twenty_events_a_second_and_counts_the_rest() {
    let mut throttle = Throttle::default();
    assert_eq!((0..100).filter_map(|millis| throttle.pass(at(millis))).collect::<Vec<_>>(), [0; 20]);
    assert_eq!([throttle.pass(at(1_000)), throttle.pass(at(1_001))], [Some(80), Some(0)]);
}
