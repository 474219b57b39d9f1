//! A call as the pool holds it, from its request to its answer.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::task::Waker;

use bytes::Bytes;
use rpc_proto::RpcError;
use rpc_proto::body::sharing::{self, Withheld};
use rpc_proto::body::{CodecError, Meter};
use rpc_proto::hadoop_protocols::{HadoopMethod, HadoopProtocol};
use rpc_proto::method::{Engine, Method, MethodInfo, MethodKind, Repeat, Signature};
use rpc_proto::proxy::CallResult;
use rpc_proto::wire::{Buffer, ClientId, Dialect, Target, Writer};

use super::evolution::Translation;
use super::hedge::Hedge;
use super::observers::Detour;
use super::retry::Attempts;
use super::{Items, LinkId, Options};
use crate::Instant;
use crate::builtin::{SignatureRequest, health_methods, meta_info_methods};
use crate::target::TargetBuf;
use crate::transport::{Body, LARGE};

/// A call that is ready to start.
#[derive(Clone, Debug)]
pub struct Request {
    /// Where it goes, and what goes with it.
    pub options: Arc<Options>,
    pub(super) name: Name,
    pub(super) kind: MethodKind,
    /// A raw call has none, and is never translated.
    pub(super) signature: Option<&'static Signature>,
    pub(super) body: Payload,
}

#[derive(Clone, Debug)]
pub(super) enum Name {
    Declared(&'static MethodInfo),
    /// With what is known of the method, if it is one of Hadoop's own.
    Raw(Box<(TargetBuf, Option<HadoopMethod>)>),
    /// No call at all: see [`Request::delivery`].
    Delivery,
}

/// Kept until the call ends, in case it must be sent again.
#[derive(Clone, Debug)]
pub(super) enum Payload {
    Small(Vec<u8>),
    /// In pieces, which are sent from where they are.
    Large(Vec<Bytes>),
}

impl Request {
    /// A call of `M`.
    #[inline]
    pub fn new<M: Method>(
        wire: Dialect,
        args: &M::Args<'_>,
        options: Arc<Options>,
    ) -> Result<Self, RpcError> {
        let mut buffer = Vec::with_capacity(96);
        let encode = |out: &mut Writer<'_>| M::encode_args(wire, args, out);
        let mut withheld = Withheld::default();
        match wire {
            Dialect::Native => sharing::withhold(&mut buffer.writer(), &mut withheld, encode),
            Dialect::Line | Dialect::Hadoop => encode(&mut buffer.writer()),
        }
        .map_err(|error| RpcError::from(error).in_method(M::INFO))?;
        let body =
            if withheld.is_empty() { buffer.into() } else { Payload::Large(withheld.interleave(buffer)) };
        Ok(Self { options, name: Name::Declared(M::INFO), kind: M::INFO.kind, signature: M::SIGNATURE, body })
    }

    /// A call whose arguments are already bytes. It is sent again only if it was not run, or as the markings
    /// of Hadoop's own methods allow.
    pub fn raw(target: Target<'_>, kind: MethodKind, body: Vec<u8>, options: Arc<Options>) -> Self {
        Self {
            options,
            name: Name::Raw(Box::new((target.into(), hadoop_method(target)))),
            kind,
            signature: None,
            body: body.into(),
        }
    }

    /// A call that any server of this wire answers, if only to say that it lacks the method.
    pub fn probe(wire: Dialect, options: Arc<Options>) -> Result<Self, RpcError> {
        match wire {
            Dialect::Hadoop => Self::new::<meta_info_methods::GetProtocolSignature>(
                wire,
                &(SignatureRequest::probe(),),
                options,
            ),
            Dialect::Native | Dialect::Line => Self::new::<health_methods::Check>(wire, &(), options),
        }
    }

    /// A request that sends nothing. It ends once servers have acknowledged all the one-way calls that were
    /// started before it, and fails if one that succeeded since the last such request may not have arrived.
    pub fn delivery(options: Arc<Options>) -> Self {
        Self {
            options,
            name: Name::Delivery,
            kind: MethodKind::Unary,
            signature: None,
            body: Vec::new().into(),
        }
    }

    /// Whether it is a call, and not a wait for [`delivery`](Self::delivery).
    pub fn is_call(&self) -> bool {
        !matches!(self.name, Name::Delivery)
    }

    /// The names of the protocol and the method. A raw call on the native wire has none.
    pub fn names(&self) -> (&str, &str) {
        match &self.name {
            Name::Declared(info) => (info.protocol, info.name),
            Name::Raw(raw) => raw.0.names(),
            Name::Delivery => ("", ""),
        }
    }

    #[inline]
    pub(super) fn target(&self, wire: Dialect) -> Result<Target<'_>, RpcError> {
        match &self.name {
            Name::Declared(info) => Ok(info.target(wire)?),
            Name::Raw(raw) => Ok(raw.0.view()),
            Name::Delivery => Err(CodecError::WireNotDeclared.into()),
        }
    }

