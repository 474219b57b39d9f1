//! One call from its handle's side: not yet started, in the pool, or over.

use std::sync::Arc;
use std::task::{self, Poll};

use rpc_sans_io::body::Budget;
use rpc_sans_io::method::Method;
use rpc_sans_io::pool::{Answer, Options, Pool, Request, Ticket};
use rpc_sans_io::proxy::CallResult;
use rpc_sans_io::{CallInfo, ErrorKind, Instant, Outcome, RpcError, User};

use crate::clock;
use crate::engine::Engine;
use crate::transport::Socket;

/// Turns an answer into what the caller gets.
pub trait Decode: 'static {
    /// What the caller gets.
    type Output;

    /// Makes it.
    fn decode(budget: &Budget, answer: Answer) -> Self::Output;
}

impl<M: Method> Decode for M {
    type Output = CallResult<M>;

    #[inline]
    fn decode(budget: &Budget, answer: Answer) -> Self::Output {
        answer.decode::<M>(budget)
    }
}

/// A one-way call, which ends when it is written.
#[derive(Debug)]
pub enum OneWay {}

impl Decode for OneWay {
    type Output = Result<(), RpcError>;

    fn decode(_: &Budget, answer: Answer) -> Self::Output {
        answer.ended
    }
}

/// A call that is not decoded.
#[derive(Debug)]
pub enum Raw {}

impl Decode for Raw {
    type Output = Answer;

    fn decode(_: &Budget, answer: Answer) -> Answer {
        answer
    }
}

/// A call for which any answer from a server will do.
#[derive(Debug)]
pub enum Probe {}

impl Decode for Probe {
    type Output = Result<(), RpcError>;

    fn decode(_: &Budget, answer: Answer) -> Self::Output {
        use ErrorKind::{Application, UnknownMethod, UnknownProtocol, VersionMismatch};
        answer.ended.or_else(|error| match error.kind() {
            Application | UnknownProtocol | VersionMismatch | UnknownMethod => Ok(()),
            _ => Err(error),
        })
    }
}

/// A call. Dropping it cancels it.
pub struct Call {
    pub(super) engine: Arc<Engine>,
    stage: Stage,
    /// Whether its last poll left a waker.
    has_waited: bool,
    intercepted: Option<Box<Intercepted>>,
}

enum Stage {
    Ready(Request),
    Refused(Box<RpcError>),
    Started(Ticket),
    Over,
}

struct Intercepted {
    names: (String, String),
    options: Arc<Options>,
    asked: usize,
    started: Instant,
}

impl Call {
    #[inline]
    pub(super) fn new(engine: Arc<Engine>, request: Result<Request, RpcError>) -> Self {
        let stage = request.map_or_else(|error| Stage::Refused(Box::new(error)), Stage::Ready);
        Self { engine, stage, has_waited: false, intercepted: None }
    }

    /// Starts the call, if it has not started. Gives whether others may be about to join it.
    #[inline]
    pub(super) fn start(&mut self, sends: bool) -> bool {
        if !matches!(self.stage, Stage::Ready(_)) {
            return false;
        }
        let Stage::Ready(mut request) = std::mem::replace(&mut self.stage, Stage::Over) else { return false };
        if self.engine.is_inherited() {
            self.stage = Stage::Refused(Box::new(inherited(Outcome::NotRun)));
            return false;
        }
        if !self.engine.interceptors.is_empty()
            && request.is_call()
            && let Err(error) = self.intercept(&mut request)
        {
            self.stage = Stage::Refused(Box::new(error));
            return false;
        }
        let (ticket, may_have_company) = self.engine.start(request, sends);
        self.stage = Stage::Started(ticket);
        may_have_company
    }

    /// Blocks until the call ends.
    #[inline]
    pub(super) fn wait<D: Decode>(mut self) -> D::Output {
        self.start(false);
        let answer =
            self.ticket().map(|ticket| self.engine.wait(ticket, |pool| pool.poll_answer(ticket), false));
        D::decode(&self.budget(), self.conclude(answer))
    }

