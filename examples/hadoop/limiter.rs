//! Limits the calls that `proxy` has in flight upstream, and shares them fairly among users.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use smol::channel::{Sender, bounded};

/// A fixed number of permits. One that is given back goes to the waiting user who holds the fewest, so a user with
/// a single call waits only until some call ends, however many the others have queued.
#[derive(Clone)]
pub(crate) struct Limiter(Arc<Mutex<State>>);

/// Invariant: nobody waits while `free` is above 0, and `users` has only those who hold a permit or wait.
struct State {
    free: usize,
    users: HashMap<String, User>,
    /// Counts the permits that were handed over, so that users who hold equally many take turns.
    turns: u64,
}

#[derive(Default)]
struct User {
    held: usize,
    last_turn: u64,
    waiting: VecDeque<Sender<Permit>>,
}

/// The right to have one call in flight. Dropping it passes it on.
pub(crate) struct Permit {
    limiter: Limiter,
    user: String,
}

impl Limiter {
    pub(crate) fn new(permits: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free: permits, users: HashMap::new(), turns: 0 })))
    }

    /// Waits for a permit. Dropping the future gives up its place.
    pub(crate) async fn acquire(&self, name: &str) -> Permit {
        let granted = {
            let state = &mut *self.lock();
            let user = state
                .users
                .entry(name.into())
                .or_insert_with(|| User { last_turn: state.turns, ..User::default() });
            if state.free > 0 {
                state.free -= 1;
                user.held += 1;
                return Permit { limiter: self.clone(), user: name.into() };
            }
            let (sender, granted) = bounded(1);
            user.waiting.push_back(sender);
            granted
        };
        granted.recv().await.expect("a waiter is dropped only after it has left")
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl State {
    /// Takes a permit back from `name`, and gives the user and the waiter whose turn it is.
    fn pass_on(&mut self, name: &str) -> Option<(String, Sender<Permit>)> {
        self.users.get_mut(name)?.held -= 1;
        self.users.retain(|_, user| {
            while user.waiting.front().is_some_and(Sender::is_closed) {
                user.waiting.pop_front();
            }
            user.held > 0 || !user.waiting.is_empty()
        });
        let waiting = self.users.iter_mut().filter(|(_, user)| !user.waiting.is_empty());
        let Some((name, user)) = waiting.min_by_key(|(_, user)| (user.held, user.last_turn)) else {
            self.free += 1;
            return None;
        };
        self.turns += 1;
        user.last_turn = self.turns;
        user.held += 1;
        Some((name.clone(), user.waiting.pop_front()?))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let next = self.limiter.lock().pass_on(&self.user);
        // The lock is free by now: if the waiter has just left, the new permit is dropped here and passed on again.
        if let Some((user, waiter)) = next {
            let _ = waiter.try_send(Permit { limiter: self.limiter.clone(), user });
        }
    }
}

#[cfg(test)]
mod tests {
    use smol::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn a_freed_permit_goes_to_the_user_who_holds_fewest_and_not_to_one_who_left() {
        let limiter = Limiter::new(2);
        let mut held = vec![block_on(limiter.acquire("heavy")), block_on(limiter.acquire("heavy"))];
        let mut waiters = Vec::from(["heavy", "gone", "light"].map(|user| Box::pin(limiter.acquire(user))));
        assert!(waiters.iter_mut().all(|waiter| block_on(poll_once(waiter)).is_none()));
        drop(waiters.remove(1));

        held.pop();
        assert!(block_on(poll_once(&mut waiters[0])).is_none());
        drop(block_on(poll_once(&mut waiters[1])).expect("the light user is next"));
        drop(block_on(poll_once(&mut waiters[0])).expect("the heavy user follows"));
        held.pop();
        let state = limiter.lock();
        assert_eq!((state.free, state.users.len()), (2, 0));
    }
}
