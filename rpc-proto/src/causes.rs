//! Lets `?` turn other errors into a [`RemoteError`], whose message then has the whole chain of causes.

use alloc::boxed::Box;
use alloc::string::ToString;
use core::error::Error;

use crate::RemoteError;

/// Joins the messages with colons, as in `cannot open the log: permission denied`.
fn with_causes(error: &dyn Error) -> RemoteError {
    let mut message = error.to_string();
    for cause in core::iter::successors(error.source(), |&cause| cause.source()) {
        // Some errors already end with their cause's message.
        let cause = cause.to_string();
        if !message.ends_with(&cause) {
            message.extend([": ", &cause]);
        }
    }
    RemoteError::new(message)
}

impl From<Box<dyn Error + '_>> for RemoteError {
    fn from(error: Box<dyn Error + '_>) -> Self {
        with_causes(&*error)
    }
}

impl From<Box<dyn Error + Send + Sync + '_>> for RemoteError {
    fn from(error: Box<dyn Error + Send + Sync + '_>) -> Self {
        with_causes(&*error)
    }
}

#[cfg(feature = "std")]
impl From<std::io::Error> for RemoteError {
    fn from(error: std::io::Error) -> Self {
        with_causes(&error)
    }
}

#[cfg(feature = "anyhow")]
impl From<anyhow::Error> for RemoteError {
    fn from(error: anyhow::Error) -> Self {
        with_causes(&*error)
    }
}
