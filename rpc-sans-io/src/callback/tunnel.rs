//! The server's end of a tunnel.
//!
//! The offer's stream and the [`Tunnel`] share one state behind a lock, and each wakes the other after it has let go
//! of that lock. The upload is polled under it, which takes the connection's lock: never the other way round.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use rpc_proto::__private::Stream;
use rpc_proto::AsyncUpload;

use super::{CHUNK, Refusal};
use crate::endpoint::sync::Mutex;

/// How many chunks may wait for the client's credit.
const WAITING_CHUNKS: usize = 16;

/// A byte stream to a client's services. Dropping it closes it.
pub struct Tunnel(Arc<Shared>);

/// The items that answer an offer. Dropping it closes the tunnel.
pub(super) struct Outgoing(pub(super) Arc<Shared>);

pub(super) struct Shared(Mutex<State>);

struct State {
    /// `None` once the tunnel is closed.
    upload: Option<AsyncUpload<Vec<u8>>>,
    is_in_use: bool,
    /// What is left of the last item of the upload.
    unread: VecDeque<u8>,
    unsent: VecDeque<Vec<u8>>,
    refusal: Option<Refusal>,
    stream_waker: Option<Waker>,
    /// The waker of the last read or write that was pending.
    tunnel_waker: Option<Waker>,
}

impl Shared {
    pub(super) fn new(upload: AsyncUpload<Vec<u8>>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            upload: Some(upload),
            is_in_use: false,
            unread: VecDeque::new(),
            unsent: VecDeque::new(),
            refusal: None,
            stream_waker: None,
            tunnel_waker: None,
        })))
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.lock().upload.is_some()
    }

    /// Ends both directions. The client gets what was written before, and then the `refusal`.
    pub(super) fn close(&self, refusal: Option<Refusal>) {
        let mut state = self.0.lock();
        let upload = state.upload.take();
        state.refusal = state.refusal.or(refusal);
        let wakers = [state.stream_waker.take(), state.tunnel_waker.take()];
        drop(state);
        drop(upload);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

impl Tunnel {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        shared.0.lock().is_in_use = true;
        Self(shared)
    }

    /// Appends to `buffer`, within its spare capacity. Gives how many bytes: 0 if the tunnel is closed.
    pub fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut Vec<u8>) -> Poll<usize> {
        let mut guard = self.0.0.lock();
        let state = &mut *guard;
        while state.unread.is_empty() {
            state.tunnel_waker = Some(cx.waker().clone());
            let Some(upload) = &mut state.upload else { return Poll::Ready(0) };
            let Some(Ok(bytes)) = ready!(Pin::new(upload).poll_next(cx)) else { return Poll::Ready(0) };
            state.unread = bytes.into();
        }
        let count = state.unread.len().min(buffer.capacity() - buffer.len());
        buffer.extend_from_slice(&state.unread.as_slices().0[..count]);
        state.unread.drain(..count);
        Poll::Ready(count)
    }

    /// Writes some of `pieces`. Gives how many bytes, or `None` if the tunnel is closed.
    pub fn poll_write<'a>(
        &self,
        cx: &mut Context<'_>,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) -> Poll<Option<usize>> {
        let mut state = self.0.0.lock();
        if state.upload.is_none() {
            return Poll::Ready(None);
        }
        let room = WAITING_CHUNKS - state.unsent.len();
        if room == 0 {
            state.tunnel_waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let mut count = 0;
        let chunks = pieces.into_iter().flat_map(|piece| piece.chunks(CHUNK)).take(room);
        state.unsent.extend(chunks.inspect(|chunk| count += chunk.len()).map(Vec::from));
        let waker = state.stream_waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        Poll::Ready(Some(count))
    }
}

impl Stream for Outgoing {
    type Item = Result<Vec<u8>, Refusal>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut state = self.0.0.lock();
        // The server speaks first. Bytes that came before would stay in its memory for as long as the offer is unused.
        if let State { is_in_use: false, upload: Some(upload), .. } = &mut *state
            && Pin::new(upload).poll_next(cx).is_ready()
        {
            return Poll::Ready(None);
        }
        let was_full = state.unsent.len() == WAITING_CHUNKS;
        match state.unsent.pop_front() {
            Some(chunk) => {
                let waker = state.tunnel_waker.clone().filter(|_| was_full);
                drop(state);
                waker.into_iter().for_each(Waker::wake);
                Poll::Ready(Some(Ok(chunk)))
            }
            None if state.upload.is_none() => Poll::Ready(state.refusal.map(Err)),
            None => {
                state.stream_waker = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.close(None);
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.0.close(None);
    }
}

impl core::fmt::Debug for Tunnel {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("Tunnel")
    }
}
