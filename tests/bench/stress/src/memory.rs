//! What idle, deaf and stalled clients add to a server's resident memory.

use std::io::{ErrorKind, Read, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::service::bytes;
use crate::service::stress_methods::{Blob, Echo, Pad};
use crate::subject::{Setup, Subject};
use crate::{MIB, Result};

pub const IDLE: usize = 10_000;
/// The server looks at a connection once more, two seconds after its last input.
const SETTLING: Duration = Duration::from_secs(3);

/// What a client that never reads asks for.
#[derive(Clone, Copy)]
pub enum Deaf {
    Echo(usize),
    Blob,
    DeferredEcho,
    DeferredBlob,
}

/// KiB for each connection, which has its own user and has made a call; and ms of CPU a second for all.
pub fn idle(setup: Setup, time: Duration) -> Result<[f64; 2]> {
    let server = Subject::start(setup, &[])?;
    let (before, call, mut sockets) =
        (server.resident()?, server.calls::<Echo>(&(bytes(32),), 1)?, Vec::new());
    for worker in 0..IDLE {
        let mut socket = server.socket(&format!("worker-{worker}"))?;
        socket.write_all(&call)?;
        sockets.push(socket);
    }
    for mut socket in &sockets {
        // This is longer than all that comes before the reply.
        socket.read_exact(&mut [0; 48])?;
    }
    sleep(SETTLING);
    let cpu = server.cpu()?;
    sleep(time);
    let busy = (server.cpu()? - cpu).div_duration_f64(time);
    Ok([(server.resident()? - before) / 1024.0 / IDLE as f64, busy * 1000.0])
}

/// The peak, in MiB, while one client sends all that it can.
pub fn deaf(setup: Setup, deaf: Deaf, time: Duration) -> Result<[f64; 1]> {
    let server = Subject::start(setup, &[])?;
    let frames = match deaf {
        Deaf::Echo(len) => server.calls::<Echo>(&(bytes(len),), 1 << 20),
        Deaf::Blob => server.calls::<Blob>(&(1 << 20,), 1 << 20),
        Deaf::DeferredEcho => server.calls::<Pad>(&(bytes(1 << 20), 1 << 20), 1 << 20),
        Deaf::DeferredBlob => server.calls::<Pad>(&(bytes(0), 1 << 20), 1 << 20),
    }?;
    let (before, mut socket, began, mut at) = (server.resident()?, server.socket("deaf")?, Instant::now(), 0);
    socket.set_write_timeout(Some(Duration::from_millis(100)))?;
    while began.elapsed() < time {
        match socket.write(&frames[at..]).map_err(|error| (error.kind(), error)) {
            Ok(count) => at = (at + count) % frames.len(),
            Err((ErrorKind::WouldBlock, _)) => {}
            Err((ErrorKind::BrokenPipe | ErrorKind::ConnectionReset, _)) => break,
            Err((_, error)) => return Err(error.into()),
        }
    }
    server.check()?;
    Ok([(server.peak()? - before) / MIB])
}

/// The peak, in MiB, with 200 frames that each stop after 32 KiB.
pub fn stalled(setup: Setup) -> Result<[f64; 1]> {
    let server = Subject::start(setup, &[])?;
    let (before, frame) = (server.resident()?, server.calls::<Echo>(&(bytes(60 << 20),), 1)?);
    let sockets = (0..200).map(|_| server.socket("stalled")).collect::<Result<Vec<_>>>()?;
    sockets.iter().try_for_each(|mut socket| socket.write_all(&frame[..32 << 10]))?;
    sleep(Duration::from_secs(1));
    server.check()?;
    Ok([(server.peak()? - before) / MIB])
}
