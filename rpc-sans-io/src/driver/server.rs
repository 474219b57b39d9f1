//! The server. [`Server::step`] decides, and the blocking and the async loop only move bytes.

use core::task::{Context, Waker};

use embedded_io::{Read, ReadReady, Write};
use rpc_proto::ErrorKind;
use rpc_proto::method::MethodKind;
use rpc_proto::serve::{Exchange, Responder};
use rpc_proto::wire::{Failure, Inbox, Line};

use super::{CHUNK, Outbox, ServiceList, Services, max_frame};
use crate::server::{self, Event, Route, route};

/// Serves one client on a serial line, one call at a time, in two buffers of `BUFFER` bytes.
///
/// It borrows neither its port nor its services, so it can live in a `static`. After an error from the
/// port it can go on: only the frames under way are lost.
pub struct Server<const BUFFER: usize> {
    machine: server::Server<Line>,
    inbox: Inbox<heapless::Vec<u8, BUFFER>>,
    out: Outbox<BUFFER>,
}

enum Step<E> {
    NeedsBytes,
    Done,
    Run(Route, E),
}

impl<const BUFFER: usize> Server<BUFFER> {
    /// A server that waits for a hello. `nonce` is a number that is new at each boot.
    #[inline]
    pub fn new(nonce: u64) -> Self {
        Self {
            machine: server::Server::new(Line, nonce).with_max_frame(const { max_frame(BUFFER) }),
            inbox: Inbox::new(heapless::Vec::new()),
            out: Outbox::new(),
        }
    }

    /// Answers the calls that one read completes, and sends one item of a stream. It never waits for
    /// input. Gives `false` if there was nothing to do, so that the caller may sleep until an interrupt.
    pub fn poll<P: Read + ReadReady + Write, const STREAMS: usize>(
        &mut self,
        port: &mut P,
        services: &mut Services<STREAMS, impl ServiceList>,
    ) -> Result<bool, P::Error> {
        let (mut has_read, mut has_worked) = (false, false);
        loop {
            self.send(port)?;
            match self.step(services) {
                Step::Run(route, mut exchange) => {
                    services.list.call(route, &mut exchange);
                    continue;
                }
                Step::Done => continue,
                Step::NeedsBytes => {}
            }
            if has_read {
                return Ok(has_worked);
            }
            has_read = true;
            if port.read_ready()? {
                let mut chunk = [0; CHUNK];
                let len = port.read(&mut chunk[..self.inbox.room().min(CHUNK)])?;
                has_worked = self.inbox.extend(chunk.get(..len).unwrap_or_default()) > 0;
            }
            has_worked |= services.produce(&mut Context::from_waker(Waker::noop()), &mut self.out.frames);
        }
    }

    /// Serves until the port fails or reaches its end.
    ///
    /// The future may be dropped and made again: no byte is lost, if the port's own `read` and `write`
    /// are cancel-safe. An async handler that was running is dropped with it, and its call times out.
    #[cfg(feature = "embedded-io-async")]
    pub async fn run<P: embedded_io_async::Read + embedded_io_async::Write, const STREAMS: usize>(
        &mut self,
        port: &mut P,
        services: &mut Services<STREAMS, impl ServiceList>,
    ) -> Result<(), P::Error> {
        use core::task::Poll;

        use embassy_futures::select::{Either, select};
        use embassy_futures::yield_now;

        loop {
            while let Some(bytes) = self.out.unsent() {
                self.out.sent += port.write(bytes).await?;
            }
            if !self.out.frames.is_empty() {
                port.flush().await?;
                self.out.clear();
            }
            match self.step(services) {
                Step::Run(route, mut exchange) => {
                    services.list.call_async(route, &mut exchange).await;
                    continue;
                }
                Step::Done => continue,
                Step::NeedsBytes => {}
            }
            // A port that is always ready must not starve the executor's other tasks.
            yield_now().await;
            let mut chunk = [0; CHUNK];
            let item = core::future::poll_fn(|cx| match services.produce(cx, &mut self.out.frames) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            });
            let read = port.read(&mut chunk[..self.inbox.room().min(CHUNK)]);
            if let Either::First(len) = select(read, item).await
                && self.inbox.extend(chunk.get(..len?).unwrap_or_default()) == 0
            {
                return Ok(());
            }
        }
    }

    /// Writes and flushes the frame in the outbox. A USB port holds a full packet back until then.
    fn send<P: Write>(&mut self, port: &mut P) -> Result<(), P::Error> {
        while let Some(bytes) = self.out.unsent() {
            self.out.sent += port.write(bytes)?;
        }
        if !self.out.frames.is_empty() {
            port.flush()?;
            self.out.clear();
        }
        Ok(())
    }

    /// Handles one frame, with the outbox empty.
    #[inline]
    fn step<'a, const STREAMS: usize, L: ServiceList>(
        &'a mut self,
        services: &mut Services<STREAMS, L>,
    ) -> Step<impl Exchange + Send + use<'a, BUFFER, STREAMS, L>> {
        let out = &mut self.out.frames;
        match self.machine.step(&mut self.inbox, out) {
            None => return Step::NeedsBytes,
            Some(None | Some(Event::Pack { .. } | Event::End { .. })) => {}
            Some(Some(Event::Hello(_))) => services.stop(|_| true),
            Some(Some(Event::Cancel(id))) => services.stop(|stream| stream == id),
            Some(Some(Event::Credit { id, total })) => {
                if STREAMS > 0 && !services.grant(id, total, out) {
                    let gone = Failure::new(ErrorKind::ConnectionLost, rpc_proto::Outcome::Unknown, "");
                    self.machine.replier(id).responder(out).fail(gone);
                }
            }
            Some(Some(Event::Call(call))) => match route(L::protocols(), &call.header.target, |_, _| true) {
                Ok(route) if STREAMS > 0 && route.info.kind == MethodKind::Stream => {
                    services.open(route, call, out)
                }
                Ok(route) => return Step::Run(route, call.exchange(out)),
                Err(kind) => call.exchange(out).fail(Failure::not_run(kind, "")),
            },
        }
        Step::Done
    }
}
