//! The client's end of a tunnel, as a transport for the server that runs its services.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use rpc_sans_io::callback::CHUNK;
use rpc_sans_io::callback::tunnels_methods::Offer;

use super::{ItemReader, ItemWriter};
use crate::transport::{Registration, Transport};

pub(super) struct Tunnel {
    /// With what is left of its last item.
    reader: Mutex<(ItemReader<Offer>, VecDeque<u8>)>,
    /// `None` once the output has ended.
    writer: Mutex<Option<ItemWriter<Offer>>>,
    waker: Waker,
}

impl Tunnel {
    /// A tunnel on which the bytes `first` have come.
    pub(super) fn new(reader: ItemReader<Offer>, writer: ItemWriter<Offer>, first: Vec<u8>) -> Self {
        let (reader, writer) = (Mutex::new((reader, first.into())), Mutex::new(Some(writer)));
        Self { reader, writer, waker: Waker::noop().clone() }
    }
}

impl Transport for Tunnel {
    fn register(&mut self, registration: &Registration<'_>) -> io::Result<()> {
        self.waker = registration.waker();
        Ok(())
    }

    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let (reader, unread) = &mut *self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        while unread.is_empty() {
            match reader.poll_next(&mut Context::from_waker(&self.waker)) {
                Poll::Pending => return Err(ErrorKind::WouldBlock.into()),
                Poll::Ready(None) => return Ok(0),
                Poll::Ready(Some(item)) => {
                    *unread = item.map_err(|error| io::Error::other(error.to_string()))?.into()
                }
            }
        }
        let count = unread.len().min(buffer.capacity() - buffer.len());
        buffer.extend_from_slice(&unread.as_slices().0[..count]);
        unread.drain(..count);
        Ok(count)
    }

    fn write(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let writer = writer.as_mut().ok_or(ErrorKind::BrokenPipe)?;
        let chunk = pieces.first().map_or(Vec::new(), |piece| piece[..piece.len().min(CHUNK)].to_vec());
        writer.prepare(&chunk).map_err(io::Error::other)?;
        match writer.poll_send(&mut Context::from_waker(&self.waker)) {
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
            Poll::Ready(sent) => sent.map(|()| chunk.len()).map_err(io::Error::other),
        }
    }

    fn end_output(&self) {
        if let Some(writer) = self.writer.lock().unwrap_or_else(PoisonError::into_inner).take() {
            writer.end();
        }
    }
}
