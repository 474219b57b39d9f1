//! A client's memory.

use std::process::Command;
use std::time::Duration;

use rpc_smol::wire::Dialect;
use trunkline_tests::wait::until;

use crate::rig::{Caller, HOUR, Kind, Setup};
use crate::services::{BoardProxy, MIB, TopicsProxy};

/// Runs the calling test again in a child process, and there `test`, for each kind of client.
fn in_client_process(test: impl Fn(&Caller)) {
    const ASSIGNMENT: &str = "TRUNKLINE_TEST_CLIENT";
    let setups = [Kind::Blocking, Kind::Async].map(|client| Setup {
        wire: Dialect::Native,
        handlers: Kind::Async,
        client,
    });
    if let Ok(assignment) = std::env::var(ASSIGNMENT) {
        let (index, address) = assignment.split_once(' ').unwrap();
        let caller = connect!(setups[index.parse::<usize>().unwrap()], address, timeout(HOUR));
        caller.assert_is_served();
        return test(&caller);
    }
    for (index, setup) in setups.into_iter().enumerate() {
        let rig = setup.serve();
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "--show-output", std::thread::current().name().unwrap()])
            .env(ASSIGNMENT, format!("{index} {}", rig.address))
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        println!("{text}");
        assert!(text.contains("ok. 1 passed"));
    }
}

fn resident() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    kib.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn unread_streams_share_a_bounded_amount() {
    in_client_process(|caller| {
        let before = resident();
        let mut streams: Vec<_> =
            (0..2_000).map(|_| items!(caller, TopicsProxy::count(u32::MAX, 1_000))).collect();
        streams.iter_mut().for_each(|items| assert!(items.next().unwrap().is_ok()));
        let mut last = 0;
        until("the server has sent all that it may", || {
            caller.assert_is_served();
            std::thread::sleep(Duration::from_millis(200));
            std::mem::replace(&mut last, resident()) == last
        });
        println!("2,000 streams hold {} MiB", (last - before) / MIB);
        assert!(last - before < 64 * MIB);
    });
}

/// This counts the heap, since the system's allocator may keep freed memory resident.
#[test]
fn a_burst_of_calls_gives_its_memory_back_while_another_call_stays_open() {
    for setup in Setup::all().filter(|setup| (setup.handlers, setup.client) == (Kind::Async, Kind::Blocking))
    {
        let rig = setup.serve();
        let Caller::Blocking(client) = rig.caller() else { unreachable!() };
        let board = BoardProxy::new(client.pipelined());
        let _open = board.later(1);
        let heap = allocation_counter::measure(|| {
            let calls: Vec<_> = (0..50_000).map(|_| board.double(1)).collect();
            calls.into_iter().for_each(|call| assert_eq!(call.wait(), Ok(2)));
        });
        assert!(heap.bytes_max > 16 << 20 && heap.bytes_current < 2 << 20, "{heap:?}");
    }
}
