//! A line with a device at its far end. The device runs whenever the client waits.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use embedded_io::{ErrorKind, ErrorType, Read, ReadReady, Write, WriteReady};
use rpc_sans_io::driver::{Client, Clock, Server, Services};

use crate::device::{CalcService, Device, FeedService};

pub(crate) const TIMEOUT_MS: u32 = 1000;
const PACKET: usize = 64;

/// Changes the bytes of one flush.
pub(crate) type Damage = Box<dyn FnMut(&mut Vec<u8>)>;

/// One direction. Like a USB port it passes on short packets, and holds full ones until a flush.
#[derive(Default)]
pub(crate) struct Pipe {
    pub(crate) arrived: VecDeque<u8>,
    pub(crate) damage: Option<Damage>,
    pub(crate) carried: usize,
    /// How many more bytes it takes, if it is to stall.
    pub(crate) stalls_after: Option<usize>,
    pub(crate) read_errors: usize,
    held: Vec<u8>,
}

impl Pipe {
    /// Damages the flush after the next `skip`, and no other.
    pub(crate) fn damage_once(&mut self, skip: usize, damage: impl Fn(&mut Vec<u8>) + 'static) {
        let mut turns = 0..;
        self.damage = Some(Box::new(move |bytes| {
            if turns.next() == Some(skip) {
                damage(bytes)
            }
        }));
    }
}

#[derive(Clone, Default)]
pub(crate) struct Port {
    pub(crate) rx: Rc<RefCell<Pipe>>,
    pub(crate) tx: Rc<RefCell<Pipe>>,
}

impl Port {
    pub(crate) fn far_end(&self) -> Self {
        Self { rx: self.tx.clone(), tx: self.rx.clone() }
    }
}

impl ErrorType for Port {
    type Error = ErrorKind;
}

impl ReadReady for Port {
    fn read_ready(&mut self) -> Result<bool, ErrorKind> {
        Ok(!self.rx.borrow().arrived.is_empty() || self.rx.borrow().read_errors > 0)
    }
}

impl Read for Port {
    fn read(&mut self, bytes: &mut [u8]) -> Result<usize, ErrorKind> {
        assert!(self.read_ready()? && !bytes.is_empty(), "this read would block");
        let pipe = &mut *self.rx.borrow_mut();
        if pipe.read_errors > 0 {
            pipe.read_errors -= 1;
            return Err(ErrorKind::InvalidData);
        }
        Ok(std::io::Read::read(&mut pipe.arrived, bytes).unwrap())
    }
}

impl WriteReady for Port {
    fn write_ready(&mut self) -> Result<bool, ErrorKind> {
        Ok(self.tx.borrow().stalls_after != Some(0))
    }
}

impl Write for Port {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        assert!(self.write_ready()?, "this write would block");
        let len = bytes.len().min(PACKET).min(self.tx.borrow().stalls_after.unwrap_or(PACKET));
        let mut pipe = self.tx.borrow_mut();
        pipe.held.extend(&bytes[..len]);
        pipe.stalls_after = pipe.stalls_after.map(|left| left - len);
        drop(pipe);
        if len < PACKET {
            self.flush()?;
        }
        Ok(len)
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        let pipe = &mut *self.tx.borrow_mut();
        let mut bytes = std::mem::take(&mut pipe.held);
        pipe.carried += bytes.len();
        if let Some(damage) = pipe.damage.as_mut().filter(|_| !bytes.is_empty()) {
            damage(&mut bytes);
        }
        pipe.arrived.extend(bytes);
        Ok(())
    }
}

/// A device with buffers of `BUFFER` bytes and room for one stream. Clones share it.
#[derive(Clone)]
pub(crate) struct Bench<const BUFFER: usize = 128> {
    /// The client's end.
    pub(crate) port: Port,
    pub(crate) device: &'static Device,
    pub(crate) now: Rc<Cell<u32>>,
    pub(crate) is_frozen: Rc<Cell<bool>>,
    /// The device restarts when the clock reaches this.
    pub(crate) restart_at: Rc<Cell<Option<u32>>>,
    poll: Rc<RefCell<Box<dyn FnMut() -> bool>>>,
    nonces: Rc<Cell<u64>>,
}

impl Bench {
    pub(crate) fn new() -> Self {
        Self::with_buffers()
    }
}

impl<const BUFFER: usize> Bench<BUFFER> {
    pub(crate) fn with_buffers() -> Self {
        let bench = Self {
            port: Port::default(),
            device: Device::leak(),
            now: Rc::default(),
            is_frozen: Rc::default(),
            restart_at: Rc::default(),
            poll: Rc::new(RefCell::new(Box::new(|| false))),
            nonces: Rc::default(),
        };
        bench.restart_device();
        bench
    }

    /// Boots the device, which loses what it had not read.
    pub(crate) fn restart_device(&self) {
        let (calc, feed) = Box::leak(Box::new((CalcService(self.device), FeedService(self.device))));
        let mut services = Services::<1>::new().with(&*calc).with(&*feed);
        let (mut server, mut port) = (Server::<BUFFER>::new(self.nonce()), self.port.far_end());
        port.rx.borrow_mut().arrived.clear();
        self.is_frozen.set(false);
        *self.poll.borrow_mut() = Box::new(move || server.poll(&mut port, &mut services).unwrap_or(true));
    }

    /// Boots a client.
    pub(crate) fn client(&self) -> Client<Port, Self, BUFFER> {
        self.client_with_buffers()
    }

    pub(crate) fn client_with_buffers<const OWN: usize>(&self) -> Client<Port, Self, OWN> {
        let mut client = Client::new(self.port.clone(), self.clone(), self.nonce());
        client.set_timeout(Duration::from_millis(TIMEOUT_MS.into()));
        client
    }

    /// Runs the device until it has nothing to do. Gives whether it had anything.
    pub(crate) fn settle(&self) -> bool {
        let mut poll = self.poll.borrow_mut();
        !self.is_frozen.get() && std::iter::repeat_with(&mut *poll).take_while(|&worked| worked).count() > 0
    }

    fn tick(&self, millis: u32) {
        self.now.set(self.now.get().wrapping_add(millis));
        if self.restart_at.get().is_some_and(|at| at <= self.now.get()) {
            self.restart_at.set(None);
            self.restart_device();
            self.port.rx.borrow_mut().arrived.extend(b"\0\0U-Boot 2024.01\r\n\0ready> ");
        }
    }

    fn nonce(&self) -> u64 {
        self.nonces.replace(self.nonces.get() + 1)
    }
}

impl<const BUFFER: usize> Clock for Bench<BUFFER> {
    fn millis(&mut self) -> u32 {
        if self.port.tx.borrow().stalls_after == Some(0) {
            self.tick(1);
        }
        self.now.get()
    }

    fn idle(&mut self) {
        if !self.settle() {
            self.tick(50);
        }
    }
}
