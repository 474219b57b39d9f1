//! A method of each kind. The first two are those of the Writable captures.

use rpc_sans_io::{RemoteError, Upload, service};

#[service(name = "ClientProtocol", version = 1, wires(native, writable))]
pub trait Calc {
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    fn echo(&self, value: &str) -> Result<String, RemoteError>;
    #[at_most_once]
    fn fail(&self, message: &str) -> Result<(), RemoteError>;
}

#[service]
pub trait Feed {
    #[one_way]
    fn note(&self, text: &str);
    fn count(&self, limit: u8) -> impl Iterator<Item = Result<u8, RemoteError>>;
    fn relay(&self, texts: Upload<String>) -> impl Iterator<Item = Result<u8, RemoteError>>;
}

pub struct Calculator;

impl Calc for Calculator {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Ok(a.wrapping_add(b))
    }

    fn echo(&self, value: &str) -> Result<String, RemoteError> {
        Ok(value.into())
    }

    fn fail(&self, message: &str) -> Result<(), RemoteError> {
        Err(RemoteError::new(message))
    }
}
