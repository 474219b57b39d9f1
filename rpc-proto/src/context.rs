//! What a handler can know about the call that it runs.

use core::future::poll_fn;
use core::net::SocketAddr;
use core::pin::pin;
use core::task::{self, Poll};
use core::time::Duration;

use crate::wire::{ClientId, Failure, Metadata};
use crate::{ErrorKind, Outcome};

/// The call that a handler is running. A method receives it by declaring a `&Context` parameter, which
/// callers do not see.
pub type Context<'a> = dyn CallContext + 'a;

/// The methods of [`Context`]. Servers implement it; the defaults suit one that has no clock or socket.
pub trait CallContext: Sync {
    /// The call's id, which its retries share.
    fn call_id(&self) -> u64;

    /// The calling client's id.
    fn client_id(&self) -> Option<ClientId>;

    /// How many times the call was sent before. A serial line does not say, and gives 0.
    fn retry_count(&self) -> u32;

    /// The caller context, state id and entries that came with the call.
    fn metadata(&self) -> Metadata<'_>;

    /// Who called.
    fn user(&self) -> User<'_> {
        User::default()
    }

    /// The caller's address, on TCP.
    fn peer(&self) -> Option<SocketAddr> {
        None
    }

    /// The number by which the server's events name this connection.
    fn connection_id(&self) -> u64 {
        0
    }

    /// The protocol that a Hadoop client named when it connected.
    fn connection_protocol(&self) -> Option<&str> {
        None
    }

    /// The time until the caller gives up, if it said. Give it to the calls that this handler makes.
    fn remaining(&self) -> Option<Duration> {
        None
    }

    /// Whether nobody waits any longer: the caller cancelled, left or ran out of time.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Sets the state id that the reply carries.
    fn set_state_id(&self, _state_id: i64) {}

    /// What `cancelled` polls. The server keeps the task's waker under `key`, which it sets at the first poll.
    fn poll_cancelled(&self, _key: &mut Option<usize>, _cx: &mut task::Context<'_>) -> Poll<()> {
        if self.is_cancelled() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Drops the waker that [`poll_cancelled`](Self::poll_cancelled) keeps under `key`.
    fn forget_waker(&self, _key: usize) {}

    /// The most memory that the call's arguments may take, or `None` for the default.
    #[cfg(feature = "alloc")]
    fn decode_limit(&self) -> Option<usize> {
        None
    }

    /// Counts the memory of the decoded arguments until the call ends. Gives whether the server has room for it.
    #[cfg(feature = "alloc")]
    fn hold_arguments(&self, _bytes: usize) -> bool {
        true
    }

    /// The items that the caller sends, for the handler's `Upload`. A call gives them once, and not every server can.
    #[cfg(feature = "alloc")]
    fn take_upload(&self) -> Option<alloc::boxed::Box<dyn crate::serve::UploadSource>> {
        None
    }
}

impl dyn CallContext + '_ {
    /// Waits until nobody waits for the call any longer: the caller cancelled, left or ran out of time.
    pub fn cancelled(&self) -> impl Future<Output = ()> + Send + Unpin + '_ {
        Cancelled { context: self, key: None }
    }
}

struct Cancelled<'a> {
    context: &'a Context<'a>,
    key: Option<usize>,
}

impl Future for Cancelled<'_> {
    type Output = ();

    fn poll(mut self: core::pin::Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        self.context.poll_cancelled(&mut self.key, cx)
    }
}

impl Drop for Cancelled<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.context.forget_waker(key);
        }
    }
}

/// How a call ends whose `#[cancellable]` handler was dropped.
pub const HANDLER_CANCELLED: Failure<'static> = Failure::new(ErrorKind::Cancelled, Outcome::Failed, "");

/// Runs a `#[cancellable]` handler, and drops it if the call is cancelled first.
pub async fn until_cancelled<T>(context: &Context<'_>, handler: impl Future<Output = T>) -> Option<T> {
    let (mut handler, mut cancelled) = (pin!(handler), pin!(context.cancelled()));
    // The cancellation is asked first, so that a handler takes no job from a queue for a caller who has left.
    poll_fn(|cx| match cancelled.as_mut().poll(cx) {
        Poll::Ready(()) => Poll::Ready(None),
        Poll::Pending => handler.as_mut().poll(cx).map(Some),
    })
    .await
}

/// Who called, and how the server knows. The default is anonymous.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct User<'a> {
    name: Option<&'a str>,
    real: Option<&'a str>,
    proof: Option<Proof>,
}

impl<'a> User<'a> {
    /// A user called `name`, on whose behalf `real` may be acting.
    pub fn new(name: Option<&'a str>, real: Option<&'a str>, proof: Option<Proof>) -> Self {
        Self { name, real, proof }
    }

    /// The name, only if credentials back it. Base every decision about access on this one.
    pub fn proven_name(&self) -> Option<&'a str> {
        self.proof.and(self.name)
    }

    /// The name, whether or not anything backs it.
    pub fn claimed_name(&self) -> Option<&'a str> {
        self.name
    }

    /// For a proxy user, who acts on their behalf. It is proven exactly when the name is.
    pub fn real_user(&self) -> Option<&'a str> {
        self.real
    }

    /// How the name was proven.
    pub fn proof(&self) -> Option<Proof> {
        self.proof
    }
}

/// The credential that proved a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Proof {
    /// A TLS client certificate.
    Certificate,
    /// A bearer token, on the native wire.
    BearerToken,
    /// A Hadoop token.
    HadoopToken,
    /// A Kerberos ticket.
    Kerberos,
}
