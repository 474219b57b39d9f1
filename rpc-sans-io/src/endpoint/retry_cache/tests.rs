use alloc::task::Wake;
use alloc::vec;

use super::*;
use crate::endpoint::Limits;

const RETENTION_MS: u64 = 10_000;
const PLAIN: Attempt = Attempt { method: 0, floor: 0, deadline: Instant::NEVER, is_late_retry: false };
const BUSY: Verdict = Verdict::Refuse(ErrorKind::Busy, Outcome::NotRun);
/// The answer to a copy of a call whose reply was given up.
const HAS_RUN: Verdict = Verdict::Refuse(ErrorKind::TooLarge, Outcome::Failed);

type Cache = RetryCache<&'static str>;

#[derive(Debug, PartialEq)]
enum Verdict {
    Run,
    Wait,
    /// The length of the reply.
    Replay(usize),
    Refuse(ErrorKind, Outcome),
}

fn cache(max_bytes: usize) -> Cache {
    RetryCache::new(max_bytes, Duration::from_millis(RETENTION_MS))
}

fn at(millis: u64) -> Instant {
    Instant::from_millis(millis)
}

fn key(user: &str, client: u128, call: u64) -> CallKey {
    CallKey { user: Some(user.into()), client: client.to_le_bytes(), call }
}

fn alice(call: u64) -> CallKey {
    key("alice", 1, call)
}

fn answer(len: usize) -> Arc<Answer> {
    Arc::new(Answer { ended: Ok(()), body: vec![0; len].into(), state_id: None })
}

fn begin(cache: &mut Cache, call: &CallKey, attempt: Attempt, millis: u64) -> Verdict {
    match cache.begin(call, attempt, at(millis)) {
        Lookup::Run(_) => Verdict::Run,
        Lookup::Wait(_, copies) => {
            copies.push("copy");
            Verdict::Wait
        }
        Lookup::Replay(answer) => Verdict::Replay(answer.body.len()),
        Lookup::Refuse(failure) => Verdict::Refuse(failure.kind, failure.outcome),
    }
}

/// Runs a new call at time zero.
fn run(cache: &mut Cache, call: &CallKey, floor: u64, answer: &Arc<Answer>) {
    assert_eq!(begin(cache, call, Attempt { floor, ..PLAIN }, 0), Verdict::Run, "{call:?}");
    cache.finish(call, answer, at(0));
    assert!(cache.bytes() <= cache.max_bytes);
}

fn cancellation(cache: &mut Cache, call: &CallKey, attempt: Attempt) -> Arc<Cancellation> {
    let Lookup::Run(cancellation) = cache.begin(call, attempt, at(0)) else { panic!("it is not new") };
    cancellation
}

#[test]
fn a_copy_waits_for_the_running_call_and_later_gets_its_answer_until_that_expires() {
    let (mut cache, call) = (cache(1 << 20), alice(1));
    assert_eq!(begin(&mut cache, &call, PLAIN, 0), Verdict::Run);
    assert_eq!(begin(&mut cache, &call, PLAIN, 60_000), Verdict::Wait);
    assert_eq!(cache.finish(&call, &answer(5), at(60_000)), ["copy"]);
    assert_eq!(begin(&mut cache, &call, PLAIN, 69_999), Verdict::Replay(5));
    assert_eq!(begin(&mut cache, &call, PLAIN, 70_000), Verdict::Run);
}

#[test]
fn another_user_or_method_never_gets_the_answer() {
    let mut cache = cache(1 << 20);
    run(&mut cache, &alice(1), 0, &answer(5));
    assert_eq!(begin(&mut cache, &key("eve", 1, 1), PLAIN, 0), Verdict::Run);
    let verdict = begin(&mut cache, &alice(1), Attempt { method: 1, ..PLAIN }, 0);
    assert_eq!(verdict, Verdict::Refuse(ErrorKind::BadRequest, Outcome::NotRun));
}

#[test]
fn a_call_that_did_nothing_may_run_again() {
    let mut cache = cache(1 << 20);
    run(&mut cache, &alice(1), 0, &Arc::new(Err(RpcError::new(ErrorKind::Standby, Outcome::NotRun)).into()));
    assert_eq!(cache.bytes(), 0);
    assert_eq!(begin(&mut cache, &alice(1), PLAIN, 0), Verdict::Run);
}

