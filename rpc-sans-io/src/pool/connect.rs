//! A link's life: looking its name up, trying each address, the handshakes, and its end.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;
use core::net::SocketAddr;
use core::time::Duration;

use rpc_proto::wire::{Dialect, Extensions, Hello};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::call::State;
use super::evolution::{PeerTypes, QUESTION};
use super::link::{Link, LinkKey, Phase};
use super::{LinkId, Pool, Ticket};
use crate::Instant;
use crate::client::{Client, Event};
use crate::security::{Claim, Level, Peer, Work};
use crate::transport::{Address, Intake, Pipe};

/// How long one address of a name may take while there are others to try.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(2);

/// What a [`Pool`] needs done to open a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Look the name up without blocking the pool, and call [`Pool::handle_resolved`].
    Resolve {
        /// The connection.
        link: LinkId,
        /// The name.
        host: String,
        /// The port of the addresses.
        port: u16,
    },
    /// Start to connect, [`attach`](Pool::attach) the socket, and then call [`Pool::handle_connected`] or
    /// [`Pool::handle_error`].
    Connect {
        /// The connection.
        link: LinkId,
        /// Never a name, if the pool [resolves those](super::Settings::resolves_names).
        address: Address,
    },
}

impl<X> Pool<X> {
    /// The next thing to do towards opening a connection.
    #[inline]
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// The next step of a handshake that may block; only Kerberos has any. Run it without blocking the
    /// pool, and call [`handle_worked`](Self::handle_worked).
    #[inline]
    pub fn poll_work(&mut self) -> Option<(LinkId, Work)> {
        self.work.pop_front()
    }

    /// Goes on with a link's handshake, once its [`Work`] has run.
    pub fn handle_worked(&mut self, id: LinkId, now: Instant) {
        self.now = self.now.max(now);
        let Some(link) = self.links.get_mut(id.0) else { return };
        link.mark_unsent(&mut self.unsent);
        if let Err(error) = link.pipe.unseal(&[], &mut Vec::new()).and_then(|()| self.greet(id)) {
            self.close_link(id, error);
        }
    }

    /// Takes the addresses of a link's name, or why there are none.
    pub fn handle_resolved(
        &mut self,
        id: LinkId,
        found: Result<Vec<SocketAddr>, impl Display>,
        now: Instant,
    ) {
        self.now = self.now.max(now);
        let Some(link) = self.links.get_mut(id.0).filter(|link| link.phase == Phase::Resolving) else {
            return self.balancers.handle_resolved(id, found.as_deref().unwrap_or_default());
        };
        match found {
            Ok(found) if !found.is_empty() => {
                link.addresses = found.into_iter().map(Address::Ip).collect();
                self.connect(id);
            }
            Ok(_) => self.handle_error(id, "the name has no address", now),
            Err(error) => self.handle_error(id, error, now),
        }
    }

    /// Gives a link the socket that is connecting for it.
    pub fn attach(&mut self, id: LinkId, socket: X) {
        if let Some(link) = self.links.get_mut(id.0) {
            link.socket = Some(socket);
        }
    }

    /// A link's socket, if it has not connected yet.
    #[inline]
    pub fn connecting(&mut self, id: LinkId) -> Option<&mut X> {
        self.links.get_mut(id.0).filter(|link| link.phase == Phase::Connecting)?.socket.as_mut()
    }

    /// Tells the pool that a link's socket has connected.
    pub fn handle_connected(&mut self, id: LinkId, now: Instant) {
        self.now = self.now.max(now);
        if let Err(error) = self.start_handshakes(id) {
            self.close_link(id, error);
        }
    }

