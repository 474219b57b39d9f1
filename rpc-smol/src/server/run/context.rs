//! What is known of a call, as its handler sees it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rpc_sans_io::method::Engine;
use rpc_sans_io::server::Replier;
use rpc_sans_io::wire::{ClientId, Dialect, Metadata, MetadataBuf, Once, Target};
use rpc_sans_io::{CallContext, Instant, User};
use rpc_std::__adapter::now;

use crate::server::io::Connection;

const NO_STATE_ID: i64 = i64::MIN;

pub(super) struct Facts {
    pub(super) connection: Arc<Connection>,
    pub(super) replier: Replier<Dialect>,
    pub(super) deadline: Instant,
    pub(super) is_one_way: bool,
    pub(super) first_credit: u32,
    pub(super) state_id: StateId,
    /// What few calls have.
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Clone, Default)]
pub(super) struct Extras {
    pub(super) metadata: MetadataBuf,
    pub(super) once: Option<Once>,
    /// For the fallback: a target whose names are replaced by the two strings.
    pub(super) target: Option<(Target<'static>, String, String)>,
    /// How many interceptors were asked.
    pub(super) asked: usize,
    /// Whether the retry cache waits for the answer.
    pub(super) is_cached: bool,
    /// Where a deferred call's handler puts the state id, since the handle has the other half of the job.
    pub(super) deferred_state_id: Option<Arc<StateId>>,
}

pub(super) struct StateId(AtomicI64);

impl Default for StateId {
    fn default() -> Self {
        Self(AtomicI64::new(NO_STATE_ID))
    }
}

impl Facts {
    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub(super) fn reply_state_id(&self) -> Option<i64> {
        Some(self.state_cell().load(Relaxed)).filter(|&state_id| state_id != NO_STATE_ID)
    }

    /// Keeps what the fallback's call is for.
    pub(super) fn keep_target(&mut self, target: Target<'_>) {
        self.extras().target = Some(match target {
            Target::Key(key) => (Target::Key(key), String::new(), String::new()),
            Target::Named { engine, protocol, version, method, methods_hash } => (
                Target::Named { engine, protocol: "", version, method: "", methods_hash },
                protocol.into(),
                method.into(),
            ),
        });
    }

    pub(super) fn target(&self) -> Target<'_> {
        match self.extras.as_ref().and_then(|extras| extras.target.as_ref()) {
            Some(&(Target::Named { engine, version, methods_hash, .. }, ref protocol, ref method)) => {
                Target::Named { engine, protocol, version, method, methods_hash }
            }
            Some(&(key, ..)) => key,
            None => Target::Named {
                engine: Engine::Protobuf,
                protocol: "",
                version: 0,
                method: "",
                methods_hash: 0,
            },
        }
    }

    /// A copy for a deferred reply, which shares the state id.
    pub(super) fn split(&mut self) -> Self {
        self.extras().deferred_state_id.get_or_insert_default();
        let (connection, extras) = (self.connection.clone(), self.extras.clone());
        Self { connection, extras, state_id: StateId::default(), ..*self }
    }

    #[inline]
    fn state_cell(&self) -> &AtomicI64 {
        &self
            .extras
            .as_ref()
            .and_then(|extras| extras.deferred_state_id.as_deref())
            .unwrap_or(&self.state_id)
            .0
    }
}

impl CallContext for Facts {
    fn call_id(&self) -> u64 {
        self.replier.to().id
    }

    fn client_id(&self) -> Option<ClientId> {
        self.replier.to().client
    }

    fn retry_count(&self) -> u32 {
        self.replier.to().retry
    }

    fn metadata(&self) -> Metadata<'_> {
        self.extras.as_ref().map(|extras| extras.metadata.view()).unwrap_or_default()
    }

    fn user(&self) -> User<'_> {
        self.connection.admitted.get().map(|admitted| admitted.user()).unwrap_or_default()
    }

    fn peer(&self) -> Option<SocketAddr> {
        self.connection.peer
    }

    fn connection_id(&self) -> u64 {
        self.connection.id
    }

    fn connection_protocol(&self) -> Option<&str> {
        self.connection.admitted.get()?.protocol.as_deref()
    }

    fn remaining(&self) -> Option<Duration> {
        self.deadline.finite().map(|deadline| deadline - now())
    }

    fn is_cancelled(&self) -> bool {
        !self.is_one_way && self.connection.has_cancelled(self.call_id())
            || self.remaining() == Some(Duration::ZERO)
    }

    fn set_state_id(&self, state_id: i64) {
        self.state_cell().store(state_id, Relaxed);
    }
}
