//! Keeps ids that a caller supplies to one call. A retry cache knows a call by its ids alone, and would
//! answer a second call that had them with the first one's reply.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use core::hash::{Hash, Hasher};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rpc_proto::wire::{Dialect, Target};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{CallIds, Request};

const UNUSED: usize = 0;
const SPENT: usize = 1;
/// How many typed calls with given ids a pool remembers.
const REMEMBERED: usize = 16_384;

/// Which call has a handle's ids. The handle's copies share it.
#[derive(Debug)]
pub(super) struct IdsUse {
    /// [`UNUSED`], [`SPENT`] or the call's fingerprint.
    call: AtomicUsize,
    pub(super) is_forwarded: bool,
}

impl IdsUse {
    pub(super) fn new(is_forwarded: bool) -> Arc<Self> {
        Arc::new(Self { call: AtomicUsize::new(UNUSED), is_forwarded })
    }

    /// A handler does not retry what has succeeded, so an equal call after that is a new one.
    pub(super) fn note_success(&self) {
        if self.is_forwarded {
            self.call.store(SPENT, Relaxed);
        }
    }
}

/// The latest typed calls with given ids, since a handler may ask for a new handle for each of its calls.
#[derive(Default)]
pub(super) struct GivenIds {
    /// Each call's fingerprint, under the hash of its ids, user and servers.
    calls: BTreeMap<u64, usize>,
    oldest_first: VecDeque<u64>,
}

impl GivenIds {
    /// Lets `request` have its ids if it is the first call with them, or a retry of that call.
    pub(super) fn claim(&mut self, request: &Request, wire: Dialect) -> Result<(), RpcError> {
        let options = &request.options;
        let (Some(ids), Some(used)) = (options.ids, &options.ids_use) else { return Ok(()) };
        let is_typed = request.info().is_some();
        // A proxy has usually dropped the handle by now, and then the body need not be hashed.
        let is_last_use = Arc::strong_count(options) == 1 && Arc::strong_count(used) == 1;
        if !is_typed && is_last_use && used.call.load(Relaxed) == UNUSED {
            return Ok(());
        }
        let call = fingerprint(request, wire)?;
        let first = used.call.compare_exchange(UNUSED, call, Relaxed, Relaxed).err().unwrap_or(call);
        if first == call && (!is_typed || self.first_with(ids, request, call) == call) {
            return Ok(());
        }
        Err(RpcError::new(ErrorKind::Unsupported, Outcome::NotRun).because(
            "the ids from `forwarding` or `with_ids` belong to an earlier call: make other calls without \
             them, as through `within(context)` and `with_user` or `with_proxy_user`",
        ))
    }

    /// The fingerprint of the first call with these ids, which is `call` if there was none.
    fn first_with(&mut self, ids: CallIds, request: &Request, call: usize) -> usize {
        let key = hash((ids, &request.options.user, &request.options.servers.list));
        if self.oldest_first.len() > REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.calls.remove(&oldest);
        }
        *self.calls.entry(key).or_insert_with(|| {
            self.oldest_first.push_back(key);
            call
        })
    }
}

/// A hash of the method and the arguments that is neither [`UNUSED`] nor [`SPENT`].
fn fingerprint(request: &Request, wire: Dialect) -> Result<usize, RpcError> {
    let body = request.body.bytes();
    let hash = match request.target(wire)? {
        Target::Key(key) => hash((key.protocol, key.version, key.method, key.shape, body)),
        Target::Named { protocol, version, method, .. } => hash((protocol, version, method, body)),
    };
    Ok((hash as usize).max(SPENT + 1))
}

#[allow(deprecated, reason = "its replacement is only in std")]
fn hash(value: impl Hash) -> u64 {
    let mut hasher = core::hash::SipHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