    /// Tells the pool that a link's socket has failed or ended. Hand over all that it received first.
    pub fn handle_error(&mut self, id: LinkId, cause: impl Display, now: Instant) {
        self.now = self.now.max(now);
        let Some(link) = self.links.get_mut(id.0) else { return self.balancers.handle_resolved(id, &[]) };
        if link.phase == Phase::Connecting && link.addresses.len() > 1 {
            link.addresses.pop_front();
            return self.connect(id);
        }
        let error = RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown);
        let during = if link.phase == Phase::Handshaking { ", in the TLS or SASL handshake" } else { "" };
        let error = error.because(format_args!("{}: {cause}{during}", link.key.address));
        self.close_link(id, error);
    }

    pub(super) fn open_link(&mut self, key: LinkKey, protocol: String) -> LinkId {
        if key.client != self.client && key.lane == 0 {
            self.close_surplus();
        }
        self.serial += 1;
        let (id, settings, address) = (LinkId(self.serial), &self.settings, key.address.clone());
        // A line's tag comes from this id, and must differ each time that the port is opened.
        let client =
            if settings.wire == Dialect::Line { self.random.u128(..).to_le_bytes() } else { key.client };
        let machine = Client::new(settings.wire, client)
            .with_max_frame(settings.max_frame)
            .with_ping(settings.ping_interval, settings.dead_after);
        let give_up = self.now + settings.connect_timeout;
        let mut link = Link {
            id,
            key: key.clone(),
            protocol,
            phase: Phase::Resolving,
            addresses: VecDeque::new(),
            socket: None,
            machine,
            peer_types: PeerTypes::default(),
            pipe: Pipe::default(),
            intake: Intake::default(),
            queue: VecDeque::new(),
            queued: 0,
            one_ways: VecDeque::new(),
            blocked_uploads: Vec::new(),
            usage: Default::default(),
            silence: Default::default(),
            give_up,
            last_used: self.now,
            silent_since: Instant::NEVER,
            timer: give_up,
            is_marked: false,
        };
        match &*address {
            _ if key.ip.is_some() => link.addresses.extend(key.ip.map(Address::Ip)),
            Address::Name { host, port } if self.settings.resolves_names => {
                self.actions.push_back(Action::Resolve { link: id, host: host.clone(), port: *port })
            }
            address => link.addresses.push_back(address.clone()),
        }
        self.index.insert(key, id);
        self.links.reserve();
        self.links.insert(id.0, give_up, Box::new(link));
        self.connect(id);
        id
    }

    /// Tries the first of the link's addresses, if it has any yet.
    fn connect(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(id.0) else { return };
        let Some(address) = link.addresses.front().cloned() else { return };
        let limit = if link.addresses.len() > 1 { ADDRESS_TIMEOUT } else { Duration::MAX };
        (link.phase, link.socket) = (Phase::Connecting, None);
        link.give_up = self.now + self.settings.connect_timeout.min(limit);
        self.actions.push_back(Action::Connect { link: id, address });
        self.arm(id);
    }

    fn start_handshakes(&mut self, id: LinkId) -> Result<(), RpcError> {
        let Some(link) = self.links.get_mut(id.0).filter(|link| link.phase == Phase::Connecting) else {
            return Ok(());
        };
        let (settings, reached) = (&self.settings, core::mem::take(&mut link.addresses).pop_front());
        Level::check_distinct(settings.connectors.iter().map(|connector| connector.level()))
            .map_err(|cause| RpcError::new(ErrorKind::Unsupported, Outcome::NotRun).because(cause))?;
        let is_encrypted = settings.connectors.iter().any(|connector| connector.level() == Level::Tls);
        if settings.bearer_token.is_some()
            && !is_encrypted
            && !reached.as_ref().is_some_and(Address::is_local)
        {
            let cause = "a bearer token goes to another machine only over TLS";
            return Err(RpcError::new(ErrorKind::Unauthenticated, Outcome::NotRun).because(cause));
        }
        let host = match &*link.key.address {
            Address::Name { host, .. } => host.clone(),
            Address::Ip(address) => address.ip().to_string(),
            Address::Unix(_) | Address::Serial { .. } => "localhost".into(),
        };
        let peer = Peer { host: &host, address: reached.as_ref().and_then(Address::socket_addr) };
        let layers = settings.connectors.iter().map(|connector| connector.connect(settings.wire, &peer));
        link.pipe = Pipe::new(layers.collect::<Result<_, _>>()?);
        (link.phase, link.give_up) = (Phase::Handshaking, self.now + settings.connect_timeout);
        link.pipe.unseal(&[], &mut Vec::new())?;
        link.mark_unsent(&mut self.unsent);
        self.greet(id)
    }

    /// Writes the hello, once the handshakes are complete.
    pub(super) fn greet(&mut self, id: LinkId) -> Result<(), RpcError> {
        let Some(link) = self.links.get_mut(id.0) else { return Ok(()) };
        if link.phase != Phase::Handshaking {
            return Ok(());
        }
        if !link.pipe.is_ready() {
            self.work.extend(link.pipe.poll_work().map(|work| (id, work)));
            return Ok(());
        }
        let requires_user = link.key.requires_user && self.settings.has_credentials();
        let claim =
            Claim { user: link.key.user.as_deref(), real_user: link.key.real_user.as_deref(), requires_user };
        let Claim { user, real_user, requires_user } =
            claim.for_hello(self.settings.wire, link.pipe.identity())?;
        let token = self.settings.bearer_token.as_deref();
        let extensions =
            if self.settings.wire == Dialect::Native { Extensions::ALL } else { Extensions::default() };
        let hello = Hello { user, real_user, protocol: Some(&link.protocol), token, ..Hello::default() };
        link.machine.open(Hello { requires_user, extensions, ..hello }, link.pipe.frames())?;
        link.phase = Phase::Greeting;
        link.mark_unsent(&mut self.unsent);
        Ok(())
    }

    /// Makes the link's timer run no later than its next duty.
    #[inline]
    pub(super) fn arm(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(id.0) else { return };
        let wire = self.settings.wire;
        let own = match () {
            _ if !link.is_proven(wire) => link.give_up,
            _ if link.is_drained() => self.now,
            _ if wire == Dialect::Line => Instant::NEVER,
            _ if link.is_unused() => link.last_used + self.settings.idle_timeout,
            _ => self.now + self.settings.idle_timeout.max(Duration::from_millis(1)),
        };
        let due =
            own.min(link.usage.heartbeat_due()).min(link.machine.poll_timeout().unwrap_or(Instant::NEVER));
        if due < link.timer {
            link.timer = due;
            self.links.set_timer(id.0, due);
        }
    }

    pub(super) fn handle_link_timer(&mut self, id: LinkId) {
        self.links.set_timer(id.0, Instant::NEVER);
        let Some(link) = self.links.get_mut(id.0) else { return };
        link.timer = Instant::NEVER;
        // A link with calls in flight has its pings to judge by.
        if !link.is_proven(self.settings.wire) && link.give_up <= self.now {
            if link.machine.in_flight() == 0 {
                return self.handle_error(id, "no answer within the connect timeout", self.now);
            }
            link.give_up = self.now + self.settings.connect_timeout.max(Duration::from_millis(1));
        }
        let is_idle =
            link.last_used + self.settings.idle_timeout <= self.now && self.settings.wire != Dialect::Line;
        if link.is_unused() && is_idle || link.is_drained() {
            return self.close_link(id, RpcError::new(ErrorKind::Closing, Outcome::NotRun));
        }
        self.send_heartbeat(id);
        self.run_machine_timers(id);
    }

    /// Lets the machine ping, or give up on its calls.
    pub(super) fn run_machine_timers(&mut self, id: LinkId) {
        while let Some(link) = self.links.get_mut(id.0) {
            let event = link.machine.handle_timeout(self.now, link.pipe.frames());
            link.mark_unsent(&mut self.unsent);
            match (event, link.machine.error()) {
                (Some(Event::Ended { waiter: QUESTION, ended, .. }), _) => {
                    link.peer_types.handle_answer(ended, &mut [], &mut link.usage, self.now)
                }
                (Some(Event::Ended { waiter, ended, .. }), _) => {
                    if let Some(call) = self.calls.get_mut(waiter.0) {
                        link.usage.remove(call.request.kind, call.cost.into());
                    }
                    self.retry(waiter, ended.into(), 1.0);
                }
                (_, Some(error)) => {
                    let error = error.clone();
                    return self.close_link(id, error);
                }
                _ => return self.arm(id),
            }
        }
    }

    /// Lets a link finish the calls that it has framed and then close. Its others are tried again.
    pub(super) fn drain(&mut self, id: LinkId, error: &RpcError) {
        let jitter = self.jitter();
        self.retire(id).into_iter().for_each(|ticket| self.retry(ticket, Err(error.clone()).into(), jitter));
        self.arm(id);
    }

    /// Stops giving a link new calls, and gives those that it has not framed.
    fn retire(&mut self, id: LinkId) -> Vec<Ticket> {
        let Some(link) = self.links.get_mut(id.0) else { return Vec::new() };
        if link.phase != Phase::Draining {
            self.index.remove(&link.key);
        }
        (self.recent, link.phase) = (LinkId(0), Phase::Draining);
        let mut queue = link.take_queue();
        queue.retain(|ticket| {
            let call = self.calls.get_mut(ticket.0).filter(|call| call.is_queued_on(id));
            call.map(|call| call.state = State::Resting).is_some()
        });
        queue
    }

    /// Drops a link. Its calls get `error`, as not run if no byte of theirs has left.
    pub(super) fn close_link(&mut self, id: LinkId, error: RpcError) {
        let was_open = self.links.get_mut(id.0).is_some_and(|link| link.phase >= Phase::Open);
        let queued = self.retire(id);
        let Some(mut link) = self.links.remove(id.0) else { return };
        let kind = if was_open || error.kind() != ErrorKind::ConnectionLost {
            error.kind()
        } else {
            ErrorKind::Unreachable
        };
        let unsent = RpcError::new(kind, Outcome::NotRun).with_detail(error.detail().clone());
        let jitter = self.jitter();
        self.promised.remove(&id);
        // The calls that are still in the pool's hands are retried or failed below.
        for ticket in link.usage.unacknowledged() {
            if self.is_ready(ticket) {
                self.lose_delivery(ticket, &error);
            }
        }
        link.machine.handle_close(error.clone());
        let mut framed: Vec<_> = link.one_ways.iter().map(|&(_, ticket)| ticket).collect();
        while let Some(Event::Ended { waiter, .. }) = link.machine.handle_timeout(self.now, &mut Vec::new()) {
            framed.push(waiter);
        }
        for ticket in framed {
            if let Some(&mut State::Framed(_, position)) =
                self.calls.get_mut(ticket.0).map(|call| &mut call.state)
            {
                let error = if position >= link.pipe.taken() { &unsent } else { &error };
                self.retry(ticket, Err(error.clone()).into(), jitter);
            }
        }
        queued.into_iter().for_each(|ticket| self.retry(ticket, Err(unsent.clone()).into(), jitter));
    }
}