#[test]
fn a_floor_frees_older_answers_and_refuses_their_late_copies() {
    let mut cache = cache(1 << 20);
    (1..1_000).for_each(|call| run(&mut cache, &alice(call), call, &answer(1_000)));
    assert!(cache.bytes() < 2_000);
    let verdict = begin(&mut cache, &alice(5), Attempt { floor: 5, ..PLAIN }, 0);
    assert_eq!(verdict, Verdict::Refuse(ErrorKind::Cancelled, Outcome::NotRun));
}

#[test]
fn an_answer_that_does_not_fit_still_keeps_its_call_from_running_again() {
    let mut cache = cache(2_000);
    run(&mut cache, &alice(1), 0, &answer(5_000));
    assert_eq!(begin(&mut cache, &alice(1), PLAIN, RETENTION_MS - 1), HAS_RUN);
}

#[test]
fn a_long_name_counts_against_the_limit() {
    assert_eq!(begin(&mut cache(1_000), &key(&"n".repeat(1_000), 1, 1), PLAIN, 0), BUSY);
}

#[test]
fn one_shot_clients_with_large_replies_do_not_fill_the_default_cache() {
    let (mut cache, reply) = (cache(Limits::default().retry_cache_bytes), answer(64 << 10));
    (0..6_000).for_each(|client| run(&mut cache, &key("alice", client, 1), 1, &reply));
    let verdicts =
        Vec::from_iter((0..6_000).map(|client| begin(&mut cache, &key("alice", client, 1), PLAIN, 0)));
    let replayed = verdicts.iter().filter(|&verdict| *verdict == Verdict::Replay(64 << 10)).count();
    assert!(replayed > 4_000);
    assert_eq!(verdicts.iter().filter(|&verdict| *verdict == HAS_RUN).count(), 6_000 - replayed);
}

/// Hadoop's wire has no floor. The cache has room for fewer than 700 entries.
#[test]
fn a_user_who_states_no_floor_does_not_fill_the_cache_and_none_of_its_calls_is_forgotten() {
    let (mut cache, reply) = (cache(256 << 10), answer(8));
    (0..20_000).for_each(|call| run(&mut cache, &alice(call), 0, &reply));
    for call in 0..20_000 {
        let verdict = begin(&mut cache, &alice(call), PLAIN, RETENTION_MS - 1);
        assert!(verdict == Verdict::Replay(8) || verdict == HAS_RUN && call < 19_500, "{call}: {verdict:?}");
    }
}

#[test]
fn the_heaviest_users_oldest_replies_are_given_up_first() {
    let mut cache = cache(100_000);
    run(&mut cache, &key("bob", 2, 1), 0, &answer(10_000));
    for call in 1..=50 {
        begin(&mut cache, &alice(call), PLAIN, call);
        cache.finish(&alice(call), &answer(10_000), at(call));
    }
    let verdicts = [key("bob", 2, 1), alice(1), alice(50)].map(|call| begin(&mut cache, &call, PLAIN, 50));
    assert_eq!(verdicts, [Verdict::Replay(10_000), HAS_RUN, Verdict::Replay(10_000)]);
}

#[test]
fn a_user_who_has_used_its_share_leaves_half_of_the_rest_to_the_next_and_gets_it_back_in_time() {
    let (mut cache, reply) = (cache(400 * (ENTRY_BYTES + 3)), answer(1 << 20));
    let mut fill = |user| {
        let calls = (0..).map(|client| key(user, client, 1));
        let taken = calls.take_while(|call| {
            let verdict = begin(&mut cache, call, PLAIN, 0);
            cache.finish(call, &reply, at(0));
            verdict != BUSY
        });
        taken.count()
    };
    assert_eq!(["ann", "bob", "eve"].map(&mut fill), [200, 100, 50]);
    assert_eq!(begin(&mut cache, &key("ann", 0, 1), PLAIN, RETENTION_MS - 1), HAS_RUN);
    assert_eq!(begin(&mut cache, &key("ann", 0, 2), PLAIN, RETENTION_MS - 1), BUSY);
    assert_eq!(begin(&mut cache, &key("ann", 0, 2), PLAIN, RETENTION_MS), Verdict::Run);
}

