//! A TCP relay that can lose a reply.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

pub(crate) struct Relay {
    pub(crate) address: String,
    /// While this is set, the server's next bytes are not passed on: they clear it, and end their connection.
    pub(crate) lose_reply: Arc<AtomicBool>,
}

impl Relay {
    pub(crate) fn to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap().to_string(), lose_reply: Arc::default() };
        let (server, lose_reply) = (server.to_owned(), relay.lose_reply.clone());
        thread::spawn(move || -> io::Result<()> {
            loop {
                let (client, server) = (listener.accept()?.0, TcpStream::connect(&server)?);
                let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
                let lose_reply = lose_reply.clone();
                thread::spawn(move || io::copy(&mut from, &mut to));
                thread::spawn(move || pass_replies(server, client, &lose_reply));
            }
        });
        relay
    }
}

fn pass_replies(mut server: TcpStream, mut client: TcpStream, lose_reply: &AtomicBool) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        let count = server.read(&mut buffer)?;
        if count == 0 || lose_reply.swap(false, SeqCst) {
            return client.shutdown(Shutdown::Both).and(server.shutdown(Shutdown::Both));
        }
        client.write_all(&buffer[..count])?;
    }
}
