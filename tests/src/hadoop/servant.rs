//! The handlers of the test protocols, which behave as the Java server's do.

use std::time::Duration;

use rpc_smol::{Context, RemoteError, Server, ServerBuilder};

use super::protocols::*;

const UNCHECKED: &str = "java.lang.IllegalStateException";

/// A server of all three test protocols, ready to bind.
pub fn server() -> ServerBuilder {
    Server::builder()
        .service(ClientProtocolService(Servant))
        .service(TypesProtocolService(Servant))
        .service(EchoProtocolService(Servant))
}

/// The handler of all three.
pub struct Servant;

impl ClientProtocol for Servant {
    fn echo(&self, value: Option<&str>) -> Result<Option<String>, RemoteError> {
        Ok(value.map(Into::into))
    }

    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Ok(a.wrapping_add(b))
    }

    fn fail(&self, context: &Context, message: Option<&str>) -> Result<(), RemoteError> {
        // Java's Writable engine wraps an unchecked exception in an IOException.
        fail(context, message.unwrap_or("null"))
            .map_err(|error| if error.class() == UNCHECKED { RemoteError::new(error) } else { error })
    }

    fn sleep(&self, millis: i32) -> Result<i32, RemoteError> {
        sleep(millis).map(|()| millis)
    }
}

impl EchoProtocol for Servant {
    fn echo(&self, request: Phrase) -> Result<Phrase, RemoteError> {
        Ok(request)
    }

    fn add(&self, request: Terms) -> Result<Sum, RemoteError> {
        Ok(Sum { sum: request.a.wrapping_add(request.b) })
    }

    fn fail(&self, context: &Context, request: Phrase) -> Result<(), RemoteError> {
        fail(context, &request.message)
    }

    fn sleep(&self, request: Delay) -> Result<(), RemoteError> {
        sleep(request.millis)
    }

    fn whoami(&self, context: &Context, (): ()) -> Result<Phrase, RemoteError> {
        let name = context.user().claimed_name();
        name.map(Phrase::from).ok_or_else(|| RemoteError::new("the caller gave no name"))
    }
}

fn fail(context: &Context, message: &str) -> Result<(), RemoteError> {
    match message.split_once(':') {
        Some(("runtime", _)) => Err(RemoteError::with_class(UNCHECKED, message)),
        Some(("standby", _)) => Err(RemoteError::standby(message)),
        Some(("retriable", _)) if context.retry_count() < 2 => Err(RemoteError::retriable(message)),
        Some(("retriable", _)) => Ok(()),
        _ => Err(RemoteError::new(message)),
    }
}

fn sleep(millis: i32) -> Result<(), RemoteError> {
    let millis = millis.try_into().map_err(|_| RemoteError::new("the time to sleep is negative"))?;
    std::thread::sleep(Duration::from_millis(millis));
    Ok(())
}
