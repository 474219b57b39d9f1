//! What frames say, whichever wire carries them.

use core::fmt;

use super::{Dialect, Extensions, Metadata, Window, Wire};
use crate::method::{Engine, Key};
use crate::{ErrorKind, Outcome};

/// Sixteen random bytes that name a client across its connections.
pub type ClientId = [u8; 16];

/// A frame from a client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request<'a> {
    /// The first frame. Hadoop calls it the connection context.
    Hello(Hello<'a>),
    /// A call. Its arguments follow.
    Call(CallHeader<'a>),
    /// Nobody waits for the call with this id any longer.
    Cancel(u64),
    /// A stream may send more.
    Credit {
        /// The stream's call.
        id: u64,
        /// All the credit given so far, in the units of [`item_cost`].
        total: u64,
    },
    /// Items of an upload, for [`unpack`].
    Pack {
        /// The upload's call.
        id: u64,
        /// How many items came before.
        index: u64,
    },
    /// An upload is complete.
    End {
        /// The upload's call.
        id: u64,
        /// How many items it had.
        count: u64,
    },
    /// A sign of life, from this client.
    Ping(ClientId),
    /// The client will send something again within this many milliseconds. Zero withdraws that promise.
    Heartbeat(u32),
    /// A step of Hadoop's SASL exchange. The message follows.
    Sasl,
    /// A frame that a later version defines, and that may be skipped.
    Unknown,
}

/// A frame from a server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response<'a> {
    /// The answer to a native hello. The server's [`Extensions`] follow.
    Welcome(Welcome),
    /// SUCCESS or ERROR. The result follows, or a typed error on the native wire.
    Reply {
        /// The call.
        to: ReplyTo,
        /// The server's state id.
        state_id: Option<i64>,
        /// How the call ended.
        ended: Result<(), Failure<'a>>,
    },
    /// FATAL: the connection ends, and its other calls with the failure's outcome.
    Fatal {
        /// The call that caused it, which was not run.
        to: Option<ReplyTo>,
        /// The cause.
        failure: Failure<'a>,
    },
    /// A stream has started. On a line it also answers each credit, so that a lost item comes to light.
    Open {
        /// The stream's call.
        id: u64,
        /// How many items it has sent.
        count: u64,
    },
    /// One item of a stream. The value follows.
    Item {
        /// The stream's call.
        id: u64,
        /// How many items came before.
        index: u64,
    },
    /// Several short items of a stream, for [`unpack`]. Only a stream whose first credit was
    /// [`PACK_CREDIT`] or more gets these.
    Pack {
        /// The stream's call.
        id: u64,
        /// How many items came before.
        index: u64,
    },
    /// The end of a stream.
    End {
        /// The stream's call.
        id: u64,
        /// How many items it had.
        count: u64,
    },
    /// An upload may send more. It sends nothing before the first of these.
    Credit {
        /// The upload's call.
        id: u64,
        /// All the credit given so far, in the units of [`item_cost`].
        total: u64,
    },
    /// The handler of the call with this id reads no more of its upload. The call goes on.
    Stop(u64),
    /// A sign of life.
    Pong,
    /// What the client may have open from now on.
    Window(Window),
    /// The server is shutting down: it will finish the calls that it has, and wants no more.
    GoAway,
    /// On a line: the server does not know the link tag, and so did not run the call with this id.
    Reset(Option<u64>),
    /// A frame that a later version defines, and that may be skipped.
    Unknown,
}

/// Who a client says it is.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Hello<'a> {
    /// The client's id.
    pub client: ClientId,
    /// The user that the calls are for.
    pub user: Option<&'a str>,
    /// Who acts for that user, if it is a proxy user.
    pub real_user: Option<&'a str>,
    /// Whether the server must refuse a credential that is not `user`'s. Otherwise the credential names the user.
    pub requires_user: bool,
    /// On Hadoop's wire, the protocol that the connection is for.
    pub protocol: Option<&'a str>,
    /// On the native wire, a bearer token.
    pub token: Option<&'a [u8]>,
    /// On the native wire, the client's extensions.
    pub extensions: Extensions,
}

impl fmt::Debug for Hello<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hello")
            .field("client", &self.client)
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

/// What a native server says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Welcome {
    /// A random number, new each time the server starts.
    pub incarnation: u64,
    /// How long its retry cache remembers a call; zero if it has none.
    pub retention_ms: u32,
    /// The longest frame that it takes.
    pub max_frame: u32,
}

