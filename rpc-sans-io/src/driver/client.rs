//! The client over a blocking port.

use core::time::Duration;

use embassy_futures::block_on;
use embedded_io::{Error as _, ErrorKind, Read, ReadReady, Write, WriteReady};
use rpc_proto::RpcError;
use rpc_proto::method::Method;
use rpc_proto::proxy::{CallResult, Caller, Exclusive, ExclusiveCaller};

use super::session::{Io, Session};

/// Calls a server on a serial line, one call at a time, in two buffers of `BUFFER` bytes.
///
/// Give it, or `&mut` it, to a proxy. It polls the port until the answer comes or the call's time is up.
/// The port's `flush` has no such limit, and must return by itself.
pub struct Client<P, C, const BUFFER: usize>(Session<Polled<P, C>, BUFFER>);

/// The time, for a [`Client`]. Any `FnMut() -> u32` is one.
pub trait Clock {
    /// Milliseconds from any origin. The count may wrap.
    fn millis(&mut self) -> u32;

    /// Called when the port is not ready. It may sleep until the next interrupt or tick.
    fn idle(&mut self) {}
}

impl<F: FnMut() -> u32> Clock for F {
    fn millis(&mut self) -> u32 {
        self()
    }
}

impl<P: Read + ReadReady + Write + WriteReady, C: Clock, const BUFFER: usize> Client<P, C, BUFFER> {
    /// A client that has sent nothing yet. `nonce` must be new at each boot, as a random number or a boot
    /// counter is: it tells this boot's calls and replies from the last one's.
    pub fn new(port: P, clock: C, nonce: u64) -> Self {
        Self(Session::new(Polled { port, clock }, nonce))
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

/// The items of a stream. Dropping it stops the producer.
pub struct Stream<'a, P, C, const BUFFER: usize, M: Method>
where
    P: Read + ReadReady + Write + WriteReady,
    C: Clock,
{
    client: &'a mut Client<P, C, BUFFER>,
    early: Option<CallResult<M>>,
}

impl<P: Read + ReadReady + Write + WriteReady, C: Clock, const BUFFER: usize, M: Method> Iterator
    for Stream<'_, P, C, BUFFER, M>
{
    type Item = CallResult<M>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(self.client.0.next_item::<M>(&mut self.early))
    }
}

impl<P: Read + ReadReady + Write + WriteReady, C: Clock, const BUFFER: usize, M: Method> Drop
    for Stream<'_, P, C, BUFFER, M>
{
    fn drop(&mut self) {
        // Without credit the producer stands still, whether or not it hears of this.
        let _ = block_on(self.client.0.close());
    }
}

macro_rules! callers {
    ($($client:ty),*) => {$(
        impl<P, C, const BUFFER: usize> Caller for $client {
            type Mode = Exclusive;
        }

        impl<P: Read + ReadReady + Write + WriteReady, C: Clock, const BUFFER: usize> ExclusiveCaller for $client {
            type Stream<'a, M: Method> = Stream<'a, P, C, BUFFER, M> where Self: 'a;

            fn unary<M: Method>(&mut self, args: M::Args<'_>) -> CallResult<M> {
                block_on(self.0.unary::<M>(args))
            }

            fn one_way<M: Method>(&mut self, args: M::Args<'_>) -> Result<(), RpcError> {
                block_on(self.0.one_way::<M>(args))
            }

            fn stream<M: Method>(&mut self, args: M::Args<'_>) -> Result<Self::Stream<'_, M>, RpcError> {
                let early = block_on(self.0.call::<M>(args))?;
                Ok(Stream { client: self, early })
            }
        }
    )*};
}

callers!(Client<P, C, BUFFER>, &mut Client<P, C, BUFFER>);

struct Polled<P, C> {
    port: P,
    clock: C,
}

impl<P: embedded_io::ErrorType, C: Clock> Polled<P, C> {
    fn when_ready(
        &mut self,
        is_ready: Result<bool, P::Error>,
        patience: u32,
        transfer: impl FnOnce(&mut P) -> Result<usize, P::Error>,
    ) -> Option<Result<usize, ErrorKind>> {
        if let Ok(false) = is_ready {
            if patience > 0 {
                self.clock.idle();
            }
            return None;
        }
        Some(is_ready.and_then(|_| transfer(&mut self.port)).map_err(|error| error.kind()))
    }
}

impl<P: Read + ReadReady + Write + WriteReady, C: Clock> Io for Polled<P, C> {
    fn millis(&mut self) -> u32 {
        self.clock.millis()
    }

    async fn read(&mut self, bytes: &mut [u8], patience: u32) -> Option<Result<usize, ErrorKind>> {
        let is_ready = self.port.read_ready();
        self.when_ready(is_ready, patience, |port| port.read(bytes))
    }

    async fn write(&mut self, bytes: &[u8], _: u32) -> Option<Result<usize, ErrorKind>> {
        // A transmitter is ready again within a byte's time, and may raise no interrupt to end a sleep.
        let is_ready = self.port.write_ready();
        self.when_ready(is_ready, 0, |port| port.write(bytes))
    }

    async fn flush(&mut self, _: u32) -> Option<Result<(), ErrorKind>> {
        Some(self.port.flush().map_err(|error| error.kind()))
    }
}
