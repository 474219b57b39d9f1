//! The protocols. The device and the host compile this same file.

use rpc_sans_io::{message, service};

/// The longest text that is echoed.
pub type Text = heapless::String<64>;

/// The result does not fit its type.
#[message]
#[derive(Debug, PartialEq)]
pub struct Overflow;

/// What `server` serves, and `client` calls.
#[service]
pub trait Calc {
    /// The sum.
    fn add(&self, a: i32, b: i32) -> Result<i32, Overflow>;
    /// The same text.
    fn echo(&self, text: &str) -> Result<Text, Overflow>;
}

/// One measurement.
#[message]
#[derive(Debug, PartialEq)]
pub struct Reading {
    /// How many came before.
    pub index: u32,
    /// The measured value, plus the offset.
    pub value: u32,
}

/// What `sensor` serves beside [`Calc`].
#[service]
pub trait Sensor {
    /// So many readings.
    fn readings(&self, count: u32) -> impl Iterator<Item = Result<Reading, Overflow>>;
    /// Sets what is added to each value.
    #[one_way]
    fn set_offset(&self, offset: u32);
    /// Never returns, like a handler that has crashed.
    fn hang(&self) -> Result<(), Overflow>;
}

/// How `client` tells the host what it saw.
#[service]
pub trait Log {
    /// One round of calls has given these.
    #[one_way]
    fn round(&self, boot: u64, sum: i32, text: &str, total: u32);
}

/// The handlers of [`Calc`].
pub struct Calculator;

impl Calc for Calculator {
    fn add(&self, a: i32, b: i32) -> Result<i32, Overflow> {
        a.checked_add(b).ok_or(Overflow)
    }

    fn echo(&self, text: &str) -> Result<Text, Overflow> {
        text.try_into().map_err(|_| Overflow)
    }
}
