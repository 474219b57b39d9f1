//! Clients and servers of two releases of one service, over real sockets.

mod calls;
#[cfg(unix)]
mod devices;
#[path = "../client/relay.rs"]
#[allow(dead_code, reason = "the client's tests use the rest")]
mod relay;
mod releases;
mod streams;
mod upgrades;

use rpc_std::{Error, ErrorKind, Outcome};

/// Checks that a call failed as `ChangedTypes`, with this outcome and a message that has `words`.
#[track_caller]
fn changed<T: std::fmt::Debug, E: std::fmt::Debug>(
    result: Result<T, Error<E>>,
    outcome: Outcome,
    words: &str,
) {
    let Err(Error::Rpc(error)) = result else { panic!("{result:?}") };
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::ChangedTypes, outcome), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}
