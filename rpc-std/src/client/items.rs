//! The consumer's end of a stream.

use std::marker::PhantomData;
use std::task::{self, Poll};

use rpc_sans_io::body::Budget;
use rpc_sans_io::method::Method;
use rpc_sans_io::pool::{self, Answer, Pool};
use rpc_sans_io::proxy::CallResult;
use rpc_sans_io::{Error, ErrorKind, RpcError};

use super::Call;
use super::call::Raw;

/// Turns a stream's items, and the error that may end it, into what the consumer gets.
pub trait DecodeItem: 'static {
    /// What the consumer gets.
    type Item;

    /// Makes it, and gives whether the stream can go on.
    fn decode_item(budget: &Budget, ended: Result<(), RpcError>, body: &mut [u8]) -> (Self::Item, bool);
}

impl<M: Method> DecodeItem for M {
    type Item = CallResult<M>;

    #[inline]
    fn decode_item(budget: &Budget, ended: Result<(), RpcError>, body: &mut [u8]) -> (Self::Item, bool) {
        let item = M::decode_reply(budget, ended, body);
        let goes_on = item.is_ok();
        (item, goes_on)
    }
}

impl DecodeItem for Raw {
    type Item = Result<Vec<u8>, Error<Vec<u8>>>;

    fn decode_item(_: &Budget, ended: Result<(), RpcError>, body: &mut [u8]) -> (Self::Item, bool) {
        match ended {
            Ok(()) => (Ok(body.to_vec()), true),
            Err(error) if error.kind() == ErrorKind::Application => {
                (Err(Error::Application(body.to_vec())), false)
            }
            Err(error) => (Err(error.into()), false),
        }
    }
}

/// Takes a stream's items from the pool a batch at a time, and decodes them outside its lock.
pub struct ItemReader<M> {
    call: Call,
    batch: pool::Items,
    method: PhantomData<fn() -> M>,
}

impl<M: DecodeItem> ItemReader<M> {
    pub(super) fn new(mut call: Call) -> Self {
        call.start(true);
        Self { call, batch: pool::Items::default(), method: PhantomData }
    }

    /// Polls for the next item.
    #[inline]
    pub fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Option<M::Item>> {
        self.next_with(|call, batch| call.poll_with(cx, |pool, ticket| pool.poll_items(ticket, batch), true))
    }

    /// Polls until the handler has started the stream.
    pub fn poll_opened(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), RpcError>> {
        self.call.started()?;
        self.call.poll_with(cx, Pool::poll_opened, false).map(|opened| opened.unwrap_or(Ok(())))
    }

    /// `refill` gives `None` for a call that has no ticket, and otherwise what the pool gave.
    #[inline]
    fn next_with(
        &mut self,
        refill: impl FnOnce(&mut Call, &mut pool::Items) -> Poll<Option<Option<Answer>>>,
    ) -> Poll<Option<M::Item>> {
        let budget = &self.call.budget();
        if self.call.is_over() {
            return Poll::Ready(None);
        }
        if self.batch.is_empty()
            && let ending @ (None | Some(Some(_))) = task::ready!(refill(&mut self.call, &mut self.batch))
        {
            let Answer { ended, mut body, .. } = self.call.conclude(ending.flatten());
            return Poll::Ready(ended.is_err().then(|| M::decode_item(budget, ended, &mut body).0));
        }
        Poll::Ready(self.batch.pop().map(|body| {
            let (item, goes_on) = match body {
                Ok(body) => M::decode_item(budget, Ok(()), body),
                Err(error) => M::decode_item(budget, Err(error), &mut []),
            };
            if !goes_on {
                self.call.conclude(None);
            }
            item
        }))
    }
}

/// The items of a stream. An error is the last, and dropping it stops the producer.
#[must_use = "dropping a stream cancels it"]
pub struct Items<M>(pub(super) ItemReader<M>);

impl<M> Items<M> {
    /// Blocks until the handler has started the stream, so that it misses nothing that happens afterwards. If the
    /// call fails before that, this gives the error, and so does the stream.
    pub fn opened(&mut self) -> Result<(), RpcError> {
        let ticket = self.0.call.started()?;
        self.0.call.engine.wait(ticket, |pool| pool.poll_opened(ticket), false)
    }
}

impl<M: DecodeItem> Iterator for Items<M> {
    type Item = M::Item;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let next = self.0.next_with(|call, batch| {
            Poll::Ready(
                call.ticket()
                    .map(|ticket| call.engine.wait(ticket, |pool| pool.poll_items(ticket, batch), true)),
            )
        });
        if let Poll::Ready(next) = next { next } else { None }
    }
}

impl<M: DecodeItem> std::iter::FusedIterator for Items<M> {}

impl<M> std::fmt::Debug for Items<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Items").field(&self.0.call.ticket()).finish()
    }
}