    #[inline]
    pub(super) fn info(&self) -> Option<&'static MethodInfo> {
        match self.name {
            Name::Declared(info) => Some(info),
            Name::Raw(_) | Name::Delivery => None,
        }
    }

    #[inline]
    pub(super) fn repeat(&self) -> Repeat {
        match &self.name {
            Name::Declared(info) => info.repeat,
            _ => self.hadoop_method().map_or(Repeat::Never, |method| method.repeat),
        }
    }

    /// What is known of the method, if it is one of Hadoop's own.
    pub(super) fn hadoop_method(&self) -> Option<HadoopMethod> {
        match &self.name {
            Name::Declared(info) => hadoop_method(info.target(Dialect::Hadoop).ok()?),
            Name::Raw(raw) => raw.1,
            Name::Delivery => None,
        }
    }

    /// Whether it belongs to one of Hadoop's protocols that steer a single daemon, for which no other stands in.
    pub(super) fn steers_one_daemon(&self) -> bool {
        matches!(
            self.names().0,
            "org.apache.hadoop.ha.HAServiceProtocol"
                | "org.apache.hadoop.ha.ZKFCProtocol"
                | "org.apache.hadoop.hdfs.protocol.ReconfigurationProtocol"
        )
    }

    /// Whether it is a command that a Hadoop daemon on standby would carry out on itself, and not refuse.
    pub(super) fn acts_on_a_standby(&self) -> bool {
        const COMMANDS: [&str; 5] =
            ["finalizeUpgrade", "refreshNodes", "restoreFailedStorage", "saveNamespace", "setSafeMode"];
        self.steers_one_daemon() || self.hadoop_method().is_some_and(|method| COMMANDS.contains(&method.name))
    }
}

fn hadoop_method(target: Target<'_>) -> Option<HadoopMethod> {
    let Target::Named { engine: Engine::Protobuf, protocol, method, .. } = target else { return None };
    HadoopProtocol::named(protocol)?.method(method)
}

impl Payload {
    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Small(bytes) => bytes.len(),
            Self::Large(pieces) => pieces.iter().map(Bytes::len).sum(),
        }
    }

    /// The bytes in one piece.
    #[inline]
    pub(super) fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Small(bytes) => bytes.into(),
            Self::Large(pieces) if pieces.len() == 1 => pieces[0][..].into(),
            Self::Large(pieces) => pieces.concat().into(),
        }
    }

    /// Gives up the bytes, and gives an empty buffer with what memory is worth keeping.
    #[inline]
    pub(super) fn recycle(&mut self) -> Vec<u8> {
        match core::mem::replace(self, Self::Small(Vec::new())) {
            Self::Small(mut bytes) => {
                bytes.clear();
                bytes
            }
            Self::Large(_) => Vec::new(),
        }
    }
}

impl From<Vec<u8>> for Payload {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        if bytes.len() < LARGE { Self::Small(bytes) } else { Self::Large(alloc::vec![bytes.into()]) }
    }
}

/// How a call ended, undecoded. [`decode`](Self::decode) makes its result.
#[derive(Clone, Debug)]
pub struct Answer {
    /// Success, or the failure with its Java class.
    pub ended: Result<(), RpcError>,
    /// The result, or a typed error on the native wire.
    pub body: Body,
    /// The server's state id.
    pub state_id: Option<i64>,
}

impl Answer {
    /// What the caller of `M` gets. Unlike with `Method::decode_reply`, a large `Bytes` in it is a part of the body.
    #[inline]
    pub fn decode<M: Method>(mut self, meter: impl Meter) -> CallResult<M> {
        if self.ended.is_err()
            || !sharing::is_worthwhile(self.body.len())
            || M::INFO.is_writable_on(meter.wire())
        {
            return M::decode_reply(meter, self.ended, &mut self.body);
        }
        let frame = Bytes::from(self.body);
        sharing::lend(&frame, || M::decode_ok_in(meter, &frame))
            .map_err(|error| RpcError::from(error.in_reply()).in_method(M::INFO).into())
    }
}

impl From<Result<(), RpcError>> for Answer {
    fn from(ended: Result<(), RpcError>) -> Self {
        Self { ended, body: Body::default(), state_id: None }
    }
}

pub(super) struct Call {
    pub(super) request: Request,
    pub(super) client: ClientId,
    pub(super) id: u64,
    pub(super) deadline: Instant,
    pub(super) state: State,
    pub(super) attempts: Attempts,
    /// What its framed attempt takes of the server's window.
    pub(super) cost: u32,
    /// How far a stream's producer may run ahead of its consumer.
    pub(super) window: u32,
    pub(super) hedge: Option<Box<Hedge>>,
    pub(super) waker: Option<Waker>,
    /// A stream's items that its consumer has not taken. A stream or an upload has this once it has opened.
    pub(super) items: Option<Box<Items>>,
    /// Whether its consumer waits for the opening alone.
    pub(super) awaits_opening: bool,
    /// The read that this call is a step of, on its way to an observer.
    pub(super) detour: Option<Box<Detour>>,
    pub(super) translation: Option<Box<Translation>>,
}

pub(super) enum State {
    /// Between attempts.
    Resting,
    Queued(LinkId),
    /// Its frame starts at this position of the link's pipe.
    Framed(LinkId, u64),
    Ended(Answer),
}

impl Call {
    #[inline]
    pub(super) fn new(request: Request, client: ClientId, id: u64, deadline: Instant, server: usize) -> Self {
        let (state, attempts) = (State::Resting, Attempts::at(server));
        Self {
            request,
            client,
            id,
            deadline,
            state,
            attempts,
            cost: 0,
            window: 0,
            hedge: None,
            waker: None,
            items: None,
            awaits_opening: false,
            detour: None,
            translation: None,
        }
    }

    /// Whether a stream has what its consumer waits for.
    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.items.as_ref().is_some_and(|items| self.awaits_opening || !items.is_empty())
    }

    /// The deadline that the server is told, and that outlasts a stream's opening.
    #[inline]
    pub(super) fn final_deadline(&self) -> Instant {
        let is_endless = self.request.kind.is_streaming() && self.request.options.timeout.is_none();
        if is_endless { Instant::NEVER } else { self.deadline }
    }
}
