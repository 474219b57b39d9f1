//! The services under test.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rpc_sans_io::service;

pub(crate) type Bytes = heapless::Vec<u8, 1100>;

#[service]
pub(crate) trait Calc {
    fn add(&self, a: i32, b: i32) -> Result<i32, ()>;
    fn echo(&self, bytes: &[u8]) -> Result<Bytes, ()>;
    fn zeros(&self, len: u16) -> Result<Bytes, ()>;
    fn increment(&self) -> Result<u32, ()>;
    #[one_way]
    fn bump(&self);
}

#[service]
pub(crate) trait Feed {
    /// The numbers below `end`, with an error in place of `fail_at`.
    fn count(&self, end: u32, fail_at: u32) -> impl Iterator<Item = Result<u32, u32>>;
}

#[derive(Default)]
pub(crate) struct Device {
    counter: AtomicU32,
    produced: AtomicU32,
    streams: AtomicU32,
}

impl Device {
    pub(crate) fn leak() -> &'static Self {
        Box::leak(Box::default())
    }

    pub(crate) fn counter(&self) -> u32 {
        self.counter.load(Relaxed)
    }

    pub(crate) fn produced(&self) -> u32 {
        self.produced.load(Relaxed)
    }

    pub(crate) fn open_streams(&self) -> u32 {
        self.streams.load(Relaxed)
    }
}

impl Calc for &Device {
    fn add(&self, a: i32, b: i32) -> Result<i32, ()> {
        a.checked_add(b).ok_or(())
    }

    fn echo(&self, bytes: &[u8]) -> Result<Bytes, ()> {
        bytes.try_into().map_err(drop)
    }

    fn zeros(&self, len: u16) -> Result<Bytes, ()> {
        Ok((0..len).map(|_| 0).collect())
    }

    fn increment(&self) -> Result<u32, ()> {
        Ok(self.counter.fetch_add(1, Relaxed) + 1)
    }

    fn bump(&self) {
        self.counter.fetch_add(1, Relaxed);
    }
}

struct Open<'a>(&'a Device);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.streams.fetch_sub(1, Relaxed);
    }
}

impl Feed for &Device {
    fn count(&self, end: u32, fail_at: u32) -> impl Iterator<Item = Result<u32, u32>> {
        self.streams.fetch_add(1, Relaxed);
        let open = Open(self);
        (0..end).map(move |number| {
            let Open(device) = &open;
            device.produced.fetch_add(1, Relaxed);
            if number == fail_at { Err(number) } else { Ok(number) }
        })
    }
}
