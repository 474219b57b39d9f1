//! What clients leave behind: polls that nobody waits for, and one-way calls.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rpc_smol::wire::Dialect;

use crate::service::{NativeProxy, StressProxy};
use crate::subject::{Setup, Subject};
use crate::{MIB, Result};

const POLLS: i32 = 100_000;
const POLLS_AT_ONCE: i32 = 5_000;
const ONE_WAY_CALLS: i32 = 1_000_000;
/// A count that stands still for this long is final.
const PATIENCE: Duration = Duration::from_secs(2);

/// After the polls are abandoned: the ms that a new client's first call takes, and the MiB that they hold.
pub fn polls(setup: Setup) -> Result<[f64; 2]> {
    let server = Subject::start(setup, &[])?;
    let (before, mut client) = (server.resident()?, server.client("poller")?);
    for round in 1..=POLLS / POLLS_AT_ONCE {
        let poller = StressProxy::new(client.pipelined());
        let polls: Vec<_> = (0..POLLS_AT_ONCE).map(|_| poller.poll()).collect();
        if count_up_to(&server, round * POLLS_AT_ONCE)? != round * POLLS_AT_ONCE {
            return Err(format!("the polls of round {round} did not all start").into());
        }
        drop(polls);
        client.flush();
        if setup.wire == Dialect::Hadoop {
            // This wire has no cancel, so the client leaves.
            client = server.client("poller")?;
        }
    }
    let began = Instant::now();
    server.check()?;
    Ok([began.elapsed().as_secs_f64() * 1000.0, (server.resident()? - before) / MIB])
}

/// How many one-way calls never run, of a client that is dropped after the last.
pub fn one_way(setup: Setup) -> Result<[f64; 1]> {
    let server = Subject::start(setup, &[])?;
    let sender = NativeProxy::new(server.client("sender")?);
    (0..ONE_WAY_CALLS).try_for_each(|_| sender.note())?;
    drop(sender);
    Ok([ONE_WAY_CALLS.abs_diff(count_up_to(&server, ONE_WAY_CALLS)?).into()])
}

/// The server's count, once it has reached `goal` or stopped short of it.
fn count_up_to(server: &Subject, goal: i32) -> Result<i32> {
    let (watcher, mut count, mut moved) = (StressProxy::new(server.client("watcher")?), 0, Instant::now());
    while count < goal && moved.elapsed() < PATIENCE {
        sleep(Duration::from_millis(5));
        if std::mem::replace(&mut count, watcher.counted()?) != count {
            moved = Instant::now();
        }
    }
    Ok(count)
}
