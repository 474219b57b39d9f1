//! The call queue: users take weighted turns by what they have cost lately, and a user's connections take
//! equal turns.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use core::time::Duration;

use slab::Slab;

use crate::Instant;

/// The turns of each level in a round. A user is at level 1, 2 or 3 from an eighth, a quarter or half of
/// all the cost.
const WEIGHTS: [u8; 4] = [8, 4, 2, 1];
const HALF_LIFE: Duration = Duration::from_millis(500);
/// How many high-priority calls go in a row while others wait.
const URGENT_RUN: u8 = 16;

/// One connection's place in a [`FairQueue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lane(pub(super) usize);

/// A call whose turn has come.
pub(super) struct Popped<T> {
    pub(super) call: T,
    /// Whether its connection was paused, and may now go on.
    pub(super) ends_pause: bool,
}

/// Calls that wait for a handler.
#[derive(Debug)]
pub(super) struct FairQueue<T> {
    capacity: usize,
    nodes: Slab<Node<T>>,
    lanes: Slab<LaneState>,
    users: Slab<User>,
    names: BTreeMap<Arc<str>, usize>,
    /// The users that have ordinary calls waiting.
    levels: [VecDeque<usize>; 4],
    /// The level whose turn it is, and how many turns it has had.
    turn: (usize, u8),
    /// The lanes that have high-priority calls waiting.
    urgent: VecDeque<usize>,
    urgent_run: u8,
    total: Cost,
    next_decay: Instant,
}

#[derive(Debug)]
struct Node<T> {
    call: T,
    next: Option<usize>,
}

#[derive(Debug)]
struct LaneState {
    user: usize,
    /// The first and the last node of its ordinary calls, and of its high-priority ones.
    lists: [Option<(usize, usize)>; 2],
    len: usize,
    /// If its connection is paused, the length at which it goes on.
    resume_at: Option<usize>,
}

#[derive(Debug)]
struct User {
    name: Arc<str>,
    lanes: usize,
    /// Its lanes that have ordinary calls waiting.
    waiting: VecDeque<usize>,
    cost: Cost,
}

/// Nanoseconds of handler time, as of a count of half-lives.
#[derive(Clone, Copy, Debug, Default)]
struct Cost {
    nanos: u64,
    epoch: u64,
}

impl Cost {
    fn at(self, epoch: u64) -> u64 {
        self.nanos >> (epoch - self.epoch).min(63)
    }
}

