//! The services, each with blocking and with async handlers. Every call carries its number, by which the
//! world counts how often it runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rpc_sans_io::serve::Described;
use rpc_sans_io::wire::{Dialect, Target};
use rpc_sans_io::{AsyncUpload, Context, Feed, FeedError, RemoteError, Reply, Upload, service};
use smol::stream::{self, Stream, StreamExt};

use super::tasks::{Runtime, Signal};

/// An item's index, and padding.
type Item = Result<(u32, Vec<u8>), RemoteError>;

#[service(wires(native, writable))]
pub(super) trait Ledger {
    fn unmarked(&self, context: &Context, number: i32, padding: &[u8]) -> Result<Vec<u8>, RemoteError>;
    #[idempotent]
    fn idempotent(&self, context: &Context, number: i32, padding: &[u8]) -> Result<Vec<u8>, RemoteError>;
    #[at_most_once]
    fn at_most_once(&self, context: &Context, number: i32, padding: &[u8]) -> Result<Vec<u8>, RemoteError>;
    #[high_priority]
    fn urgent(&self, context: &Context, number: i32, padding: &[u8]) -> Result<Vec<u8>, RemoteError>;
    #[deferred]
    #[at_most_once]
    fn later(&self, context: &Context, number: i32, padding: &[u8]) -> Result<Vec<u8>, RemoteError>;
    /// Often waits until nobody waits for it.
    #[deferred]
    #[cancellable]
    fn long_poll(&self, context: &Context, number: i32, padding: &[u8]) -> Result<Vec<u8>, RemoteError>;
}

#[service]
pub(super) trait Events {
    #[one_way]
    fn one_way(&self, number: i32, padding: &[u8]);
    fn stream(
        &self,
        number: i32,
        padding: &[u8],
    ) -> impl Iterator<Item = Result<(u32, Vec<u8>), RemoteError>>;
    #[deferred]
    fn feed(&self, number: i32, padding: &[u8]) -> impl Iterator<Item = Result<(u32, Vec<u8>), RemoteError>>;
    /// Has no end.
    #[deferred]
    #[cancellable]
    fn subscribe(
        &self,
        number: i32,
        padding: &[u8],
    ) -> impl Iterator<Item = Result<(u32, Vec<u8>), RemoteError>>;
    /// Answers early for some numbers.
    #[deferred]
    fn store(
        &self,
        number: i32,
        padding: &[u8],
        items: Upload<(u32, Vec<u8>)>,
    ) -> Result<Vec<u8>, RemoteError>;
    /// Sends each item back.
    #[deferred]
    fn relay(
        &self,
        number: i32,
        padding: &[u8],
        items: Upload<(u32, Vec<u8>)>,
    ) -> impl Iterator<Item = Result<(u32, Vec<u8>), RemoteError>>;
}

/// Whether a call is for one of these services.
pub(super) fn is_numbered(wire: Dialect, target: Target<'_>) -> bool {
    let mut methods = [LedgerService::<Handler>::PROTOCOL, EventsService::<Handler>::PROTOCOL]
        .into_iter()
        .flat_map(|it| it.methods);
    methods.any(|info| info.target(wire) == Ok(target))
}

/// The reply to a call: its number, and for some calls much padding.
pub(super) fn reply_to(number: usize) -> Vec<u8> {
    let padding = match number % 101 {
        0 => 140_000,
        1 | 2 => 70_000,
        3..6 => 20_000,
        _ => 0,
    };
    let mut reply = vec![0; 8 + padding];
    reply[..8].copy_from_slice(&(number as u64).to_le_bytes());
    reply
}

/// How many items the stream of a call has.
pub(super) fn stream_len(number: usize) -> u32 {
    number as u32 % 23
}

#[derive(Clone)]
pub(super) struct Handler {
    pub(super) runtime: Arc<Runtime>,
    pub(super) server: usize,
    pub(super) port: usize,
}

impl Handler {
    fn is_standby(&self, port: usize) -> bool {
        self.runtime.is_standby[port].load(Relaxed)
    }

    /// Takes effect, unless it declines the call.
    fn begin(&self, port: usize, number: i32) -> Result<(), RemoteError> {
        let begun = if self.is_standby(port) {
            self.runtime.send(Signal::Note("standby answers"));
            Err(RemoteError::standby(""))
        } else if self.runtime.one_in(50) {
            Err(RemoteError::retriable(""))
        } else {
            Ok(())
        };
        self.runtime.send(Signal::Started { number: number as usize, has_effect: begun.is_ok() });
        begun
    }

    fn maybe_panic(&self, one_in: u32) {
        if self.runtime.one_in(one_in) {
            // This skips the panic hook, which would print.
            std::panic::resume_unwind(Box::new(()));
        }
    }

