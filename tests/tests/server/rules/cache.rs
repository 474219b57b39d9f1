use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rpc_sans_io::admission::{CacheKey, Lookup, RetryCache};
use rpc_sans_io::pool::Answer;
use rpc_sans_io::{ErrorKind, Outcome, RpcError};

use super::{at, seeded};

fn cache(max_bytes: usize) -> RetryCache<&'static str> {
    RetryCache::new(max_bytes, Duration::from_secs(10))
}

fn key(call: u64) -> CacheKey {
    CacheKey { user: Some("alice".into()), client: [1; 16], call }
}

fn answer(len: usize) -> Arc<Answer> {
    Arc::new(Answer { ended: Ok(()), body: vec![0; len].into(), state_id: None })
}

fn verdict(lookup: Lookup<'_, &'static str>) -> String {
    match lookup {
        Lookup::Run => "run".into(),
        Lookup::Wait(copies) => {
            copies.push("copy");
            "wait".into()
        }
        Lookup::Replay(answer) => {
            format!("{:?}", answer.ended.as_ref().map(|()| answer.body.len()).map_err(RpcError::kind))
        }
        Lookup::Refuse(failure) => format!("{:?}", failure.kind),
    }
}

#[test]
fn a_copy_waits_for_the_running_call_and_later_gets_its_answer_until_that_expires() {
    let mut cache = cache(1 << 20);
    assert_eq!(verdict(cache.begin(&key(1), 0, 0, at(0))), "run");
    assert_eq!(verdict(cache.begin(&key(1), 0, 0, at(60_000))), "wait");
    assert_eq!(cache.finish(&key(1), &answer(5), at(60_000)), ["copy"]);
    assert_eq!(verdict(cache.begin(&key(1), 0, 0, at(69_999))), "Ok(5)");
    assert_eq!(verdict(cache.begin(&key(1), 0, 0, at(70_000))), "run");
}

#[test]
fn another_user_or_method_never_gets_the_answer() {
    let mut cache = cache(1 << 20);
    cache.begin(&key(1), 0, 0, at(0));
    cache.finish(&key(1), &answer(5), at(0));
    assert_eq!(verdict(cache.begin(&CacheKey { user: Some("eve".into()), ..key(1) }, 0, 0, at(0))), "run");
    assert_eq!(verdict(cache.begin(&key(1), 1, 0, at(0))), "BadRequest");
}

#[test]
fn a_call_that_did_nothing_may_run_again() {
    let mut cache = cache(1 << 20);
    cache.begin(&key(1), 0, 0, at(0));
    cache.finish(&key(1), &Arc::new(Err(RpcError::new(ErrorKind::Standby, Outcome::NotRun)).into()), at(0));
    assert_eq!(cache.bytes(), 0);
    assert_eq!(verdict(cache.begin(&key(1), 0, 0, at(0))), "run");
}

#[test]
fn a_floor_frees_older_answers_and_refuses_their_late_copies() {
    let mut cache = cache(4_000);
    for call in 1..1_000 {
        assert_eq!(verdict(cache.begin(&key(call), 0, call, at(0))), "run");
        cache.finish(&key(call), &answer(1_000), at(0));
    }
    assert_eq!(verdict(cache.begin(&key(5), 0, 5, at(0))), "Cancelled");
}

#[test]
fn a_full_cache_refuses_new_calls_and_forgets_no_old_one() {
    let mut cache = cache(700);
    cache.begin(&key(1), 0, 0, at(0));
    cache.finish(&key(1), &answer(5_000), at(0));
    assert_eq!(verdict(cache.begin(&key(2), 0, 0, at(0))), "Busy");
    assert_eq!(verdict(cache.begin(&key(1), 0, 0, at(0))), "Err(TooLarge)");
}

#[test]
fn a_long_name_counts_against_the_limit() {
    let long = CacheKey { user: Some("n".repeat(1_000).into()), ..key(1) };
    assert_eq!(verdict(cache(1_000).begin(&long, 0, 0, at(0))), "Busy");
}

#[test]
fn no_call_runs_twice_and_the_limit_holds_in_any_order_of_copies_floors_and_answers() {
    seeded(|random| {
        let max_bytes = random.usize(1_000..20_000);
        let (mut cache, mut ran, mut running) = (cache(max_bytes), BTreeSet::new(), Vec::new());
        for step in 0..2_000 {
            if random.bool() && !running.is_empty() {
                let key = running.swap_remove(random.usize(..running.len()));
                cache.finish(&key, &answer(random.usize(..3_000)), at(step));
            } else {
                let key = CacheKey { client: [random.u8(..3); 16], ..key(step / 20 + random.u64(..10)) };
                let floor = (step / 20).saturating_sub(random.u64(..10));
                if verdict(cache.begin(&key, 0, floor, at(step))) == "run" {
                    assert!(ran.insert(key.clone()), "{key:?} ran twice");
                    running.push(key);
                }
            }
            assert!(cache.bytes() <= max_bytes);
        }
        running.iter().for_each(|key| drop(cache.finish(key, &answer(0), at(2_000))));
        cache.begin(&key(u64::MAX), 0, 0, at(20_000));
        assert_eq!(cache.bytes(), 0);
    });
}
