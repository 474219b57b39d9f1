use std::collections::VecDeque;
use std::time::Duration;

use rpc_sans_io::admission::{FairQueue, Lane};

use super::{at, seeded};

const MS: Duration = Duration::from_millis(1);

fn fill<T: Copy>(queue: &mut FairQueue<T>, lane: Lane, call: T, count: usize) {
    (0..count).for_each(|_| queue.push(lane, call, false));
}

/// How many of the next `turns` calls are each of `0..N`.
fn shares<const N: usize>(queue: &mut FairQueue<usize>, turns: usize) -> [usize; N] {
    let mut shares = [0; N];
    (0..turns).for_each(|_| shares[queue.pop().unwrap().0] += 1);
    shares
}

#[test]
fn levels_follow_shares_of_the_cost_and_take_eight_four_two_and_one_turns() {
    let mut queue = FairQueue::new(10_000);
    let lanes = ["a", "b", "c", "d"].map(|user| queue.join(user));
    lanes.into_iter().zip([1, 15, 30, 54]).for_each(|(lane, cost)| queue.charge(lane, cost * MS, at(0)));
    lanes.into_iter().enumerate().for_each(|(user, lane)| fill(&mut queue, lane, user, 100));
    assert_eq!(shares(&mut queue, 150), [80, 40, 20, 10]);
}

#[test]
fn a_user_who_turns_heavy_loses_its_place_within_a_second() {
    let mut queue = FairQueue::new(10_000);
    let (was_heavy, is_heavy) = (queue.join("was"), queue.join("is"));
    (0..60_000).for_each(|millis| queue.charge(was_heavy, MS, at(millis)));
    (60_000..61_000).for_each(|millis| queue.charge(is_heavy, MS, at(millis)));
    fill(&mut queue, was_heavy, 0, 100);
    fill(&mut queue, is_heavy, 1, 100);
    assert_eq!(shares(&mut queue, 30), [28, 2]);
}

#[test]
fn cost_is_forgotten_after_a_long_silence() {
    let mut queue = FairQueue::new(10_000);
    let lanes = ["a", "b", "c"].map(|user| queue.join(user));
    queue.charge(lanes[0], Duration::from_secs(3_600), at(0));
    queue.charge(lanes[2], MS, at(u64::MAX));
    fill(&mut queue, lanes[0], 0, 100);
    fill(&mut queue, lanes[1], 1, 100);
    assert_eq!(shares(&mut queue, 30), [15, 15]);
}

#[test]
fn high_priority_calls_go_first_but_starve_nobody() {
    let mut queue = FairQueue::new(10_000);
    let lane = queue.join("a");
    fill(&mut queue, lane, 0, 100);
    (0..100).for_each(|_| queue.push(lane, 1, true));
    assert_eq!(shares(&mut queue, 16), [0, 16]);
    assert_eq!(shares(&mut queue, 34), [2, 32]);
}

#[test]
fn only_a_connection_with_its_share_fills_a_full_queue() {
    let mut queue = FairQueue::new(100);
    let [heavy, sibling, other] = ["a", "a", "b"].map(|user| queue.join(user));
    fill(&mut queue, heavy, (), 99);
    assert!(!queue.is_filled_by(heavy));
    fill(&mut queue, sibling, (), 24);
    fill(&mut queue, other, (), 49);
    assert_eq!([heavy, sibling, other].map(|lane| queue.is_filled_by(lane)), [true, false, false]);
    fill(&mut queue, sibling, (), 1);
    fill(&mut queue, other, (), 1);
    assert_eq!([heavy, sibling, other].map(|lane| queue.is_filled_by(lane)), [true; 3]);
}

#[test]
fn a_thousand_users_who_take_their_shares_overfill_it_only_a_little() {
    let mut queue = FairQueue::new(100);
    for user in 0..1_000 {
        let lane = queue.join(&user.to_string());
        while !queue.is_filled_by(lane) {
            queue.push(lane, (), false);
        }
    }
    assert!(queue.len() < 1_000 + 5 * 100, "{}", queue.len());
}

#[test]
fn a_pause_ends_once_when_half_of_the_calls_are_taken() {
    let mut queue = FairQueue::new(1);
    let lane = queue.join("a");
    fill(&mut queue, lane, (), 4);
    queue.pause(lane);
    let steps = [(); 4].map(|()| (queue.pop().unwrap().2, queue.is_paused(lane)));
    assert_eq!(steps, [(false, true), (true, false), (false, false), (false, false)]);
}

#[test]
fn every_call_comes_out_once_and_in_its_connections_order_as_connections_come_and_go() {
    seeded(|random| {
        let (mut queue, mut open) = (FairQueue::new(20), Vec::new());
        let mut model: Vec<(Lane, [VecDeque<u64>; 2])> = Vec::new();
        for step in 0..2_000 {
            match random.u8(..if step < 1_000 { 10 } else { 4 }) {
                0 if !open.is_empty() => {
                    let gone: usize = open.swap_remove(random.usize(..open.len()));
                    queue.leave(model[gone].0);
                }
                1..=3 => match queue.pop() {
                    Some(((owner, list, call), lane, _)) => {
                        let (expected, lists): &mut (Lane, [VecDeque<u64>; 2]) = &mut model[owner];
                        assert_eq!((lane, Some(call)), (*expected, VecDeque::pop_front(&mut lists[list])));
                        queue.charge(lane, random.u32(..50) * MS, at(step * 10));
                    }
                    None => assert!(queue.is_empty()),
                },
                5.. if !open.is_empty() => {
                    let (owner, list) = (open[random.usize(..open.len())], usize::from(random.u8(..4) == 0));
                    queue.push(model[owner].0, (owner, list, step), list == 1);
                    model[owner].1[list].push_back(step);
                }
                _ => {
                    open.push(model.len());
                    model.push((queue.join(["a", "b", "c", ""][random.usize(..4)]), Default::default()));
                }
            }
            assert_eq!(queue.len(), model.iter().flat_map(|(_, lists)| lists).map(VecDeque::len).sum());
        }
        assert!(queue.is_empty());
    });
}
