//! What the command is run against.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};

use rpc_smol::{Context, RemoteError, Server, ServerBuilder, message, service};

#[service(name = "ClientProtocol", version = 1, wires(native, writable))]
pub(crate) trait Calc {
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[service(name = "ClientProtocol", version = 2)]
pub(crate) trait Calc2 {
    fn add(&self, a: i64, b: i64) -> Result<i64, ()>;
}

#[message]
pub(crate) enum Fault {
    Jammed { at: u32 },
    Off,
}

#[service(name = "org.example.Meter")]
pub(crate) trait Meter {
    fn count(&self, end: u64, fail_at: Option<u32>) -> impl Iterator<Item = Result<u64, Fault>>;
    /// Yields 0, waits for the test, and yields 1.
    fn pause(&self) -> impl Iterator<Item = Result<u8, ()>>;
    #[one_way]
    fn bump(&self, by: u32);
    #[at_most_once]
    #[high_priority]
    fn whoami(&self, context: &Context) -> Result<Option<String>, ()>;
}

#[derive(Clone)]
pub(crate) struct Handler {
    pub(crate) total: Arc<AtomicU32>,
    pub(crate) barrier: Arc<Barrier>,
}

impl Calc for Handler {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        self.total.fetch_add(1, SeqCst);
        a.checked_add(b).ok_or_else(|| RemoteError::new("overflow"))
    }
}

impl Calc2 for Handler {
    fn add(&self, a: i64, b: i64) -> Result<i64, ()> {
        a.checked_add(b).ok_or(())
    }
}

impl Meter for Handler {
    fn count(&self, end: u64, fail_at: Option<u32>) -> impl Iterator<Item = Result<u64, Fault>> {
        (0..end)
            .map(move |n| fail_at.filter(|&at| n == at.into()).map_or(Ok(n), |at| Err(Fault::Jammed { at })))
    }

    fn pause(&self) -> impl Iterator<Item = Result<u8, ()>> {
        (0..2).inspect(|&n| _ = (n == 1).then(|| self.barrier.wait())).map(Ok)
    }

    fn bump(&self, by: u32) {
        self.total.fetch_add(by, SeqCst);
        self.barrier.wait();
    }

    fn whoami(&self, context: &Context) -> Result<Option<String>, ()> {
        Ok(context.user().proven_name().map(Into::into))
    }
}

impl Handler {
    pub(crate) fn new() -> Self {
        Self { total: Arc::default(), barrier: Arc::new(Barrier::new(2)) }
    }

    pub(crate) fn total(&self) -> u32 {
        self.total.load(SeqCst)
    }

    pub(crate) fn builder(&self) -> ServerBuilder {
        Server::builder().service(CalcService(self.clone())).service(MeterService(self.clone()))
    }
}

pub(crate) fn serve(settings: impl FnOnce(ServerBuilder) -> ServerBuilder) -> (Server, Handler) {
    let handler = Handler::new();
    (settings(handler.builder()).bind("127.0.0.1:0").unwrap(), handler)
}
