//! What an endpoint is made from.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use rpc_proto::serve::{AsyncService, Service};
use rpc_proto::wire::{ClientId, MetadataBuf};
use rpc_proto::{ErrorKind, Escaped, Outcome, RpcError, User};

use super::registry::Registry;
use super::{Limits, RawCall};
use crate::security::Gate;
use crate::{CallInfo, Interceptor};

type OnConnect = dyn Fn(&ConnectionInfo<'_>) + Send + Sync;
type OnDisconnect = dyn Fn(&ConnectionInfo<'_>, &RpcError) + Send + Sync;

/// The services, hooks and settings of a new [`Endpoint`](super::Endpoint).
pub struct Config {
    /// The limits of size, count and time.
    pub limits: Limits,
    /// The security layers, and who is let in.
    pub gate: Gate,
    /// From when a call is logged as slow: 1 s.
    pub slow_call: Duration,
    /// Whether native clients may ask which methods it serves. They may by default.
    pub reflection: bool,
    pub(super) registry: Registry,
    pub(super) interceptors: Vec<Box<dyn Interceptor>>,
    pub(super) on_connect: Vec<Box<OnConnect>>,
    pub(super) on_disconnect: Vec<Box<OnDisconnect>>,
}

/// A connection whose hello was accepted.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ConnectionInfo<'a> {
    /// The number that its calls' contexts give as `connection_id`.
    pub id: u64,
    /// The client's id, which its other connections share.
    pub client_id: ClientId,
    /// Who it is.
    pub user: User<'a>,
    /// Its TCP address.
    pub peer: Option<SocketAddr>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            gate: Gate::default(),
            slow_call: Duration::from_secs(1),
            reflection: true,
            registry: Registry::default(),
            interceptors: Vec::new(),
            on_connect: Vec::new(),
            on_disconnect: Vec::new(),
        }
    }
}

impl Config {
    /// Adds a service whose handlers may block.
    pub fn service(&mut self, service: impl Service + Send + Sync + 'static) {
        self.registry.add_blocking(service);
    }

    /// Adds a service whose handlers must not block.
    pub fn async_service(&mut self, service: impl AsyncService + Send + Sync + 'static) {
        self.registry.add_async(service);
    }

    /// Gives every call of a protocol or method that is not served to `handler`, undecoded. It must not
    /// block. An endpoint with only a fallback gives it the built-in protocols too.
    pub fn fallback<F>(&mut self, handler: impl Fn(RawCall) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.registry.set_fallback(Box::new(move |call| Box::pin(handler(call))));
    }

    /// Adds code that runs around every call.
    pub fn intercept(&mut self, interceptor: impl Interceptor) {
        self.interceptors.push(Box::new(interceptor));
    }

    /// Refuses each call, built-in ones too, for which `allows` gives `false`. Judge by the user's
    /// `proven_name`.
    pub fn authorize(&mut self, allows: impl Fn(&CallInfo<'_>) -> bool + Send + Sync + 'static) {
        self.intercept(Authorizer(allows));
    }

    /// Adds code that runs when a client's hello has been accepted. It must not block.
    pub fn on_connect(&mut self, hook: impl Fn(&ConnectionInfo<'_>) + Send + Sync + 'static) {
        self.on_connect.push(Box::new(hook));
    }

    /// Adds code that runs when such a connection has ended, with the cause. It must not block.
    pub fn on_disconnect(&mut self, hook: impl Fn(&ConnectionInfo<'_>, &RpcError) + Send + Sync + 'static) {
        self.on_disconnect.push(Box::new(hook));
    }
}

struct Authorizer<F>(F);

impl<F: Fn(&CallInfo<'_>) -> bool + Send + Sync + 'static> Interceptor for Authorizer<F> {
    fn before(&self, call: &CallInfo<'_>, _: &mut MetadataBuf) -> Result<(), RpcError> {
        if (self.0)(call) {
            return Ok(());
        }
        let user = call.user.claimed_name().unwrap_or("an anonymous user");
        let [user, protocol, method] = [user, call.protocol, call.method].map(Escaped);
        Err(RpcError::new(ErrorKind::Denied, Outcome::NotRun)
            .because(format_args!("{user} may not call {protocol}.{method}")))
    }
}