    /// The host gives each connection's port as its peer's.
    fn answer(&self, context: &Context, number: i32) -> Result<Vec<u8>, RemoteError> {
        self.begin(context.peer().map_or(0, |peer| peer.port().into()), number)?;
        self.maybe_panic(50);
        Ok(reply_to(number as usize))
    }

    async fn answer_slowly(&self, context: &Context<'_>, number: i32) -> Result<Vec<u8>, RemoteError> {
        let answer = self.answer(context, number);
        self.work_on(number, 3).await;
        answer
    }

    async fn work_on(&self, number: i32, factor: u32) {
        self.runtime.send(Signal::Running(number as usize, true));
        self.runtime.work(factor).await;
        self.runtime.send(Signal::Running(number as usize, false));
    }

    /// Answers from another task, after `factor` delays.
    fn defer(&self, context: &Context, number: i32, reply: Reply<Vec<u8>, RemoteError>, factor: u32) {
        let (handler, answer) = (self.clone(), self.answer(context, number));
        self.spawn(async move {
            handler.work_on(number, factor).await;
            let runtime = handler.runtime;
            if runtime.one_in(100) {
                drop(reply);
            } else if reply.try_send(answer).is_err() {
                runtime.send(Signal::Note("abandoned replies"));
            }
        });
    }

    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        self.runtime.send(Signal::Spawn(self.server, Box::pin(future)));
    }

    /// The first `len` items of a call. An error takes the place of one if the server has become a standby.
    fn items(&self, number: i32, len: u32) -> impl Iterator<Item = Item> + use<> {
        let (handler, declined) = (self.clone(), self.begin(self.port, number).err());
        let padding = if number % 7 == 0 && len < u32::MAX { 70_000 } else { 3 };
        declined.map(Err).into_iter().chain((0..len).map(move |index| {
            if index > 0 && handler.is_standby(handler.port) {
                return Err(RemoteError::standby(""));
            }
            Ok((index, vec![0; padding]))
        }))
    }

    /// The same items, each after `factor` delays.
    fn slow_items(&self, number: i32, len: u32, factor: u32) -> impl Stream<Item = Item> + use<> {
        Box::pin(stream::unfold(
            (self.clone(), self.items(number, len)),
            move |(handler, mut items)| async move {
                handler.runtime.work(factor).await;
                handler.maybe_panic(500);
                Some((items.next()?, (handler, items)))
            },
        ))
    }

    /// The items of an upload, each after some delay. The world is told of a clean end, and whether all were in order.
    fn read(&self, number: i32, upload: AsyncUpload<(u32, Vec<u8>)>) -> impl Stream<Item = Item> + use<> {
        let (runtime, declined) = (self.runtime.clone(), self.begin(self.port, number).err());
        let items = stream::unfold((runtime, upload, 0), move |(runtime, mut upload, in_order)| async move {
            runtime.work(number as u32 % 3).await;
            let Some(item) = upload.next().await else {
                runtime.send(Signal::Uploaded(number as usize, in_order));
                return None;
            };
            item.iter()
                .filter(|(index, _)| *index != in_order)
                .for_each(|_| runtime.send(Signal::Uploaded(number as usize, u32::MAX)));
            item.is_err().then(|| runtime.send(Signal::Note("cut uploads")));
            Some((item.map_err(RemoteError::from), (runtime, upload, in_order + 1)))
        });
        stream::iter(declined.map(Err)).chain(items)
    }

    fn keep(
        &self,
        number: i32,
        upload: AsyncUpload<(u32, Vec<u8>)>,
    ) -> impl Future<Output = Result<Vec<u8>, RemoteError>> + use<> {
        let items = self.read(number, upload).take(if number % 5 == 0 { 2 } else { usize::MAX });
        async move {
            Box::pin(items).try_for_each(|item| item.map(drop)).await.map(|()| reply_to(number as usize))
        }
    }

    fn push(&self, number: i32, len: u32, factor: u32, mut feed: Feed<(u32, Vec<u8>), RemoteError>) {
        let (runtime, items) = (self.runtime.clone(), self.items(number, len));
        self.spawn(async move {
            for item in items {
                let sent = match item.map(|item| feed.try_send(item)) {
                    Ok(Err(FeedError::Full(item))) => {
                        runtime.send(Signal::Note("feeds out of credit"));
                        feed.send_async(item).await
                    }
                    Ok(sent) => sent,
                    Err(error) => return feed.end(Err(error)),
                };
                if sent.is_err() || runtime.one_in(500) {
                    return;
                }
                runtime.work(factor).await;
            }
            feed.end(Ok(()));
        });
    }
}

