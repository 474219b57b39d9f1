//! The protocols between the server and the tests.

use std::collections::BTreeMap;
use std::time::Duration;

use rpc_smol::{Context, RemoteError, message, service};

#[message]
#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    Jammed { at: u64 },
    Off,
}

/// Values of many types.
#[message]
#[derive(Debug, PartialEq)]
pub(crate) struct Sample {
    numbers: (u8, i16, u64, i128, f64),
    text: (char, String),
    faults: Vec<Option<Fault>>,
    flags: BTreeMap<String, [bool; 2]>,
    time: Duration,
}

/// The value that each side expects of the other.
pub(crate) fn sample() -> Sample {
    Sample {
        numbers: (200, -300, u64::MAX, i128::MIN, 1.5),
        text: ('é', "héllo".into()),
        faults: vec![Some(Fault::Jammed { at: 300 }), None, Some(Fault::Off)],
        flags: BTreeMap::from([("a".into(), [true, false])]),
        time: Duration::new(3, 4),
    }
}

/// What a server has seen of the calls that get no answer.
#[message]
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Seen {
    pub(crate) notes: u64,
    pub(crate) sum_of_notes: u64,
    pub(crate) waits_started: u32,
    pub(crate) waits_cancelled: u32,
    pub(crate) streams_dropped: u32,
}

#[service(name = "ClientProtocol", version = 1, wires(native, writable))]
pub(crate) trait Calc {
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[service(name = "Lab", version = 2)]
pub(crate) trait Lab {
    /// Gives the server's sample, and whether the client's is the same.
    fn exchange(&self, theirs: Sample) -> Result<(Sample, bool), Fault>;
    fn reverse(&self, bytes: &[u8]) -> Result<Vec<u8>, Fault>;
    fn whoami(&self, context: &Context) -> Result<String, Fault>;
    fn jam(&self, at: u64) -> Result<(), Fault>;
    fn crash(&self) -> Result<(), Fault>;
    /// Gives the numbers below `end`, but ends with an error in place of `fail_at`.
    fn count(&self, end: u64, fail_at: Option<u64>) -> impl Iterator<Item = Result<u64, Fault>>;
    #[one_way]
    fn note(&self, number: u64);
    /// Adds to the balance, and gives the new one.
    #[at_most_once]
    fn deposit(&self, amount: u64) -> Result<u64, Fault>;
    fn wait_for_cancel(&self, context: &Context) -> Result<(), Fault>;
    fn seen(&self) -> Result<Seen, Fault>;
}