impl<T> FairQueue<T> {
    /// A queue that is full at `capacity` calls. Each connection may still add its share, so none is
    /// shut out.
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            nodes: Slab::new(),
            lanes: Slab::new(),
            users: Slab::new(),
            names: BTreeMap::new(),
            levels: Default::default(),
            turn: (0, 0),
            urgent: VecDeque::new(),
            urgent_run: 0,
            total: Cost::default(),
            next_decay: Instant::ZERO,
        }
    }

    /// Adds a connection of `user`.
    pub(super) fn join(&mut self, user: &str) -> Lane {
        let user = self.names.get(user).copied().unwrap_or_else(|| {
            let name = Arc::<str>::from(user);
            let user = User { name: name.clone(), lanes: 0, waiting: VecDeque::new(), cost: Cost::default() };
            *self.names.entry(name).or_insert(self.users.insert(user))
        });
        self.users[user].lanes += 1;
        Lane(self.lanes.insert(LaneState { user, lists: [None; 2], len: 0, resume_at: None }))
    }

    /// Removes a connection that has no call in the queue.
    pub(super) fn leave(&mut self, lane: Lane) {
        let user = self.lanes.remove(lane.0).user;
        self.users[user].lanes -= 1;
        if self.users[user].lanes == 0 {
            self.names.remove(&self.users.remove(user).name);
        }
    }

    #[inline]
    pub(super) fn push(&mut self, lane: Lane, call: T, high_priority: bool) {
        let node = self.nodes.insert(Node { call, next: None });
        let state = &mut self.lanes[lane.0];
        state.len += 1;
        let (user, list) = (state.user, &mut state.lists[usize::from(high_priority)]);
        if let Some((_, last)) = list {
            let before = core::mem::replace(last, node);
            self.nodes[before].next = Some(node);
            return;
        }
        *list = Some((node, node));
        if high_priority {
            return self.urgent.push_back(lane.0);
        }
        self.users[user].waiting.push_back(lane.0);
        if self.users[user].waiting.len() == 1 {
            self.rank(user);
        }
    }

    /// Whether the queue is full and `lane` has its share of it: an equal part of its user's equal part.
    #[inline]
    pub(super) fn is_filled_by(&self, lane: Lane) -> bool {
        if self.len() < self.capacity {
            return false;
        }
        let LaneState { len, user, .. } = self.lanes[lane.0];
        let users: usize = self.levels.iter().map(VecDeque::len).sum();
        let parts = users.max(1).saturating_mul(self.users[user].waiting.len().max(1));
        len.saturating_mul(parts) >= self.capacity
    }

    /// Asks [`pop`](Self::pop) to say when half of the lane's calls have been taken.
    pub(super) fn pause(&mut self, lane: Lane) {
        let state = &mut self.lanes[lane.0];
        state.resume_at = Some(state.len / 2);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Popped<T>> {
        let is_urgent = !self.urgent.is_empty()
            && (self.urgent_run < URGENT_RUN || self.levels.iter().all(VecDeque::is_empty));
        self.urgent_run = if is_urgent { self.urgent_run.saturating_add(1) } else { 0 };
        let user = if is_urgent { None } else { Some(self.next_user()?) };
        let turns = user.map_or(&mut self.urgent, |user| &mut self.users[user].waiting);
        let index = turns.pop_front()?;
        let state = &mut self.lanes[index];
        let list = &mut state.lists[usize::from(is_urgent)];
        let (first, last) = list.take()?;
        let node = self.nodes.remove(first);
        *list = node.next.map(|next| (next, last));
        turns.extend(node.next.map(|_| index));
        state.len -= 1;
        let ends_pause = state.resume_at.take_if(|len| state.len <= *len).is_some();
        if let Some(user) = user.filter(|&user| !self.users[user].waiting.is_empty()) {
            self.rank(user);
        }
        Some(Popped { call: node.call, ends_pause })
    }

    /// Counts the time that a handler spent on a call of `lane` against its user.
    #[inline]
    pub(super) fn charge(&mut self, lane: Lane, spent: Duration, now: Instant) {
        if now >= self.next_decay {
            let epoch = self.total.epoch + 1 + (now - self.next_decay).div_duration_f32(HALF_LIFE) as u64;
            (self.total, self.next_decay) = (Cost { nanos: self.total.at(epoch), epoch }, now + HALF_LIFE);
        }
        let (epoch, nanos) = (self.total.epoch, spent.as_nanos() as u64);
        let cost = &mut self.users[self.lanes[lane.0].user].cost;
        *cost = Cost { nanos: cost.at(epoch).saturating_add(nanos), epoch };
        self.total.nanos = self.total.nanos.saturating_add(nanos);
    }

    /// How many calls wait.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    fn rank(&mut self, user: usize) {
        let (cost, total) = (self.users[user].cost.at(self.total.epoch), self.total.nanos);
        let level = [8, 4, 2].into_iter().filter(|share| cost > 0 && cost >= total / share).count();
        self.levels[level].push_back(user);
    }

    /// A turn whose level is empty goes to the most urgent level that is not.
    #[inline]
    fn next_user(&mut self) -> Option<usize> {
        let (level, turns) = self.turn;
        let user = self.levels[level]
            .pop_front()
            .or_else(|| self.levels.iter_mut().find_map(VecDeque::pop_front))?;
        self.turn =
            if turns + 1 < WEIGHTS[level] { (level, turns + 1) } else { ((level + 1) % WEIGHTS.len(), 0) };
        Some(user)
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::ToString;
    use alloc::vec::Vec;

    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn at(millis: u64) -> Instant {
        Instant::from_millis(millis)
    }

    fn fill<T: Copy>(queue: &mut FairQueue<T>, lane: Lane, call: T, count: usize) {
        (0..count).for_each(|_| queue.push(lane, call, false));
    }

    /// How many of the next `turns` calls are each of `0..N`.
    fn shares<const N: usize>(queue: &mut FairQueue<usize>, turns: usize) -> [usize; N] {
        let mut shares = [0; N];
        (0..turns).for_each(|_| shares[queue.pop().unwrap().call] += 1);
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
        assert_eq!([(); 4].map(|()| queue.pop().unwrap().ends_pause), [false, true, false, false]);
    }

    #[test]
    fn every_call_comes_out_once_and_in_its_connections_order_as_connections_come_and_go() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut queue, mut open) = (FairQueue::new(20), Vec::new());
            let mut model: Vec<(Lane, [VecDeque<u64>; 2])> = Vec::new();
            for step in 0..2_000 {
                match random.u8(..if step < 1_000 { 10 } else { 4 }) {
                    0 if !open.is_empty() => {
                        let place = random.usize(..open.len());
                        let gone: usize = open[place];
                        if model[gone].1.iter().all(VecDeque::is_empty) {
                            queue.leave(model[open.swap_remove(place)].0);
                        }
                    }
                    1..=3 => match queue.pop() {
                        Some(Popped { call: (owner, list, call), .. }) => {
                            let (lane, lists): &mut (Lane, [VecDeque<u64>; 2]) = &mut model[owner];
                            assert_eq!(Some(call), VecDeque::pop_front(&mut lists[list]), "seed {seed}");
                            queue.charge(*lane, random.u32(..50) * MS, at(step * 10));
                        }
                        None => assert_eq!(queue.len(), 0, "seed {seed}"),
                    },
                    5.. if !open.is_empty() => {
                        let (owner, list) =
                            (open[random.usize(..open.len())], usize::from(random.u8(..4) == 0));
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
            open.into_iter().for_each(|gone| queue.leave(model[gone].0));
            assert!(queue.len() == 0 && queue.users.is_empty() && queue.names.is_empty(), "seed {seed}");
        }
    }
}
