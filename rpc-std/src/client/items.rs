//! The consumer's end of a stream.

use std::marker::PhantomData;
use std::task::{self, Poll};

use rpc_sans_io::method::Method;
use rpc_sans_io::pool::{self, Answer};
use rpc_sans_io::proxy::CallResult;

use super::{Call, Decode};

/// Takes a stream's items from the pool a batch at a time, and decodes them outside its lock.
pub struct ItemReader<M> {
    call: Call,
    batch: pool::Items,
    method: PhantomData<fn() -> M>,
}

impl<M: Method> ItemReader<M> {
    pub(super) fn new(mut call: Call) -> Self {
        call.start(true);
        Self { call, batch: pool::Items::default(), method: PhantomData }
    }

    /// Polls for the next item.
    #[inline]
    pub fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Option<CallResult<M>>> {
        self.next_with(|call, batch| call.poll_with(cx, |pool, ticket| pool.poll_items(ticket, batch), true))
    }

    /// `refill` gives `None` for a call that never started, and otherwise what the pool gave.
    #[inline]
    fn next_with(
        &mut self,
        refill: impl FnOnce(&mut Call, &mut pool::Items) -> Poll<Option<Option<Answer>>>,
    ) -> Poll<Option<CallResult<M>>> {
        let wire = self.call.engine.wire;
        if self.call.is_over() {
            return Poll::Ready(None);
        }
        if self.batch.is_empty()
            && let ending @ (None | Some(Some(_))) = task::ready!(refill(&mut self.call, &mut self.batch))
        {
            let answer = self.call.conclude(ending.flatten());
            return Poll::Ready(answer.ended.is_err().then(|| M::decode(wire, answer)));
        }
        let item = self.batch.pop().map(|item| M::decode_reply(wire, Ok(()), item));
        if matches!(item, Some(Err(_))) {
            self.call.conclude(None);
        }
        Poll::Ready(item)
    }
}

/// The items of a stream. An error is the last, and dropping it stops the producer.
#[must_use = "dropping a stream cancels it"]
pub struct Items<M>(pub(super) ItemReader<M>);

impl<M: Method> Iterator for Items<M> {
    type Item = CallResult<M>;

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

impl<M: Method> std::fmt::Debug for Items<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Items({})", M::INFO)
    }
}
