//! The client over an async port.

use core::time::Duration;

use embassy_futures::select::{Either, select};
use embedded_io_async::{Error, ErrorKind, Read, Write};
use rpc_proto::RpcError;
use rpc_proto::method::Method;
use rpc_proto::proxy::{CallResult, Caller, ExclusiveAsync, ExclusiveAsyncCaller};

use super::session::{Io, Session};

/// [`Client`](super::Client) for an async port, on any executor.
///
/// A call's future may be dropped at any point: the next call cancels it and is not disturbed. The port's
/// `read` is dropped whenever a timer fires, so it must be cancel-safe, as a buffered UART's is.
pub struct AsyncClient<P, C, const BUFFER: usize>(Session<Timed<P, C>, BUFFER>);

/// The time, for an [`AsyncClient`].
pub trait AsyncClock {
    /// Milliseconds from any origin. The count may wrap.
    fn millis(&mut self) -> u32;

    /// Ends after `millis` milliseconds, which are at least one and at most a minute's.
    fn sleep(&mut self, millis: u32) -> impl Future<Output = ()>;
}

impl<P: Read + Write, C: AsyncClock, const BUFFER: usize> AsyncClient<P, C, BUFFER> {
    /// A client that has sent nothing yet. `nonce` must be new at each boot, as for
    /// [`Client::new`](super::Client::new).
    pub fn new(port: P, clock: C, nonce: u64) -> Self {
        Self(Session::new(Timed { port, clock }, nonce))
    }

    /// Sets how long a call may take, and how long the line may be silent under a stream: 30 s by default.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.0.timeout = timeout;
    }

    /// The port.
    pub fn port_mut(&mut self) -> &mut P {
        &mut self.0.io.port
    }
}

/// The items of a stream. Once it is dropped the producer gets no more credit, and the client's next call
/// ends it.
pub struct AsyncStream<'a, P, C, const BUFFER: usize, M: Method> {
    client: &'a mut AsyncClient<P, C, BUFFER>,
    early: Option<CallResult<M>>,
}

impl<P: Read + Write, C: AsyncClock, const BUFFER: usize, M: Method> AsyncStream<'_, P, C, BUFFER, M> {
    /// The next item, or `None` after the end or an error. Dropping the future loses no item.
    pub async fn next(&mut self) -> Option<CallResult<M>> {
        self.client.0.next_item::<M>(&mut self.early).await
    }

    /// Ends the producer now.
    pub async fn close(self) -> Result<(), RpcError> {
        self.client.0.close().await
    }
}

macro_rules! callers {
    ($($client:ty),*) => {$(
        impl<P, C, const BUFFER: usize> Caller for $client {
            type Mode = ExclusiveAsync;
        }

        impl<P: Read + Write, C: AsyncClock, const BUFFER: usize> ExclusiveAsyncCaller for $client {
            type Stream<'a, M: Method> = AsyncStream<'a, P, C, BUFFER, M> where Self: 'a;

            fn unary<M: Method>(&mut self, args: M::Args<'_>) -> impl Future<Output = CallResult<M>> {
                self.0.unary::<M>(args)
            }

            fn one_way<M: Method>(&mut self, args: M::Args<'_>) -> impl Future<Output = Result<(), RpcError>> {
                self.0.one_way::<M>(args)
            }

            async fn stream<M: Method>(&mut self, args: M::Args<'_>) -> Result<Self::Stream<'_, M>, RpcError> {
                let early = self.0.call::<M>(args).await?;
                Ok(AsyncStream { client: self, early })
            }
        }
    )*};
}

callers!(AsyncClient<P, C, BUFFER>, &mut AsyncClient<P, C, BUFFER>);

struct Timed<P, C> {
    port: P,
    clock: C,
}

async fn within<T>(
    clock: &mut impl AsyncClock,
    patience: u32,
    operation: impl Future<Output = Result<T, impl Error>>,
) -> Option<Result<T, ErrorKind>> {
    let timer = async {
        if patience > 0 {
            clock.sleep(patience).await;
        }
    };
    match select(operation, timer).await {
        Either::First(result) => Some(result.map_err(|error| error.kind())),
        Either::Second(()) => None,
    }
}

impl<P: Read + Write, C: AsyncClock> Io for Timed<P, C> {
    fn millis(&mut self) -> u32 {
        self.clock.millis()
    }

    async fn read(&mut self, bytes: &mut [u8], patience: u32) -> Option<Result<usize, ErrorKind>> {
        within(&mut self.clock, patience, self.port.read(bytes)).await
    }

    async fn write(&mut self, bytes: &[u8], patience: u32) -> Option<Result<usize, ErrorKind>> {
        within(&mut self.clock, patience, self.port.write(bytes)).await
    }

    async fn flush(&mut self, patience: u32) -> Option<Result<(), ErrorKind>> {
        within(&mut self.clock, patience, self.port.flush()).await
    }
}
