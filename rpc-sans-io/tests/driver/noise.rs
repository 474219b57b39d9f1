//! Many calls through a line that flips, drops and repeats bytes, while both ends restart.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use rpc_sans_io::driver::Client;
use rpc_sans_io::{Error, Outcome};

use crate::device::{CalcProxy, FeedProxy};
use crate::line::{Bench, Damage, Port};

/// Damages one flush in 25 while `is_on`.
fn noise(mut rng: Rng, is_on: Rc<Cell<bool>>) -> Option<Damage> {
    Some(Box::new(move |bytes| {
        if !is_on.get() || rng.u8(..25) > 0 {
            return;
        }
        let start = rng.usize(..bytes.len());
        let span = start..rng.usize(start + 1..=bytes.len());
        match rng.u8(..6) {
            0 => bytes[start] ^= 1 << rng.u8(..8),
            1 => rng.fill(&mut bytes[span]),
            2 => drop(bytes.remove(start)),
            3 => drop(bytes.drain(span)),
            4 => drop(bytes.splice(start..start, bytes[span].to_vec())),
            _ => bytes.extend_from_within(..),
        }
    }))
}

/// Makes one call of a random kind and checks every value. Gives whether it succeeded.
fn call(bench: &Bench, client: &mut Client<Port, Bench, 128>, rng: &mut Rng) -> bool {
    let mut calc = CalcProxy::new(client);
    let result = match rng.u8(..20) {
        0 => {
            let (mut feed, mut count) = (FeedProxy::new(calc.client), 0);
            let Ok(mut items) = feed.count(3, u32::MAX) else { return false };
            let ended =
                items.try_for_each(|item| item.map(|item| assert_eq!(item, count)).map(|()| count += 1));
            assert!(ended.is_err() || count == 3, "a stream ended early");
            return ended.is_ok();
        }
        1..4 => {
            let bytes: Vec<_> = (0..rng.u8(..40)).map(|_| rng.u8(..4)).collect();
            calc.echo(&bytes).map(|echo| assert_eq!(echo[..], bytes))
        }
        4..10 => {
            let before = bench.device.counter();
            let result = calc.increment().map(|counter| assert_eq!(counter, before + 1));
            bench.settle();
            let runs = match result.as_ref().map_err(Error::outcome) {
                Ok(()) => 1..=1,
                Err(Outcome::NotRun) => 0..=0,
                Err(_) => 0..=1,
            };
            assert!(runs.contains(&(bench.device.counter() - before)), "{result:?}");
            result
        }
        _ => {
            let (a, b) = (rng.i32(..) / 2, rng.i32(..) / 2);
            calc.add(a, b).map(|sum| assert_eq!(sum, a + b))
        }
    };
    assert_ne!(result, Err(Error::Application(())));
    result.is_ok()
}

#[test]
fn a_hundred_thousand_calls_give_no_wrong_value_and_no_stuck_link() {
    let (bench, mut rng, is_noisy) = (Bench::new(), Rng::with_seed(6), Rc::new(Cell::new(true)));
    for pipe in [&bench.port.tx, &bench.port.rx] {
        pipe.borrow_mut().damage = noise(rng.fork(), is_noisy.clone());
    }
    let (mut client, mut failed) = (bench.client(), 0);
    for number in 0..100_000 {
        match rng.u16(..600) {
            0 => client = bench.client(),
            1 => bench.restart_device(),
            2 => bench.restart_at.set(Some(bench.now.get() + rng.u32(..900))),
            _ => {}
        }
        if !call(&bench, &mut client, &mut rng) {
            failed += 1;
            is_noisy.set(false);
            bench.restart_at.set(None);
            assert!(
                call(&bench, &mut client, &mut rng),
                "the call after number {number} failed on a quiet line"
            );
            is_noisy.set(true);
        }
    }
    println!("{failed} of 100,000 calls failed");
    assert!((3_000..10_000).contains(&failed), "{failed} calls failed");
}
