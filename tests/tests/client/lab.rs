//! The services that the tests call, and what their handlers have seen.

use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, Mutex};

use rpc_smol::writable::BytesWritable;
use rpc_smol::{Context, Exception, RemoteError, Reply, message, service};
use trunkline_tests::wait::until;

use crate::clients::SHORT;
use crate::servers::{AnyServer, Settings};

#[message]
#[derive(Debug, PartialEq)]
pub(crate) struct Overdrawn(pub(crate) i32);

impl Exception for Overdrawn {
    fn to_remote(&self) -> RemoteError {
        RemoteError::with_class("bank.Overdrawn", self.0)
    }

    fn from_remote(exception: &RemoteError) -> Option<Self> {
        exception.message().parse().ok().filter(|_| exception.class() == "bank.Overdrawn").map(Self)
    }
}

#[service(wires(native, writable))]
pub(crate) trait Lab {
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    fn echo(&self, bytes: &[u8]) -> Result<BytesWritable, RemoteError>;
    fn zeros(&self, count: i32) -> Result<BytesWritable, RemoteError>;
    /// Each of these adds one to the counter, waits while the server is held, and gives the new count.
    fn bump(&self) -> Result<i32, RemoteError>;
    #[idempotent]
    fn bump_freely(&self) -> Result<i32, RemoteError>;
    #[at_most_once]
    fn bump_once(&self) -> Result<i32, RemoteError>;
    fn bump_padded(&self, padding: &[u8]) -> Result<i32, RemoteError>;
    /// Answers once `count` calls of it have come, in the reverse order.
    #[deferred]
    fn meet(&self, value: i32, count: i32) -> Result<i32, RemoteError>;
    /// Asks for another try until it has had `tries`.
    fn insist(&self, context: &Context, tries: i32) -> Result<(), RemoteError>;
    fn withdraw(&self, amount: i32) -> Result<(), Overdrawn>;
    fn panic(&self) -> Result<(), RemoteError>;
    fn connection(&self, context: &Context) -> Result<i64, RemoteError>;
    fn caller(&self, context: &Context) -> Result<String, RemoteError>;
    /// The milliseconds that remain, at the end of a chain through `next` unless that is empty.
    fn remaining(&self, context: &Context, next: &str) -> Result<i64, RemoteError>;
    /// Adds one to the counter, and another when nobody waits any longer.
    fn linger(&self, context: &Context) -> Result<(), RemoteError>;
}

#[service]
pub(crate) trait Feed {
    /// Counts from zero, and adds one to the counter for each item.
    fn count(&self, end: i32) -> impl Iterator<Item = Result<i32, RemoteError>>;
    #[one_way]
    fn note(&self, value: i32, padding: &[u8]);
}

#[derive(Default)]
pub(crate) struct State {
    counter: AtomicI32,
    pub(crate) is_standby: AtomicBool,
    pub(crate) is_held: AtomicBool,
    pub(crate) notes: Mutex<Vec<i32>>,
    meeting: Mutex<Vec<(i32, Reply<i32, RemoteError>)>>,
}

impl State {
    pub(crate) fn counter(&self) -> i32 {
        self.counter.load(SeqCst)
    }

    fn increment(&self) -> Result<i32, RemoteError> {
        if self.is_standby.load(SeqCst) {
            return Err(RemoteError::standby("ask the other one"));
        }
        Ok(self.counter.fetch_add(1, SeqCst) + 1)
    }
}

struct Handler(Arc<State>);

impl Lab for Handler {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Ok(a + b)
    }

    fn echo(&self, bytes: &[u8]) -> Result<BytesWritable, RemoteError> {
        Ok(BytesWritable(bytes.into()))
    }

    fn zeros(&self, count: i32) -> Result<BytesWritable, RemoteError> {
        Ok(BytesWritable(vec![0; count as usize]))
    }

    fn bump(&self) -> Result<i32, RemoteError> {
        let count = self.0.increment();
        until("the server is let go", || !self.0.is_held.load(SeqCst));
        count
    }

    fn bump_freely(&self) -> Result<i32, RemoteError> {
        self.bump()
    }

    fn bump_once(&self) -> Result<i32, RemoteError> {
        self.bump()
    }

    fn bump_padded(&self, _: &[u8]) -> Result<i32, RemoteError> {
        self.bump()
    }

    fn meet(&self, value: i32, count: i32, reply: Reply<i32, RemoteError>) {
        let mut meeting = self.0.meeting.lock().unwrap();
        meeting.push((value, reply));
        if meeting.len() == count as usize {
            meeting.drain(..).rev().for_each(|(value, reply)| reply.send(Ok(value)));
        }
    }

    fn insist(&self, context: &Context, tries: i32) -> Result<(), RemoteError> {
        self.0.increment()?;
        if context.retry_count() + 1 < tries as u32 { Err(RemoteError::retriable("not yet")) } else { Ok(()) }
    }

    fn withdraw(&self, amount: i32) -> Result<(), Overdrawn> {
        Err(Overdrawn(amount))
    }

    fn panic(&self) -> Result<(), RemoteError> {
        std::panic::resume_unwind(Box::new("on purpose"))
    }

    fn connection(&self, context: &Context) -> Result<i64, RemoteError> {
        Ok(context.connection_id() as i64)
    }

    fn caller(&self, context: &Context) -> Result<String, RemoteError> {
        let (user, label) = (context.user().claimed_name(), context.metadata().caller_context());
        Ok(format!("{}:{}", user.unwrap_or_default(), label.unwrap_or_default()))
    }

    fn remaining(&self, context: &Context, next: &str) -> Result<i64, RemoteError> {
        if next.is_empty() {
            return Ok(context.remaining().map_or(-1, |time| time.as_millis() as i64));
        }
        std::thread::sleep(SHORT);
        Ok(LabProxy::new(rpc_std::Client::connect(next)?.within(context)).remaining("")?)
    }

    fn linger(&self, context: &Context) -> Result<(), RemoteError> {
        self.0.increment()?;
        until("the call is cancelled", || context.is_cancelled());
        self.0.increment().map(drop)
    }
}

impl Feed for Handler {
    fn count(&self, end: i32) -> impl Iterator<Item = Result<i32, RemoteError>> {
        (0..end).map(|item| self.0.increment().map(|_| item))
    }

    fn note(&self, value: i32, _: &[u8]) {
        self.0.notes.lock().unwrap().push(value);
    }
}

/// Running services. It derefs to their handlers' state.
pub(crate) struct Host {
    pub(crate) address: String,
    pub(crate) server: AnyServer,
    state: Arc<State>,
}

impl Host {
    pub(crate) fn start() -> Self {
        Self::with(Settings::default())
    }

    pub(crate) fn with(settings: Settings) -> Self {
        Self::at("127.0.0.1:0", settings).unwrap()
    }

    pub(crate) fn at(address: &str, settings: Settings) -> std::io::Result<Self> {
        let state = Arc::<State>::default();
        let (lab, feed) = (LabService(Handler(state.clone())), FeedService(Handler(state.clone())));
        let (server, address) = AnyServer::start(address, settings, lab, feed)?;
        Ok(Self { address, server, state })
    }
}

impl Deref for Host {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}