/// All of a call but its arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallHeader<'a> {
    /// The call's id.
    pub id: u64,
    /// The client's id. Only Hadoop's wire repeats it in each call.
    pub client: Option<ClientId>,
    /// How many times the call was sent before.
    pub retry: u32,
    /// The method.
    pub target: Target<'a>,
    /// The time that the caller will wait, on the native wire.
    pub timeout_ms: Option<u32>,
    /// Whether the caller wants no answer.
    pub one_way: bool,
    /// Whether the caller will send items. Only a server with [`Extensions::UPLOADS`] takes such a call.
    pub has_upload: bool,
    /// A stream's first credit.
    pub credit: u32,
    /// What an at-most-once call tells the retry cache, on the native wire.
    pub once: Option<Once>,
    /// The other optional fields.
    pub metadata: Metadata<'a>,
}

impl<'a> CallHeader<'a> {
    /// A first attempt, with nothing optional.
    #[inline]
    pub fn new(id: u64, target: Target<'a>) -> Self {
        let metadata = Metadata::default();
        Self {
            id,
            client: None,
            retry: 0,
            target,
            timeout_ms: None,
            one_way: false,
            has_upload: false,
            credit: 0,
            once: None,
            metadata,
        }
    }

    /// What the reply must repeat.
    #[inline]
    pub fn reply_to(&self) -> ReplyTo {
        let engine = match self.target {
            Target::Key(_) => None,
            Target::Named { engine, .. } => Some(engine),
        };
        ReplyTo { id: self.id, client: self.client, retry: self.retry, engine }
    }
}

/// What an at-most-once call tells the retry cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Once {
    /// The only server incarnation that may run the call.
    pub incarnation: u64,
    /// The client will not send an at-most-once call with a lower id again.
    pub floor: u64,
}

/// The method that a call is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// On the native wire.
    Key(Key),
    /// On Hadoop's wire.
    Named {
        /// The body's encoding.
        engine: Engine,
        /// The protocol's name.
        protocol: &'a str,
        /// The protocol's version.
        version: u64,
        /// The method's name in Java.
        method: &'a str,
        /// The Writable engine's hash of the client's interface, which servers ignore.
        methods_hash: i32,
    },
}

/// What a reply repeats of its call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReplyTo {
    /// The call's id.
    pub id: u64,
    /// The client's id.
    pub client: Option<ClientId>,
    /// The call's retry count.
    pub retry: u32,
    /// The call's engine, on which Java's error classes depend.
    pub engine: Option<Engine>,
}

/// An error as a frame carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure<'a> {
    /// What went wrong.
    pub kind: ErrorKind,
    /// Whether the call ran.
    pub outcome: Outcome,
    /// The Java class. If it is empty, Hadoop's wire uses Java's class for the kind.
    pub class: &'a str,
    /// The cause in words.
    pub message: &'a str,
}

impl<'a> Failure<'a> {
    /// A failure with no class of its own.
    pub const fn new(kind: ErrorKind, outcome: Outcome, message: &'a str) -> Self {
        Self { kind, outcome, class: "", message }
    }

    /// A refusal.
    pub const fn not_run(kind: ErrorKind, message: &'a str) -> Self {
        Self::new(kind, Outcome::NotRun, message)
    }

    /// Bytes that break the wire's rules. Nothing is known of the calls in flight.
    pub const fn garbage(message: &'a str) -> Self {
        Self::new(ErrorKind::Protocol, Outcome::Unknown, message)
    }

    /// Drops the words on a line, where they would cost a device flash and buffer space.
    #[inline(always)]
    pub(crate) fn terse(self, wire: impl Wire) -> Self {
        if wire.dialect() == Dialect::Line { Self::new(self.kind, self.outcome, "") } else { self }
    }
}

/// The credit that a stream's item of `len` bytes uses: its body, and an allowance for its frame.
#[inline]
pub const fn item_cost(len: usize) -> u64 {
    len as u64 + 16
}

/// The first credit by which a client says that it takes [packs](Response::Pack), of up to a quarter of this.
pub const PACK_CREDIT: u32 = 64 << 10;

/// The length of each whole item in a pack's body.
#[inline]
pub fn pack_lengths(mut pack: &[u8]) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let len = u32::from_le_bytes(*pack.first_chunk()?) as usize;
        pack.split_off(..len.checked_add(4)?).map(|_| len)
    })
}

/// Takes the next item off a pack's body, if a whole one is there.
#[inline]
pub fn unpack<'a>(pack: &mut &'a mut [u8]) -> Option<&'a mut [u8]> {
    let len = u32::from_le_bytes(*pack.first_chunk()?) as usize;
    Some(&mut pack.split_off_mut(..len.checked_add(4)?)?[4..])
}