impl Ledger for Handler {
    fn unmarked(&self, context: &Context, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        self.answer(context, number)
    }

    fn idempotent(&self, context: &Context, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        self.answer(context, number)
    }

    fn at_most_once(&self, context: &Context, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        self.answer(context, number)
    }

    fn urgent(&self, context: &Context, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        self.answer(context, number)
    }

    fn later(&self, context: &Context, number: i32, _: &[u8], reply: Reply<Vec<u8>, RemoteError>) {
        self.defer(context, number, reply, 10);
    }

    fn long_poll(&self, context: &Context, number: i32, _: &[u8], reply: Reply<Vec<u8>, RemoteError>) {
        self.defer(context, number, reply, 100);
    }
}

impl AsyncLedger for Handler {
    async fn unmarked(&self, context: &Context<'_>, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        self.answer_slowly(context, number).await
    }

    async fn idempotent(&self, context: &Context<'_>, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        self.answer_slowly(context, number).await
    }

    async fn at_most_once(
        &self,
        context: &Context<'_>,
        number: i32,
        _: &[u8],
    ) -> Result<Vec<u8>, RemoteError> {
        self.answer_slowly(context, number).await
    }

    async fn urgent(&self, context: &Context<'_>, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        self.answer(context, number)
    }

    async fn later(&self, context: &Context<'_>, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        let answer = self.answer(context, number)?;
        if self.runtime.one_in(20) {
            context.cancelled().await;
            self.runtime.send(Signal::Note("abandoned polls"));
        }
        self.work_on(number, 10).await;
        Ok(answer)
    }

    async fn long_poll(&self, context: &Context<'_>, number: i32, _: &[u8]) -> Result<Vec<u8>, RemoteError> {
        let answer = self.answer(context, number)?;
        if self.runtime.one_in(3) {
            std::future::pending::<()>().await;
        }
        Ok(answer)
    }
}

impl Events for Handler {
    fn one_way(&self, number: i32, _: &[u8]) {
        self.runtime.send(Signal::Started { number: number as usize, has_effect: true });
    }

    fn stream(&self, number: i32, _: &[u8]) -> impl Iterator<Item = Item> + use<'_> {
        self.items(number, stream_len(number as usize))
    }

    fn feed(&self, number: i32, _: &[u8], feed: Feed<(u32, Vec<u8>), RemoteError>) {
        self.push(number, stream_len(number as usize), number as u32 % 2, feed);
    }

    fn subscribe(&self, number: i32, _: &[u8], feed: Feed<(u32, Vec<u8>), RemoteError>) {
        self.push(number, u32::MAX, 100, feed);
    }

    fn store(
        &self,
        number: i32,
        _: &[u8],
        items: Upload<(u32, Vec<u8>)>,
        reply: Reply<Vec<u8>, RemoteError>,
    ) {
        let kept = self.keep(number, items.into());
        self.spawn(async move { reply.send(kept.await) });
    }

    fn relay(
        &self,
        number: i32,
        _: &[u8],
        items: Upload<(u32, Vec<u8>)>,
        mut feed: Feed<(u32, Vec<u8>), RemoteError>,
    ) {
        let mut items = Box::pin(self.read(number, items.into()));
        self.spawn(async move {
            while let Some(item) = items.next().await {
                match item {
                    Ok(item) => _ = feed.send_async(item).await,
                    Err(error) => return feed.end(Err(error)),
                }
            }
            feed.end(Ok(()));
        });
    }
}

impl AsyncEvents for Handler {
    async fn one_way(&self, number: i32, padding: &[u8]) {
        Events::one_way(self, number, padding);
        self.runtime.work(10).await;
    }

    fn stream(&self, number: i32, _: &[u8]) -> impl Stream<Item = Item> + use<'_> {
        stream::iter(self.items(number, stream_len(number as usize)))
    }

    fn feed(&self, number: i32, _: &[u8]) -> impl Stream<Item = Item> + use<'_> {
        self.slow_items(number, stream_len(number as usize), 1)
    }

    fn subscribe(&self, number: i32, _: &[u8]) -> impl Stream<Item = Item> + use<'_> {
        self.slow_items(number, u32::MAX, 100)
    }

    async fn store(
        &self,
        number: i32,
        _: &[u8],
        items: AsyncUpload<(u32, Vec<u8>)>,
    ) -> Result<Vec<u8>, RemoteError> {
        self.keep(number, items).await
    }

    fn relay(
        &self,
        number: i32,
        _: &[u8],
        items: AsyncUpload<(u32, Vec<u8>)>,
    ) -> impl Stream<Item = Item> + use<'_> {
        self.read(number, items)
    }
}
