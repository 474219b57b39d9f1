//! Calls to a server whose version of a method has other types.
//!
//! A call goes out as it is, so matching types cost nothing. If it is refused as `ChangedTypes`, the pool asks that
//! connection's server for its types, makes a [`Plan`], and sends the call again by it. A one-way call would get no
//! refusal, so the first of each method asks beforehand.
//!
//! What is learned belongs to one connection, and so to one start of one server. A plan that has gone stale behind a
//! proxy is refused like any other wrong key, and so never gives a wrong value.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use rpc_proto::method::{Key, Method, MethodInfo, MethodKind, Signature};
use rpc_proto::wire::{CallHeader, Dialect, Native, Window};
use rpc_proto::{Error, ErrorKind, Outcome, RpcError};

use super::call::{Call, Payload, State};
use super::window::Usage;
use super::{Answer, LinkId, Pool, Ticket};
use crate::Instant;
use crate::builtin::evolution_methods::Compare;
use crate::builtin::reflection_methods::Describe;
use crate::builtin::{Comparison, Page};
use crate::schema::{Download, Plan, Schema};

/// The waiter of a connection's question. No call has this ticket.
pub(super) const QUESTION: Ticket = Ticket(0);
/// How long a question waits for its answer at first. It doubles each time that none comes.
const FIRST_TIMEOUT: Duration = Duration::from_secs(1);
/// The timeout from which a device that has never spoken counts as mute: after two questions, or 3 s.
const MUTE_FROM: Duration = Duration::from_secs(4);
/// How long a verdict that a method cannot be called is kept. The server behind a proxy may be replaced.
const REFUSAL_LIFE: Duration = Duration::from_secs(5);
/// How often one call may be refused as `ChangedTypes` and be sent again.
const MAX_REFUSALS: u8 = 8;
/// What a page's frame holds beside the description's bytes, at most.
const PAGE_OVERHEAD: u32 = 64;

/// What a connection has learned of its server's methods.
#[derive(Default)]
pub(super) struct PeerTypes {
    /// The start of the server that this is true of. A serial line outlasts it.
    incarnation: Option<u64>,
    /// By the client's key.
    methods: BTreeMap<Key, Known>,
    inquiry: Option<Box<Inquiry>>,
    /// The description of a server that has only version 1 of reflection.
    description: Option<Box<Schema>>,
}

enum Known {
    /// A call has been refused, so the next must ask.
    Changed,
    Same,
    /// The server does not say, so calls go as they are.
    Undescribed,
    Translated(Arc<Plan>),
    Refused {
        error: RpcError,
        until: Instant,
    },
    /// The server could not answer for the moment, or would not for that call. The call that waits gets this, and
    /// the next asks again.
    Deferred(RpcError),
}

/// The questions about one method. A connection has one open at a time.
struct Inquiry {
    method: Local,
    /// The pages so far, once the server has turned out to lack `trunkline.Evolution`.
    download: Option<Download>,
    /// What the open question takes of the server's window, if one is open.
    open_cost: Option<u64>,
    timeout: Duration,
    /// Whether the server's refusal of a question is its verdict on the call that waits. A server from before
    /// `trunkline.Evolution`, which acknowledges no one-way calls either, refuses it as a call for its fallback.
    is_judged_as_call: bool,
}

/// One of this program's methods.
#[derive(Clone, Copy)]
struct Local {
    key: Key,
    info: &'static MethodInfo,
    signature: &'static Signature,
}

/// A call's present attempt in the server's types.
pub(super) struct Translation {
    pub(super) plan: Arc<Plan>,
    pub(super) body: Payload,
}

impl Call {
    /// Whether [`Pool::adapt`] has anything to do before this call is framed.
    #[inline]
    pub(super) fn may_need_adapting(&self, peer: &PeerTypes) -> bool {
        !peer.methods.is_empty() || self.request.kind == MethodKind::OneWay || self.translation.is_some()
    }

    fn local(&self) -> Option<Local> {
        let info = self.request.info()?;
        Some(Local { key: info.key?, info, signature: self.request.signature? })
    }
}

