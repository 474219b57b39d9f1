//! One long stream, either way: its memory on loopback, and its rate over a long round trip.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use rpc_std::Client;

use crate::service::{CHUNK, NativeProxy};
use crate::subject::{Setup, Subject, status};
use crate::{MIB, Result};

const GIB: usize = 1 << 30;
const DELAY: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub enum Way {
    Up,
    Down,
}

/// The MiB that moving 1 GiB costs the server and the client, and the MB/s of the same through a slow relay.
pub fn run(setup: Setup, way: Way) -> Result<[f64; 3]> {
    let (server, client) = (Subject::start(setup, &[])?, std::process::id());
    // This resets the client's peak.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let before = (server.resident()?, status(client, "VmRSS:")?);
    transfer(&server.client("mover")?, way)?;
    let growth = (server.peak()? - before.0, status(client, "VmHWM:")? - before.1);

    let (relay, began) = (delaying_relay(&server.address)?, Instant::now());
    transfer(&Client::connect(relay)?, way)?;
    Ok([growth.0 / MIB, growth.1 / MIB, GIB as f64 / 1e6 / began.elapsed().as_secs_f64()])
}

fn transfer(client: &Client, way: Way) -> Result<()> {
    let proxy = NativeProxy::new(client);
    let moved = match way {
        Way::Up => {
            let ((mut sender, total), chunk) = (proxy.store(), vec![1; CHUNK]);
            (0..GIB / CHUNK).try_for_each(|_| sender.send(&chunk))?;
            sender.end();
            total.wait()?
        }
        Way::Down => proxy.download(GIB / CHUNK).map(|chunk| Ok(chunk?.len())).sum::<Result<usize>>()?,
    };
    if moved == GIB { Ok(()) } else { Err("a part of the stream is missing".into()) }
}

/// Passes one connection on to `target`, with each direction delayed.
fn delaying_relay(target: &str) -> Result<SocketAddr> {
    let (listener, far) = (TcpListener::bind("127.0.0.1:0")?, TcpStream::connect(target)?);
    let address = listener.local_addr()?;
    thread::spawn(move || {
        let near = listener.accept()?.0;
        delay(near.try_clone()?, far.try_clone()?)?;
        delay(far, near)
    });
    Ok(address)
}

fn delay(mut from: TcpStream, mut to: TcpStream) -> std::io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, pieces) = sync_channel(10_000);
    thread::spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + DELAY, buffer[..count].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due - Instant::now());
            to.write_all(&piece)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
