//! A transport within the process, which has no descriptor and reports through its waker.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, mpsc};
use std::task::Waker;
use std::time::Duration;

use rpc_smol::transport::{Registration, Transport};
use rpc_smol::{Address, Server, ServerBuilder};

use crate::rig::{Caller, HOUR, Rig, Setup};

/// Small, so that writers often have to wait.
const CAPACITY: usize = 16 << 10;
const CLIENT: usize = 0;
const SERVER: usize = 1;

/// What one end has written, and its waker.
#[derive(Default)]
struct Side {
    written: VecDeque<u8>,
    has_ended: bool,
    is_lossy: bool,
    waker: Option<Waker>,
}

/// Both ends of one pipe.
#[derive(Clone, Default)]
pub(crate) struct Link(Arc<Mutex<[Side; 2]>>);

pub(crate) struct End {
    link: Link,
    side: usize,
    pub(crate) peer: Option<SocketAddr>,
}

impl Link {
    /// The client's end and the server's.
    pub(crate) fn ends(&self) -> [End; 2] {
        [CLIENT, SERVER].map(|side| End { link: self.clone(), side, peer: None })
    }

    /// From now on the client's bytes vanish, as if its cable had been pulled.
    pub(crate) fn lose_requests(&self) {
        self.0.lock().unwrap()[CLIENT].is_lossy = true;
    }

    pub(crate) fn close(&self) {
        for side in [CLIENT, SERVER] {
            self.0.lock().unwrap()[side].has_ended = true;
            self.wake(1 - side);
        }
    }

    fn wake(&self, side: usize) {
        let waker = self.0.lock().unwrap()[side].waker.clone();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Transport for End {
    fn register(&mut self, registration: &Registration<'_>) -> io::Result<()> {
        self.link.0.lock().unwrap()[self.side].waker = Some(registration.waker());
        Ok(())
    }

    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let mut sides = self.link.0.lock().unwrap();
        let far = &mut sides[1 - self.side];
        if far.written.is_empty() {
            return if far.has_ended { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) };
        }
        let (was_full, count) =
            (far.written.len() == CAPACITY, far.written.len().min(buffer.capacity() - buffer.len()));
        buffer.extend(far.written.drain(..count));
        drop(sides);
        if was_full {
            self.link.wake(1 - self.side);
        }
        Ok(count)
    }

    fn write(&self, chunks: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut sides = self.link.0.lock().unwrap();
        let near = &mut sides[self.side];
        let count = chunks[0].len().min(CAPACITY - near.written.len());
        match count {
            _ if near.has_ended => return Err(ErrorKind::BrokenPipe.into()),
            0 => return Err(ErrorKind::WouldBlock.into()),
            _ if near.is_lossy => return Ok(count),
            _ => near.written.extend(&chunks[0][..count]),
        }
        drop(sides);
        self.link.wake(1 - self.side);
        Ok(count)
    }

    fn end_output(&self) {
        self.link.0.lock().unwrap()[self.side].has_ended = true;
        self.link.wake(1 - self.side);
    }

    fn peer(&self) -> Option<SocketAddr> {
        self.peer
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.link.close();
    }
}

/// A server with no listener, a client that reaches it through pipes, and each pipe as it is made.
pub(crate) fn serve(
    setup: Setup,
    builder: ServerBuilder,
    ping_interval: Duration,
) -> (Piped, Caller, mpsc::Receiver<Link>) {
    let mut rig = setup.serve_by(builder, |builder| builder.start().unwrap());
    let (server, (made, links)) = (Arc::new(rig.server.take().unwrap()), mpsc::channel());
    let reachable = Arc::downgrade(&server);
    let dial = move |address: &Address| {
        assert_eq!(address.to_string(), "localhost:1");
        let link = Link::default();
        let [near, far] = link.ends();
        reachable.upgrade().ok_or(ErrorKind::ConnectionRefused)?.adopt(far)?;
        let _ = made.send(link);
        Ok(near)
    };
    let caller = connect!(setup, "localhost:1", dial(dial), ping_interval(ping_interval), dead_after(HOUR));
    (Piped { rig, server }, caller, links)
}

/// A rig whose server is shared with its client's dialler.
pub(crate) struct Piped {
    rig: Rig,
    pub(crate) server: Arc<Server>,
}

impl std::ops::Deref for Piped {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}