    /// Polls the call as a future.
    #[inline]
    pub fn poll<D: Decode>(&mut self, cx: &mut task::Context<'_>) -> Poll<D::Output> {
        let answer = task::ready!(self.poll_with(cx, Pool::poll_answer, false));
        Poll::Ready(D::decode(&self.budget(), self.conclude(answer)))
    }

    /// Gives `None` if the call has no [`ticket`](Self::ticket).
    #[inline]
    pub(super) fn poll_with<T>(
        &mut self,
        cx: &mut task::Context<'_>,
        take: impl FnOnce(&mut Pool<Socket>, Ticket) -> Poll<T>,
        flushes: bool,
    ) -> Poll<Option<T>> {
        if self.start(false) {
            // Other tasks may be about to call too, and one write can then carry all.
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let Some(ticket) = self.ticket() else { return Poll::Ready(None) };
        let taken =
            self.engine.poll(ticket, (cx.waker(), self.has_waited), |pool| take(pool, ticket), flushes);
        self.has_waited = taken.is_pending();
        taken.map(Some)
    }

    /// The call's ticket, if it has started in this process. Without one, it must not use the engine.
    #[inline]
    pub(super) fn ticket(&self) -> Option<Ticket> {
        match self.stage {
            Stage::Started(ticket) if !self.engine.is_inherited() => Some(ticket),
            _ => None,
        }
    }

    /// The ticket of a call that was told to start, or why it has none.
    pub(super) fn started(&self) -> Result<Ticket, RpcError> {
        self.ticket().ok_or_else(|| match &self.stage {
            Stage::Refused(error) => RpcError::clone(error),
            Stage::Started(_) => inherited(Outcome::Unknown),
            _ => RpcError::new(ErrorKind::Cancelled, Outcome::Unknown).because("the call is over"),
        })
    }

    /// The limit for decoding one reply or item.
    #[inline]
    pub(super) fn budget(&self) -> Budget {
        Budget::new(self.engine.wire, self.engine.decode_limit)
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// Ends the call with the pool's answer, or with why there is none.
    #[inline]
    pub(super) fn conclude(&mut self, answer: Option<Answer>) -> Answer {
        let answer = match (std::mem::replace(&mut self.stage, Stage::Over), answer) {
            (_, Some(answer)) => answer,
            (Stage::Refused(error), _) => Err(*error).into(),
            // The call goes on in the parent, whose interceptors will see it end.
            (Stage::Started(_), _) if self.engine.is_inherited() => {
                return Err(inherited(Outcome::Unknown)).into();
            }
            (Stage::Started(ticket), _) => {
                Err(RpcError::new(ErrorKind::Cancelled, self.engine.cancel(ticket, self.has_waited))).into()
            }
            _ => Err(RpcError::new(ErrorKind::Cancelled, Outcome::Unknown)).into(),
        };
        if let Some(call) = self.intercepted.take() {
            let (info, elapsed) = (info(&call.names, &call.options), clock::since_boot() - call.started);
            for interceptor in self.engine.interceptors[..call.asked].iter().rev() {
                interceptor.after(&info, answer.ended.as_ref().copied(), elapsed);
            }
        }
        answer
    }

    fn intercept(&mut self, request: &mut Request) -> Result<(), RpcError> {
        let names = (request.names().0.to_owned(), request.names().1.to_owned());
        let (options, started) = (request.options.clone(), clock::since_boot());
        let metadata = &mut Arc::make_mut(&mut request.options).metadata;
        let (asked, allowed) = info(&names, &options).run_before(&self.engine.interceptors, metadata);
        self.intercepted = Some(Box::new(Intercepted { names, options, asked, started }));
        allowed
    }
}

#[cold]
pub(super) fn inherited(outcome: Outcome) -> RpcError {
    RpcError::new(ErrorKind::Unsupported, outcome)
        .because("the client was made before this process was forked: make a new one after the fork")
}

fn info<'a>((protocol, method): &'a (String, String), options: &'a Options) -> CallInfo<'a> {
    CallInfo {
        protocol,
        method,
        user: User::new(options.user.as_deref(), options.real_user.as_deref(), None),
        peer: None,
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if !self.is_over() {
            self.conclude(None);
        }
        self.engine.leak_if_inherited();
    }
}
