//! Stand-ins for a network that fails, all on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

/// A port that refuses connections, and that nobody else can take while the socket lives.
pub(crate) fn refusing() -> (Socket, String) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap().to_string();
    (socket, address)
}

/// A port that takes connections and never reads or writes.
pub(crate) fn silent() -> (TcpListener, String) {
    let (socket, address) = refusing();
    socket.listen(128).unwrap();
    (socket.into(), address)
}

/// Passes connections on to a server. It derefs to its controls.
pub(crate) struct Relay {
    pub(crate) address: String,
    controls: Arc<Controls>,
}

#[derive(Default)]
pub(crate) struct Controls {
    pub(crate) target: Mutex<String>,
    /// While it is set, no request is read.
    pub(crate) is_stalled: AtomicBool,
    /// The next bytes from the server are lost, and their connection with them.
    pub(crate) loses_a_reply: AtomicBool,
    /// The connections up to this number drop all their bytes.
    swallowed: AtomicUsize,
    accepted: AtomicUsize,
    sockets: Mutex<Vec<TcpStream>>,
    is_stopped: AtomicBool,
}

impl Relay {
    pub(crate) fn to(target: &str) -> Self {
        Self::on(refusing().0, target)
    }

    /// Starts to listen on a port that has refused so far.
    pub(crate) fn on(socket: Socket, target: &str) -> Self {
        // A stall then backs up to the client after little data, however large the system lets buffers grow.
        socket.set_recv_buffer_size(128 << 10).unwrap();
        socket.listen(128).unwrap();
        let listener = TcpListener::from(socket);
        let controls = Arc::new(Controls { target: Mutex::new(target.into()), ..Controls::default() });
        let relay = Self { address: listener.local_addr().unwrap().to_string(), controls: controls.clone() };
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !controls.is_stopped.load(SeqCst)) {
                let number = controls.accepted.fetch_add(1, SeqCst) + 1;
                let Ok(far) = TcpStream::connect(&*controls.target.lock().unwrap()) else { continue };
                let copy = |socket: &TcpStream| socket.try_clone().unwrap();
                controls.sockets.lock().unwrap().extend([copy(&near), copy(&far)]);
                for (from, to, is_up) in [(copy(&near), copy(&far), true), (far, near, false)] {
                    let controls = controls.clone();
                    thread::spawn(move || controls.pump(number, from, to, is_up));
                }
            }
        });
        relay
    }
}

impl Controls {
    pub(crate) fn accepted(&self) -> usize {
        self.accepted.load(SeqCst)
    }

    /// Closes the connections that there are.
    pub(crate) fn cut(&self) {
        self.sockets.lock().unwrap().drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    /// Makes the connections that there are go dead without a sign.
    pub(crate) fn swallow(&self) {
        self.swallowed.store(self.accepted(), SeqCst);
    }

    fn pump(&self, number: usize, mut from: TcpStream, mut to: TcpStream, is_up: bool) {
        let (mut buffer, _) = (vec![0; 64 << 10], to.set_nodelay(true));
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            while is_up && self.is_stalled.load(SeqCst) {
                thread::sleep(Duration::from_millis(5));
            }
            let is_lost = !is_up && self.loses_a_reply.swap(false, SeqCst);
            if is_lost || number > self.swallowed.load(SeqCst) && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    }
}

impl Deref for Relay {
    type Target = Controls;

    fn deref(&self) -> &Controls {
        &self.controls
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.is_stopped.store(true, SeqCst);
        self.is_stalled.store(false, SeqCst);
        self.cut();
        // This wakes the listener's thread.
        let _ = TcpStream::connect(&self.address);
    }
}