#[test]
fn entries_expire_by_the_timer_with_no_further_call() {
    struct Host;
    #[expect(clippy::manual_noop_waker, reason = "the test tells this waker from others by its address")]
    impl Wake for Host {
        fn wake(self: Arc<Self>) {}
    }
    let (mut cache, waker) = (cache(1 << 20), Waker::from(Arc::new(Host)));
    assert_eq!(cache.poll_timeout(&waker), None);
    run(&mut cache, &alice(1), 1, &answer(1_000));
    assert!(matches!(&cache.take_wakers()[..], [woken] if woken.data() == waker.data()));
    assert_eq!(cache.poll_timeout(&waker), Some(at(RETENTION_MS)));
    cache.handle_timeout(at(RETENTION_MS - 1));
    assert!(cache.bytes() > 1_000);
    cache.handle_timeout(at(RETENTION_MS));
    assert_eq!((cache.bytes(), cache.poll_timeout(&waker)), (0, None));
    assert!(cache.users.is_empty() && cache.heaviest.is_empty());
}

#[test]
fn a_late_retry_gets_what_is_remembered_and_otherwise_does_not_run() {
    let (mut cache, late) = (cache(1 << 20), || Attempt { is_late_retry: true, ..PLAIN });
    run(&mut cache, &alice(1), 0, &answer(5));
    assert_eq!(begin(&mut cache, &alice(1), late(), RETENTION_MS - 1), Verdict::Replay(5));
    let verdict = begin(&mut cache, &alice(1), late(), RETENTION_MS);
    assert_eq!(verdict, Verdict::Refuse(ErrorKind::Other, Outcome::Unknown));
}

#[test]
fn a_running_call_is_cancelled_once_no_caller_can_come_back_for_it() {
    let mut cache = cache(1 << 20);
    let timed = cancellation(&mut cache, &alice(1), Attempt { deadline: at(100), ..PLAIN });
    let [given_up, left, awaited] = [2, 3, 4].map(|call| cancellation(&mut cache, &alice(call), PLAIN));
    awaited.add_attempt();
    let cancelled = || [&timed, &given_up, &left, &awaited].map(|cancellation| cancellation.is_set());
    cache.handle_timeout(at(100));
    assert_eq!(cancelled(), [true, false, false, false]);
    begin(&mut cache, &alice(5), Attempt { floor: 3, ..PLAIN }, 200);
    assert_eq!(cancelled(), [true, true, false, false]);
    cache.handle_timeout(at(RETENTION_MS));
    assert_eq!(cancelled(), [true, true, true, false]);
}

#[test]
fn no_call_runs_twice_and_the_limit_holds_in_any_order_of_copies_floors_and_answers() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let max_bytes = random.usize(1_000..20_000);
        let (mut cache, mut ran, mut running) = (cache(max_bytes), BTreeSet::new(), Vec::new());
        for step in 0..2_000 {
            if random.bool() && !running.is_empty() {
                let call = running.swap_remove(random.usize(..running.len()));
                cache.finish(&call, &answer(random.usize(..3_000)), at(step));
            } else {
                let client = random.u128(..3);
                let call =
                    key(if client == 0 { "bob" } else { "alice" }, client, step / 20 + random.u64(..10));
                let floor = (step / 20).saturating_sub(random.u64(..10));
                if begin(&mut cache, &call, Attempt { floor, ..PLAIN }, step) == Verdict::Run {
                    assert!(ran.insert((client, call.call)), "seed {seed}: {call:?} ran twice");
                    running.push(call);
                }
            }
            assert!(cache.bytes() <= max_bytes, "seed {seed}");
        }
        running.iter().for_each(|call| drop(cache.finish(call, &answer(0), at(2_000))));
        cache.handle_timeout(at(2_000 + RETENTION_MS));
        assert_eq!(cache.bytes(), 0, "seed {seed}");
    }
}
