//! The bare client and server machines in one mio loop: replies come out of order, and a call times out.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, ErrorKind::WouldBlock, Read, Write};
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use rpc_sans_io::client::{self, Client};
use rpc_sans_io::method::Method;
use rpc_sans_io::serve::Responder;
use rpc_sans_io::server::{self, Replier, Server};
use rpc_sans_io::wire::{Failure, Hello, Inbox, Native};
use rpc_sans_io::{ErrorKind, Growable, Instant, RemoteError, service};
use timer_methods::Wait;

#[service]
trait Timer {
    /// Answers with `millis` once they have passed.
    fn wait(&self, millis: u32) -> Result<u32, RemoteError>;
}

/// A socket and its bytes each way. The machines see only the bytes.
struct Connection {
    socket: TcpStream,
    inbox: Inbox<Vec<u8>>,
    outbox: Vec<u8>,
}

impl Connection {
    fn new(socket: std::net::TcpStream, poll: &Poll) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let mut socket = TcpStream::from_std(socket);
        poll.registry().register(&mut socket, Token(0), Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { socket, inbox: Inbox::default(), outbox: Vec::new() })
    }

    fn receive(&mut self) -> io::Result<()> {
        match self.socket.read_to_end(self.inbox.buffer_mut()) {
            Ok(_) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == WouldBlock => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn send(&mut self) -> io::Result<()> {
        while !self.outbox.is_empty() {
            match self.socket.write(&self.outbox) {
                Ok(count) => _ = self.outbox.drain(..count),
                Err(error) if error.kind() == WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The calls that the server has not answered, by when each is due and its id.
type Waiting = BTreeMap<(Instant, u64), (Replier<Native>, u32)>;

fn serve(
    server: &mut Server<Native>,
    link: &mut Connection,
    waiting: &mut Waiting,
    now: Instant,
) -> io::Result<()> {
    let broken = |failure: Failure<'_>| io::Error::other(failure.message);
    link.receive()?;
    while let Some(event) = server.handle_input(&mut link.inbox, &mut link.outbox).map_err(broken)? {
        match event {
            server::Event::Call(call) => {
                let (replier, is_wait) =
                    (call.replier(), Wait::INFO.target(Native) == Ok(call.header.target));
                match Wait::decode_args(Native, call.body) {
                    Ok((millis,)) if is_wait => {
                        let due = now + Duration::from_millis(millis.into());
                        waiting.insert((due, call.header.id), (replier, millis));
                    }
                    _ => {
                        replier.responder(&mut link.outbox).fail(Failure::not_run(ErrorKind::BadRequest, ""))
                    }
                }
            }
            server::Event::Cancel(id) => waiting.retain(|&(_, call), _| call != id),
            _ => {}
        }
    }
    while let Some(entry) = waiting.first_entry().filter(|entry| entry.key().0 <= now) {
        let (replier, millis) = entry.remove();
        replier.responder(&mut link.outbox).finish::<Wait>(&Ok(millis));
    }
    link.send()
}

fn report(event: client::Event<'_, &str>) {
    if let client::Event::Ended { waiter, ended, body, .. } = event {
        match Wait::decode_reply(Native, ended, body) {
            Ok(millis) => println!("{waiter} call: answered after {millis} ms"),
            Err(error) => println!("{waiter} call: {error}"),
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(8));
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let mut near = Connection::new(std::net::TcpStream::connect(listener.local_addr()?)?, &poll)?;
    let mut far = Connection::new(listener.accept()?.0, &poll)?;
    let origin = std::time::Instant::now();
    let clock = || Instant::ZERO + origin.elapsed();

    let (mut server, mut waiting) = (Server::new(Native, fastrand::u64(..)), Waiting::new());
    let mut client = Client::<_, &str, Growable>::new(Native, fastrand::u128(..).to_le_bytes());
    client.open(Hello::default(), &mut near.outbox)?;
    for (name, millis) in [("first", 300), ("second", 60_000), ("third", 100)] {
        println!("{name} call: asks for {millis} ms");
        client.call::<Wait>(&(millis,), clock(), Duration::from_secs(1), name, &mut near.outbox)?;
    }

    while client.in_flight() > 0 {
        near.send()?;
        let next_reply = waiting.keys().next().map(|&(due, _)| due);
        let wake_at = client.poll_timeout().into_iter().chain(next_reply).min();
        poll.poll(&mut events, wake_at.map(|wake_at| wake_at - clock()))?;

        let now = clock();
        serve(&mut server, &mut far, &mut waiting, now)?;
        near.receive()?;
        while let Some(event) = client.handle_input(now, &mut near.inbox, &mut near.outbox) {
            report(event);
        }
        while let Some(event) = client.handle_timeout(now, &mut near.outbox) {
            report(event);
        }
    }
    Ok(())
}