impl<X> Pool<X> {
    /// Readies the call at the front of a link's queue for that link's server. Gives `None` while it waits for the
    /// server's types. The calls behind it wait too, which keeps their order.
    pub(super) fn adapt(&mut self, id: LinkId, ticket: Ticket) -> Option<Result<(), RpcError>> {
        let (link, call) = (self.links.get_mut(id.0)?, self.calls.get_mut(ticket.0)?);
        call.translation = None;
        let Some(method) = call.local().filter(|_| self.settings.wire != Dialect::Hadoop) else {
            return Some(Ok(()));
        };
        let is_judged_as_call = link.is_acknowledged();
        let peer = &mut link.peer_types;
        peer.follow(link.machine.welcome().map(|welcome| welcome.incarnation));
        match peer.methods.get(&method.key) {
            None if method.info.kind != MethodKind::OneWay => return Some(Ok(())),
            Some(Known::Same | Known::Undescribed) => return Some(Ok(())),
            Some(Known::Translated(plan)) => {
                let translated = plan.request(&call.request.body.bytes());
                return Some(translated.map(|body| {
                    call.translation = Some(Box::new(Translation { plan: plan.clone(), body: body.into() }));
                }));
            }
            Some(Known::Refused { error, until }) if self.now < *until => return Some(Err(error.clone())),
            Some(Known::Deferred(error)) => {
                let error = error.clone();
                peer.methods.insert(method.key, Known::Changed);
                return Some(Err(error));
            }
            None | Some(Known::Changed | Known::Refused { .. }) => {}
        }
        // A line may be wired in one direction only. Its one-way calls go as they are until the device is heard.
        let is_mute = self.settings.wire == Dialect::Line && peer.incarnation.is_none();
        if is_mute && peer.inquiry.as_ref().is_some_and(|inquiry| inquiry.timeout >= MUTE_FROM) {
            return Some(Ok(()));
        }
        // A question that is not open was for a call that has left.
        peer.inquiry.take_if(|inquiry| inquiry.open_cost.is_none() && inquiry.method.key != method.key);
        let new = || {
            Box::new(Inquiry {
                method,
                download: None,
                open_cost: None,
                timeout: FIRST_TIMEOUT,
                is_judged_as_call,
            })
        };
        if peer.inquiry.get_or_insert_with(new).open_cost.is_some() {
            return None;
        }
        self.ask(id, ticket).err().map(Err)
    }

    /// Frames the next question of a link's inquiry, with the metadata of the call that needs its answer.
    fn ask(&mut self, id: LinkId, ticket: Ticket) -> Result<(), RpcError> {
        // The ids on a forwarding connection are another client's, which never counts this high.
        let is_forwarding = self.links.get_mut(id.0).is_some_and(|link| link.key.client != self.client);
        let call_id = self.take_id().1 | u64::from(is_forwarding) << 62;
        let (Some(link), Some(call)) = (self.links.get_mut(id.0), self.calls.get_mut(ticket.0)) else {
            return Ok(());
        };
        let Some(inquiry) = &mut link.peer_types.inquiry else { return Ok(()) };
        let page = self.settings.max_frame.saturating_sub(PAGE_OVERHEAD).min(Page::CAPACITY.into()) as u16;
        let info = if inquiry.download.is_some() { Describe::INFO } else { Compare::INFO };
        let mut header = CallHeader::new(call_id, info.target(Native)?);
        header.metadata = call.request.options.metadata.view();
        let position = link.pipe.position();
        link.machine.send(
            header,
            self.now,
            self.now + inquiry.timeout,
            QUESTION,
            link.pipe.frames(),
            |out| match &inquiry.download {
                Some(download) => Describe::encode_args(Native, &(download.offset(), page), out),
                None => Compare::encode_args(Native, &(inquiry.method.info.name, inquiry.method.key), out),
            },
        )?;
        let cost = Window::cost((link.pipe.position() - position) as usize);
        link.usage.add(QUESTION, MethodKind::Unary, cost);
        inquiry.open_cost = Some(cost);
        link.silent_since = link.silent_since.min(self.now);
        Ok(())
    }

    /// Puts a reply from a link's server into the client's types. Gives `true` if it was a refusal as `ChangedTypes`,
    /// after which the call is on its way again.
    pub(super) fn adapt_answer(&mut self, id: LinkId, ticket: Ticket, answer: &mut Answer) -> bool {
        let Some(call) = self.calls.get_mut(ticket.0) else { return false };
        let mut body = Vec::new();
        let translated = match (&mut answer.ended, call.translation.as_deref()) {
            (Err(error), _) if error.kind() == ErrorKind::ChangedTypes => {
                return self.resend(id, ticket, error);
            }
            (Err(error), Some(sent)) if error.kind() == ErrorKind::Application => {
                sent.plan.error(&answer.body, &mut body)
            }
            (Ok(()), Some(sent)) if !call.request.kind.returns_items() => {
                sent.plan.result(&answer.body, &mut body)
            }
            _ => return false,
        };
        answer.body = body.into();
        if let Err(error) = translated {
            answer.ended = Err(error);
        }
        false
    }

    /// Queues a call again that was refused as `ChangedTypes`, unless that cannot help.
    fn resend(&mut self, id: LinkId, ticket: Ticket, error: &mut RpcError) -> bool {
        let (Some(link), Some(call)) = (self.links.get_mut(id.0), self.calls.get_mut(ticket.0)) else {
            return false;
        };
        let Some(method) =
            call.local().filter(|_| error.outcome() == Outcome::NotRun && call.items.is_none())
        else {
            return false;
        };
        let peer = &mut link.peer_types;
        peer.follow(link.machine.welcome().map(|welcome| welcome.incarnation));
        let used = call.translation.take().map(|translation| translation.plan);
        match peer.methods.get(&method.key) {
            Some(Known::Undescribed) if call.attempts.refusals > 0 => {
                *error = error.clone().because("the server does not describe its types to this caller");
                return false;
            }
            // Another call has had the answer since this one was sent.
            Some(Known::Translated(plan)) if !used.is_some_and(|used| Arc::ptr_eq(&used, plan)) => {}
            Some(Known::Refused { .. }) => {}
            _ => drop(peer.methods.insert(method.key, Known::Changed)),
        }
        call.attempts.refusals += 1;
        if call.attempts.refusals > MAX_REFUSALS {
            return false;
        }
        call.state = State::Resting;
        self.cancel_copy(ticket);
        self.place(ticket);
        true
    }
}

