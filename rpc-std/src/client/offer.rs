//! A client's standing offer of services: a thread that keeps one tunnel waiting, and hands on those that are used.
//!
//! While that thread waits for its tunnel it leads a blocking client, or follows a thread that does. So the tunnels
//! in use are read although nobody blocks on them. The thread blocks only while `State::waiting` holds the sender of
//! its call, and whoever wants it back drops that.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rpc_sans_io::callback::{self, Backoff, Refusal, TunnelsProxy, tunnels_methods};
use rpc_sans_io::{Error, ErrorKind, Outcome, RpcError};

use super::tunnel::Tunnel;
use super::{Client, ClientOf, ItemWriter, Mode, derive};
use crate::clock;
use crate::transport::{IntoSocket, Socket};

/// How long the thread reads the sockets at a time while it has no offer to wait for.
const TURN: Duration = Duration::from_millis(20);

/// Tells how a client's offer of services stands. Dropping it changes nothing.
#[derive(Clone)]
pub struct Offer(Arc<Shared>);

/// The thread that keeps an offer open. Dropping it ends the thread.
pub struct Acceptor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Option<ItemWriter<tunnels_methods::Offer>>,
    is_open: bool,
    /// Why the last offer ended, and whether that may soon pass.
    failure: Option<(RpcError, bool)>,
    is_withdrawn: bool,
    is_dropped: bool,
}

impl Offer {
    /// Blocks until the server has the offer. After `timeout`, or once the server has refused, it gives why not. The
    /// client goes on trying in either case.
    pub fn wait(&self, timeout: Duration) -> Result<(), RpcError> {
        let is_undecided = |state: &State| state.failure.as_ref().is_none_or(|&(_, is_passing)| is_passing);
        let goes_on = |state: &mut State| !state.is_open && is_undecided(state);
        let waited = self.0.has_changed.wait_timeout_while(self.0.lock(), timeout, goes_on);
        let state = waited.unwrap_or_else(PoisonError::into_inner).0;
        match &state.failure {
            _ if state.is_open => Ok(()),
            Some((error, _)) => Err(error.clone()),
            None => Err(RpcError::new(ErrorKind::TimedOut, Outcome::NotRun).because("still connecting")),
        }
    }
}

impl Acceptor {
    /// Offers services through `client`, and gives each connection that its server opens to `serve`.
    pub fn spawn<M: Mode>(client: &ClientOf<M>, serve: impl Fn(Socket) + Send + 'static) -> io::Result<Self> {
        let client: Client = derive(client, |options| {
            (options.lane, options.timeout) = (callback::LANE, None);
            // A server needs a further offer for each connection that it opens.
            options.pin();
        });
        let shared = Arc::new(Shared::default());
        let own = shared.clone();
        std::thread::Builder::new().name("trunkline-offer".into()).spawn(move || own.run(&client, serve))?;
        Ok(Self(shared))
    }

    /// How the offer stands.
    pub fn offer(&self) -> Offer {
        Offer(self.0.clone())
    }

    /// Makes no more offers. The tunnels in use go on until the acceptor is dropped.
    pub fn withdraw(&self) {
        let error = RpcError::new(ErrorKind::Closing, Outcome::NotRun).because("the offer was withdrawn");
        let waiting = self.0.update(|state| {
            (state.is_withdrawn, state.is_open, state.failure) = (true, false, Some((error, false)));
            state.waiting.take()
        });
        drop(waiting);
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.withdraw();
        self.0.update(|state| state.is_dropped = true);
    }
}

impl Shared {
    fn run(&self, client: &Client, serve: impl Fn(Socket)) {
        let mut backoff = Backoff::default();
        while !self.lock().is_withdrawn {
            let started = clock::now();
            let error = match self.accept(client) {
                Ok(socket) => {
                    serve(socket);
                    continue;
                }
                Err(error) => error,
            };
            let jitter = f32::from(getrandom::u32().unwrap_or(0) as u16) / f32::from(u16::MAX);
            let wait = backoff.after(&error, clock::now() - started, jitter);
            self.note_failure(error);
            let Some(wait) = wait else { break };
            let until = clock::now() + wait;
            while clock::now() < until && !self.lock().is_withdrawn {
                client.engine.attend(TURN);
            }
        }
        // A shutdown still finishes the calls that are on the tunnels. A replaced offer has none left to finish.
        while matches!(*self.lock(), State { is_withdrawn: true, is_dropped: false, .. }) {
            client.engine.attend(TURN);
        }
    }

    /// Offers a tunnel, and waits until the server uses it.
    fn accept(&self, client: &Client) -> Result<Socket, Error<Refusal>> {
        let closed = || RpcError::new(ErrorKind::Closing, Outcome::NotRun).because("the offer was closed");
        let (sender, mut items) = TunnelsProxy::new(client).offer(client.engine.secret);
        self.update(|state| (!state.is_withdrawn).then(|| state.waiting = Some(sender.0)))
            .ok_or_else(closed)?;
        let first = items.opened().map_err(Error::Rpc).and_then(|()| {
            self.update(|state| (!state.is_withdrawn).then(|| (state.is_open, state.failure) = (true, None)));
            items.next().ok_or_else(closed)?
        });
        let writer = self.lock().waiting.take().ok_or_else(closed)?;
        Tunnel::new(items.0, writer, first?).into_socket().map_err(|error| closed().because(error).into())
    }

    fn note_failure(&self, error: Error<Refusal>) {
        let is_passing = Backoff::is_passing(&error);
        let error = match error {
            Error::Application(refusal) => RpcError::new(ErrorKind::Denied, Outcome::NotRun).because(refusal),
            Error::Rpc(error)
                if matches!(error.kind(), ErrorKind::UnknownProtocol | ErrorKind::UnknownMethod) =>
            {
                error.because(
                    "the server does not call its clients: it needs `callbacks`, and a release after 0.1",
                )
            }
            Error::Rpc(error) => error,
        };
        self.update(|state| {
            if !state.is_withdrawn {
                if state.failure.as_ref().is_none_or(|(last, _)| last.kind() != error.kind()) {
                    tracing::warn!(%error, "the server does not have this client's offer of services");
                }
                (state.is_open, state.failure) = (false, Some((error, is_passing)));
            }
        });
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.has_changed.notify_all();
        result
    }
}

impl std::fmt::Debug for Offer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Offer").field("is_open", &self.0.lock().is_open).finish()
    }
}

impl std::fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Acceptor").field(&self.offer()).finish()
    }
}
