//! The retry cache's rules.

use std::sync::Arc;

use rpc_sans_io::admission::{CacheKey, Lookup, RetryCache};
use rpc_sans_io::pool::Answer;
use rpc_sans_io::{ErrorKind, Instant, Outcome, RpcError};

use crate::pair::SECOND;

const START: Instant = Instant::ZERO;

fn key(user: &str, call: u64) -> CacheKey {
    CacheKey { user: Some(user.into()), client: [1; 16], call }
}

fn answer(len: usize) -> Arc<Answer> {
    Arc::new(Answer { ended: Ok(()), body: vec![7; len].into(), state_id: None })
}

fn refusal(lookup: Lookup<'_, u8>) -> Option<(ErrorKind, Outcome)> {
    if let Lookup::Refuse(failure) = lookup { Some((failure.kind, failure.outcome)) } else { None }
}

#[test]
fn a_copy_waits_for_a_running_call_and_gets_an_ended_ones_answer() {
    let (mut cache, call) = (RetryCache::new(1 << 20, SECOND), key("alice", 1));
    assert!(matches!(cache.begin(&call, 0, 0, START), Lookup::Run));
    let Lookup::Wait(waiting) = cache.begin(&call, 0, 0, START + 5 * SECOND) else { panic!("it ran twice") };
    waiting.push(9);
    assert_eq!(cache.finish(&call, &answer(3), START), [9]);
    assert!(matches!(cache.begin(&call, 0, 0, START), Lookup::Replay(answer) if *answer.body == [7; 3]));
    assert_eq!(refusal(cache.begin(&call, 1, 0, START)), Some((ErrorKind::BadRequest, Outcome::NotRun)));
    assert!(matches!(cache.begin(&key("bob", 1), 0, 0, START), Lookup::Run));
}

#[test]
fn a_full_cache_refuses_new_calls_and_forgets_nothing_early() {
    let mut cache = RetryCache::new(10_000, SECOND);
    let mut taken = 0;
    while refusal(cache.begin(&key("alice", taken), 0, 0, START)).is_none() {
        cache.finish(&key("alice", taken), &answer(1000), START);
        assert!(cache.bytes() <= 10_000);
        taken += 1;
    }
    let (late, new) = (START + SECOND * 99 / 100, key("alice", taken));
    assert_eq!(refusal(cache.begin(&new, 0, 0, late)), Some((ErrorKind::Busy, Outcome::NotRun)));
    assert!((0..taken).all(|call| matches!(cache.begin(&key("alice", call), 0, 0, late), Lookup::Replay(_))));
    assert!(matches!(cache.begin(&new, 0, 0, START + SECOND), Lookup::Run));
}

#[test]
fn an_answer_that_does_not_fit_still_keeps_its_call_from_running_again() {
    let (mut cache, call) = (RetryCache::<u8>::new(1000, SECOND), key("alice", 1));
    cache.begin(&call, 0, 0, START);
    cache.finish(&call, &answer(5000), START);
    let Lookup::Replay(replay) = cache.begin(&call, 0, 0, START) else { panic!("it was forgotten") };
    assert_eq!(replay.ended.as_ref().map_err(RpcError::outcome), Err(Outcome::Failed));
}

#[test]
fn a_clients_floor_frees_its_old_calls_and_refuses_their_late_copies() {
    let mut cache = RetryCache::new(10_000, SECOND);
    for call in 1..1000 {
        assert!(matches!(cache.begin(&key("alice", call), 0, call, START), Lookup::Run));
        cache.finish(&key("alice", call), &answer(1000), START);
    }
    assert_eq!(
        refusal(cache.begin(&key("alice", 5), 0, 5, START)),
        Some((ErrorKind::Cancelled, Outcome::NotRun))
    );
}
