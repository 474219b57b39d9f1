//! The async client: the blocking client's engine, led by a task on async-io's reactor or on tokio's.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use rpc_std::adapter::{Call, Decode, DecodeItem, EncodeItem, Engine, ItemReader, ItemWriter, Mode};
use rpc_std::clock::since_boot;
use rpc_std::{ClientOf, RpcError, SendError};

/// A client whose calls are futures. It needs no particular executor. Clones share its connections.
///
/// With the feature `tokio`, one that is made inside a tokio runtime is driven by that runtime.
pub type AsyncClient = ClientOf<Async>;

/// The mode of [`AsyncClient`].
#[derive(Debug)]
pub enum Async {}

impl Mode for Async {
    type Returns<D: Decode> = CallFuture<D>;
    type Stream<M: DecodeItem> = ItemStream<M>;
    type Sender<M: EncodeItem> = AsyncSender<M>;
    type Started<D: Decode> = CallFuture<D>;

    fn prepare(engine: &Arc<Engine>) -> io::Result<()> {
        // A forked child has no reactor thread, and the reactor's poller is still its parent's.
        #[cfg(unix)]
        if !rpc_std::adapter::is_forked_child() {
            #[cfg(feature = "tokio")]
            if let Ok(runtime) = tokio::runtime::Handle::try_current() {
                let driver = crate::tokio_driver::TokioDriver::spawn(&runtime, engine)?;
                engine.set_driver(|| Box::new(driver));
                return Ok(());
            }
            let driver = spawn_driver_task(engine, Arc::downgrade(engine))?;
            engine.set_driver(|| Box::new(driver));
            return Ok(());
        }
        let driver = spawn_driver_thread(Arc::downgrade(engine))?;
        engine.set_driver(|| Box::new(driver));
        Ok(())
    }

    #[inline]
    fn unary<D: Decode>(call: Call) -> CallFuture<D> {
        CallFuture { call, output: PhantomData }
    }

    fn stream<M: DecodeItem>(reader: ItemReader<M>) -> ItemStream<M> {
        ItemStream(reader)
    }

    fn sender<M: EncodeItem>(writer: ItemWriter<M>) -> AsyncSender<M> {
        AsyncSender(writer)
    }

    fn started<D: Decode>(call: Call) -> CallFuture<D> {
        Self::unary(call)
    }
}

/// The task runs on whichever thread wakes it, which is the one that runs the reactor. So it needs no
/// executor, and goes on whether or not any call's future is polled.
#[cfg(unix)]
fn spawn_driver_task(engine: &Engine, weak: Weak<Engine>) -> io::Result<smol::Task<()>> {
    use std::os::fd::AsFd;

    use async_io::{Async, Timer};
    use rpc_sans_io::Instant;
    use smol::future::FutureExt;

    let sockets = Async::new_nonblocking(engine.registry().as_fd().try_clone_to_owned()?)?;
    let drive = async move {
        let (mut timer, mut armed) = (Timer::never(), Instant::NEVER);
        loop {
            let is_readable = async { sockets.readable().await.is_ok() };
            if !is_readable
                .or(async {
                    (&mut timer).await;
                    false
                })
                .await
            {
                armed = Instant::NEVER;
            }
            let Some(due) = weak.upgrade().map(|engine| engine.drive(Duration::ZERO)) else { return };
            if due != armed {
                timer = due.finite().map_or_else(Timer::never, |due| Timer::after(due - since_boot()));
                armed = due;
            }
            if due == Instant::ZERO {
                // Going through the reactor lets its other tasks run.
                timer.set_after(Duration::from_micros(20));
            }
        }
    };
    let (runnable, task) = async_task::spawn(drive, |runnable: async_task::Runnable| _ = runnable.run());
    runnable.schedule();
    Ok(task)
}

/// The driver where the reactor cannot be used: in a forked child, after a tokio runtime has ended, and on
/// Windows, where one poller cannot wait for another.
pub(crate) fn spawn_driver_thread(weak: Weak<Engine>) -> io::Result<std::thread::JoinHandle<()>> {
    std::thread::Builder::new().name("trunkline-client".into()).spawn(move || {
        let mut patience = Duration::ZERO;
        while let Some(engine) = weak.upgrade() {
            patience = (engine.drive(patience) - since_boot()).min(Duration::from_secs(1));
        }
    })
}

/// A call, which starts when it is first polled. Dropping it cancels it.
#[must_use = "a call does nothing unless it is awaited"]
pub struct CallFuture<D> {
    call: Call,
    output: PhantomData<fn() -> D>,
}

impl<D: Decode> Future for CallFuture<D> {
    type Output = D::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<D::Output> {
        self.call.poll::<D>(cx)
    }
}

impl<D> fmt::Debug for CallFuture<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CallFuture")
    }
}

/// The items of a stream. An error is the last, and dropping it stops the producer.
#[must_use = "dropping a stream cancels it"]
pub struct ItemStream<M>(ItemReader<M>);

impl<M: DecodeItem> ItemStream<M> {
    /// Waits until the handler has started the stream, so that it misses nothing that happens afterwards. If the
    /// call fails before that, this gives the error, and so does the stream.
    pub async fn opened(&mut self) -> Result<(), RpcError> {
        poll_fn(|cx| self.0.poll_opened(cx)).await
    }
}

impl<M: DecodeItem> smol::stream::Stream for ItemStream<M> {
    type Item = M::Item;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next(cx)
    }
}

impl<M: DecodeItem> fmt::Debug for ItemStream<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ItemStream")
    }
}

/// Sends the items of an upload. Call [`end`](Self::end) once all are sent: dropping it before cancels the call, so
/// that a part never passes for the whole.
#[must_use = "dropping an `AsyncSender` cancels its call"]
pub struct AsyncSender<M>(ItemWriter<M>);

impl<M: EncodeItem> AsyncSender<M> {
    /// Sends an item. It waits until the handler has begun to read, and while that is too far behind. If the
    /// future is dropped unfinished, the item has not been sent.
    #[inline]
    pub fn send<'a>(
        &'a mut self,
        item: &M::Item,
    ) -> impl Future<Output = Result<(), SendError>> + use<'a, M> {
        let prepared = self.0.prepare(item);
        async move {
            prepared?;
            poll_fn(|cx| self.0.poll_send(cx)).await
        }
    }

    /// Tells the handler that the upload is complete.
    pub fn end(self) {
        self.0.end();
    }
}

impl<M> fmt::Debug for AsyncSender<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncSender")
    }
}
