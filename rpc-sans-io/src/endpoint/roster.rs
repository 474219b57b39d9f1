//! The connections that have not ended, so that the program can close those that it chooses.
//!
//! Invariant: a choice is asked about every connection that was accepted before it was made. One whose hello is
//! still to come keeps the choice until then, since its credentials may have been checked already. Both
//! [`Roster::close`] and [`Roster::open`] look at a member under the lock, so exactly one of them asks.
//!
//! Choices are the user's code, so none is run or dropped under the lock.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

use rpc_proto::ErrorKind;
use rpc_proto::wire::Failure;

use super::ConnectionInfo;
use super::state::ConnectionState;
use super::sync::Mutex;

type Choice = Arc<dyn Fn(&ConnectionInfo<'_>) -> bool + Send + Sync>;

#[derive(Default)]
pub(super) struct Roster(Mutex<BTreeMap<u64, Member>>);

enum Member {
    /// With the choices that have been made since it was accepted.
    Opening(Vec<Choice>),
    Open(Arc<ConnectionState>),
}

impl Roster {
    pub(super) fn add(&self, id: u64) {
        self.0.lock().insert(id, Member::Opening(Vec::new()));
    }

    /// Notes that a connection's hello has been accepted, and closes it if it was chosen meanwhile.
    pub(super) fn open(&self, connection: &Arc<ConnectionState>) {
        let before = self.0.lock().insert(connection.id, Member::Open(connection.clone()));
        if let Some(Member::Opening(choices)) = before {
            choices.iter().any(|choice| close_if_chosen(connection, choice));
        }
    }

    pub(super) fn remove(&self, id: u64) {
        let member = self.0.lock().remove(&id);
        drop(member);
    }

    /// Gives how many open connections it has closed.
    pub(super) fn close(&self, choice: Choice) -> usize {
        let mut open = Vec::new();
        for member in self.0.lock().values_mut() {
            match member {
                Member::Opening(choices) => choices.push(choice.clone()),
                Member::Open(connection) => open.push(connection.clone()),
            }
        }
        open.iter().filter(|connection| close_if_chosen(connection, &choice)).count()
    }
}

/// The connection admits and starts no call from now on, and ends in its next turn.
fn close_if_chosen(connection: &ConnectionState, choice: &Choice) -> bool {
    connection.info().is_some_and(|info| choice(&info))
        && connection.update(|state| {
            state.fault = Some(Failure::not_run(ErrorKind::Closing, "its program chose to close it").into());
            !connection.is_dismissed.swap(true, SeqCst)
        })
}
