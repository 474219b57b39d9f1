//! The yardstick: a length-prefixed echo on blocking sockets, with a thread per connection.

mod frames;

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::thread;

use harness::{Lane, Result, Setup, Shape};

use frames::{Reader, Writer};

fn main() -> ExitCode {
    harness::main(serve, call)
}

fn serve(_: &Setup) -> Result {
    let listener = TcpListener::bind(harness::LISTEN)?;
    harness::announce(listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept()?;
        thread::spawn(|| echo(stream));
    }
}

fn echo(stream: TcpStream) -> io::Result<()> {
    let (mut reader, mut writer) = frames::split(stream)?;
    loop {
        let body = reader.flush_and_receive(&mut writer)?;
        writer.send(body)?;
    }
}

fn call(setup: &Setup, address: SocketAddr, lanes: Vec<Vec<Lane>>) -> Result {
    harness::on_threads(lanes, |lanes| {
        let (reader, writer) = frames::split(TcpStream::connect(address)?)?;
        match setup.load.shape {
            Shape::Calls => pipeline(reader, writer, lanes),
            Shape::Threads => share(reader, writer, lanes),
            Shape::Stream | Shape::Upload | Shape::TwoWay => Err("raw has no streams".into()),
        }
    })
}

/// One thread keeps every lane in flight. It does not read while it writes, so the bytes in flight
/// must fit in the kernel's socket buffers.
fn pipeline(mut reader: Reader, mut writer: Writer, mut lanes: Vec<Lane>) -> Result {
    let mut waiting = VecDeque::new();
    for lane in &mut lanes {
        lane.start();
        writer.send(lane.request())?;
        waiting.push_back(lane);
    }
    while let Some(lane) = waiting.pop_front() {
        lane.finish(reader.flush_and_receive(&mut writer)?)?;
        if lane.start() {
            writer.send(lane.request())?;
            waiting.push_back(lane);
        }
    }
    Ok(())
}

/// Callers write under a lock, and one more thread hands them the replies in the same order.
fn share(mut reader: Reader, writer: Writer, lanes: Vec<Lane>) -> Result {
    let (enqueue, waiting) = mpsc::channel::<mpsc::Sender<io::Result<Vec<u8>>>>();
    thread::spawn(move || {
        loop {
            // Reading first spares a wake-up: the caller is in the queue before its reply exists.
            let reply = reader.receive().map(Vec::from);
            let Ok(caller) = waiting.recv() else { break };
            let _ = caller.send(reply);
        }
    });
    let writer = Mutex::new(writer);
    harness::on_threads(lanes, |mut lane| {
        let (caller, replies) = mpsc::channel();
        while lane.start() {
            let mut writer = writer.lock().unwrap();
            enqueue.send(caller.clone())?;
            writer.send(lane.request())?;
            writer.flush()?;
            drop(writer);
            lane.finish(&replies.recv()??)?;
        }
        Ok(())
    })
}
