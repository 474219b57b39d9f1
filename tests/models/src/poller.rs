//! Stands for `mio`: an edge-triggered poller.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::{Watched, clock};

/// A longer timeout never fires, so that no ping or deadline can make up for a lost wake-up.
const LONGEST_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Token(pub(crate) usize);

#[derive(Clone, Default)]
pub(crate) struct Registry(Arc<Watched<Vec<Event>>>);

pub(crate) struct Poll(Registry);

#[derive(Clone)]
pub(crate) struct Waker(Registry, Token);

#[derive(PartialEq)]
pub(crate) struct Event(Token);

pub(crate) struct Events(Vec<Event>);

/// Stands for `rpc_std::transport::wait`.
pub(crate) fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>, _spin: Duration) {
    let timeout = timeout.filter(|&timeout| timeout <= LONGEST_TIMEOUT);
    if timeout.is_some() {
        std::thread::yield_now();
    }
    events.0 = poll.0.0.when(|ready| timeout.is_some() || !ready.is_empty(), std::mem::take);
    if events.0.is_empty() {
        clock::spend(timeout.unwrap_or_default());
    }
}

impl Poll {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(Registry::default()))
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.0
    }
}

impl Registry {
    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }
}

impl Waker {
    pub(crate) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        Ok(Self(registry.clone(), token))
    }

    pub(crate) fn wake(&self) -> io::Result<()> {
        let event = Event(self.1);
        self.0.0.change(|ready| ready.extend((!ready.contains(&event)).then_some(event)));
        Ok(())
    }
}

impl Events {
    pub(crate) fn with_capacity(_: usize) -> Self {
        Self(Vec::new())
    }

    pub(crate) fn capacity(&self) -> usize {
        usize::MAX
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Event> {
        self.0.iter()
    }
}

impl<'a> IntoIterator for &'a Events {
    type Item = &'a Event;
    type IntoIter = std::slice::Iter<'a, Event>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Event {
    pub(crate) fn token(&self) -> Token {
        self.0
    }

    pub(crate) fn is_readable(&self) -> bool {
        true
    }

    pub(crate) fn is_writable(&self) -> bool {
        true
    }

    pub(crate) fn is_read_closed(&self) -> bool {
        false
    }

    pub(crate) fn is_error(&self) -> bool {
        false
    }
}