impl PeerTypes {
    /// Takes the answer to the open question.
    pub(super) fn handle_answer(
        &mut self,
        ended: Result<(), RpcError>,
        body: &mut [u8],
        usage: &mut Usage,
        now: Instant,
    ) {
        use ErrorKind::{Busy, Closing, ConnectionLost, Retriable, Standby, TimedOut, Unreachable};
        let Some(mut inquiry) = self.inquiry.take() else { return };
        inquiry.open_cost.take().into_iter().for_each(|cost| usage.remove(MethodKind::Unary, cost));
        let known = match ended {
            Err(error) if error.kind() == TimedOut => {
                inquiry.timeout = inquiry.timeout.saturating_mul(2);
                None
            }
            Err(error)
                if matches!(
                    error.kind(),
                    Busy | Closing | ConnectionLost | Retriable | Standby | Unreachable
                ) =>
            {
                // The question may have run, but the call that waits has not.
                Some(Known::Deferred(error.with_outcome(Outcome::NotRun)))
            }
            ended => self.learn(&mut inquiry, ended, body, now),
        };
        match known {
            Some(known) => drop(self.methods.insert(inquiry.method.key, known)),
            None => self.inquiry = Some(inquiry),
        }
    }

    /// What an answer says of the inquiry's method, or `None` if there is more to ask.
    fn learn(
        &mut self,
        inquiry: &mut Inquiry,
        ended: Result<(), RpcError>,
        body: &mut [u8],
        now: Instant,
    ) -> Option<Known> {
        use ErrorKind::{Denied, Panicked, Unauthenticated};
        let method = inquiry.method;
        let unusable = |cause| {
            let error = RpcError::new(ErrorKind::ChangedTypes, Outcome::NotRun);
            refused(error.because(format!("cannot use the server's description: {cause}")), now)
        };
        let Some(download) = &mut inquiry.download else {
            return match Compare::decode_reply(Native, ended, body) {
                Ok(Comparison::Same) => Some(Known::Same),
                Ok(Comparison::Absent) => Some(absent(now)),
                Ok(Comparison::Changed(bytes)) => Some(match Schema::decode(&bytes) {
                    Ok(schema) => method.against(&schema, now).unwrap_or_else(|| absent(now)),
                    Err(cause) => unusable(cause),
                }),
                // The next call may have other metadata, and be let through.
                Err(Error::Rpc(error))
                    if inquiry.is_judged_as_call
                        && matches!(error.kind(), Denied | Unauthenticated | Panicked) =>
                {
                    Some(Known::Deferred(error.with_outcome(Outcome::NotRun)))
                }
                Err(_) if self.description.is_some() => Some(self.by_description(method, now)),
                Err(_) => {
                    inquiry.download = Some(Download::default());
                    None
                }
            };
        };
        let Ok(page) = Describe::decode_reply(Native, ended, body) else { return Some(Known::Undescribed) };
        match download.handle_page(&page) {
            Ok(schema) => {
                self.description = Some(Box::new(schema?));
                Some(self.by_description(method, now))
            }
            Err(cause) => Some(unusable(cause)),
        }
    }

    /// A description in version 1 need not list every method that its server has.
    fn by_description(&self, method: Local, now: Instant) -> Known {
        self.description.as_ref().and_then(|schema| method.against(schema, now)).unwrap_or(Known::Undescribed)
    }

    /// Forgets what was learned if the server has restarted since.
    fn follow(&mut self, incarnation: Option<u64>) {
        if core::mem::replace(&mut self.incarnation, incarnation).is_some_and(|old| Some(old) != incarnation)
        {
            self.methods.clear();
            self.description = None;
            self.inquiry.take_if(|inquiry| inquiry.open_cost.is_none());
        }
    }
}

impl Local {
    /// How to call this method on a server with `schema`, if that has it.
    fn against(self, schema: &Schema, now: Instant) -> Option<Known> {
        let served = schema.method(self.info.protocol, self.info.version, self.info.name)?;
        if served.key == self.key {
            return Some(Known::Same);
        }
        let own = Schema::of([(self.info, self.signature)]);
        let calling = own.method(self.info.protocol, self.info.version, self.info.name)?;
        Some(match Plan::new(&own, calling, schema, served) {
            Ok(plan) => Known::Translated(Arc::new(plan)),
            Err(error) => refused(error, now),
        })
    }
}

fn refused(error: RpcError, now: Instant) -> Known {
    Known::Refused { error, until: now + REFUSAL_LIFE }
}

fn absent(now: Instant) -> Known {
    refused(RpcError::new(ErrorKind::UnknownMethod, Outcome::NotRun), now)
}
