use rpc_sans_io::admission::{Budget, Flow, Limits};

use super::seeded;

const MIB: usize = 1 << 20;

fn sending(bytes: usize, budget: &Budget) -> Flow {
    let mut flow = Flow::default();
    flow.set_unsent(bytes, budget);
    flow
}

#[test]
fn a_connection_takes_calls_up_to_its_count_and_its_bytes() {
    let (budget, mut flow) = (Budget::new(Limits::default()), Flow::default());
    (0..9_999).for_each(|_| flow.admit(0, &budget));
    assert!(flow.takes_calls(&budget));
    flow.admit(0, &budget);
    assert!(!flow.takes_calls(&budget));
    let [below, full] = [8 * MIB - 1, 8 * MIB].map(|bytes| sending(bytes, &budget));
    assert!(below.takes_calls(&budget) && !below.is_clogged(&budget));
    assert!(!full.takes_calls(&budget) && full.is_clogged(&budget));
}

#[test]
fn a_spent_budget_stops_only_those_who_hold_much() {
    let budget = Budget::new(Limits::default());
    let [small, large, _] = [1_000, MIB, 512 * MIB].map(|bytes| sending(bytes, &budget));
    assert!(small.takes_calls(&budget) && !small.is_clogged(&budget));
    assert!(!large.takes_calls(&budget) && large.is_clogged(&budget));
}

#[test]
fn replies_are_ruinous_past_the_budget_for_one_connection_and_past_the_ceiling_for_any_large_one() {
    let budget = Budget::new(Limits::default());
    let [small, large, huge] = [1_000, MIB, 137 * MIB].map(|bytes| sending(bytes, &budget));
    let ruined = || [&small, &large, &huge].map(|flow| flow.is_ruinous(&budget));
    assert_eq!(ruined(), [false; 3]);
    sending(400 * MIB, &budget);
    assert_eq!(ruined(), [false, false, true]);
    sending(512 * MIB, &budget);
    assert_eq!(ruined(), [false, true, true]);
}

#[test]
fn one_frame_at_a_time_may_finish_past_the_budget() {
    let budget = Budget::new(Limits { server_bytes: MIB, ..Limits::default() });
    let [mut first, mut second] = [Flow::default(), Flow::default()];
    first.set_inbox(MIB, &budget);
    second.set_inbox(MIB, &budget);
    assert!(first.takes_bytes(&budget) && !second.takes_bytes(&budget));
    first.admit(MIB, &budget);
    first.set_inbox(0, &budget);
    assert!(!second.takes_bytes(&budget));
    first.release(MIB, &budget);
    assert!(second.takes_bytes(&budget));
}

#[test]
fn the_budget_follows_what_is_held_and_ends_empty_with_its_overdraft_free() {
    seeded(|random| {
        let budget = Budget::new(Limits { server_bytes: 4 * MIB, ..Limits::default() });
        let mut peers: [(Flow, Vec<usize>, usize, usize); 5] = Default::default();
        for _ in 0..1_000 {
            let (flow, calls, inbox, unsent) = &mut peers[random.usize(..5)];
            let bytes = random.usize(..2 * MIB) >> random.u8(..12);
            match random.u8(..4) {
                0 if flow.takes_calls(&budget) => {
                    flow.admit(bytes, &budget);
                    calls.push(bytes);
                }
                1 if flow.takes_bytes(&budget) => *inbox = bytes,
                2 => *unsent = bytes,
                _ => calls.pop().into_iter().for_each(|bytes| flow.release(bytes, &budget)),
            }
            flow.set_inbox(*inbox, &budget);
            flow.set_unsent(*unsent, &budget);
            let held: usize = peers
                .iter()
                .map(|(_, calls, inbox, unsent)| {
                    calls.iter().map(|bytes| bytes + 512).sum::<usize>() + inbox + unsent
                })
                .sum();
            assert!((0..5 * (16 << 10)).contains(&(held - budget.used())));
        }
        for (mut flow, calls, ..) in peers {
            flow.set_inbox(0, &budget);
            flow.set_unsent(0, &budget);
            calls.into_iter().for_each(|bytes| flow.release(bytes, &budget));
        }
        assert_eq!(budget.used(), 0);
        let mut last = Flow::default();
        last.set_inbox(5 * MIB, &budget);
        assert!(last.takes_bytes(&budget));
    });
}
