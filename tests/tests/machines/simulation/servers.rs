//! Servers, built from the server machine, the retry cache and the stream producer.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rpc_sans_io::admission::{CacheKey, Lookup, RetryCache};
use rpc_sans_io::method::{Method, MethodInfo, MethodKind, Repeat};
use rpc_sans_io::pool::Answer;
use rpc_sans_io::serve::{Responder, Source};
use rpc_sans_io::server::{Call, Event, Producer, Replier};
use rpc_sans_io::wire::{Buffer, Dialect, Failure, Once};
use rpc_sans_io::{ErrorKind, Outcome, RemoteError, RpcError};

use super::ledger_methods::Unmarked;
use super::{RETENTION, World, feed_methods, stream_len};

pub(super) struct Node {
    /// `None` while it is down.
    pub(super) incarnation: Option<u64>,
    is_standby: bool,
}

impl Node {
    pub(super) fn new(random: &mut fastrand::Rng) -> Self {
        Self { incarnation: Some(random.u64(..)), is_standby: false }
    }
}

/// Who gets an answer: a connection, and a call on it.
pub(super) type Recipient = (usize, Replier<Dialect>);

/// Some caches are small enough to fill.
pub(super) fn new_cache(random: &mut fastrand::Rng) -> RetryCache<Recipient> {
    RetryCache::new(if random.u8(..4) == 0 { 4 << 10 } else { 1 << 20 }, RETENTION)
}

pub(super) struct Stream {
    producer: Producer<Dialect>,
    source: Counting,
}

struct Counting {
    number: usize,
    next: u32,
    is_standby: bool,
}

impl Source for Counting {
    fn poll_item(&mut self, _: &mut Context<'_>, sink: &mut impl Responder) -> Poll<bool> {
        let has_item = self.next < stream_len(self.number);
        let padding = vec![0; if self.number.is_multiple_of(7) { 30_000 } else { 3 }];
        match (has_item, self.is_standby) {
            (false, _) => {}
            (true, true) => sink.finish::<feed_methods::Stream>(&Err(RemoteError::standby(""))),
            (true, false) => sink.finish::<feed_methods::Stream>(&Ok((self.next, padding))),
        }
        self.next += 1;
        Poll::Ready(has_item)
    }
}

fn failed(kind: ErrorKind, outcome: Outcome) -> Answer {
    Err(RpcError::new(kind, outcome)).into()
}

impl World {
    /// Hands a server the bytes that have reached it.
    pub(super) fn serve(&mut self, id: usize, bytes: &[u8]) {
        let Some((mut server, mut inbox)) = self.connections[id].server.take() else { return };
        let mut out = Vec::new();
        inbox.extend(bytes);
        while let Some(event) = server.handle_input(&mut inbox, &mut out).expect("a client sent garbage") {
            match event {
                Event::Call(call) => self.admit(id, call),
                Event::Cancel(call) => _ = self.connections[id].streams.remove(&call),
                Event::Credit { id: call, total } => {
                    if let Some(stream) = self.connections[id].streams.get_mut(&call) {
                        stream.producer.grant(total);
                        self.at(self.now, move |world| world.produce(id, call));
                    }
                }
                Event::Hello(_) => {}
            }
        }
        self.connections[id].server = Some((server, inbox));
        self.reply(id, out);
    }

    fn admit(&mut self, id: usize, call: Call<'_, Dialect>) {
        let (to, header, call_id) = ((id, call.replier()), call.header, call.header.id);
        let number = Unmarked::decode_args(self.wire, call.body).unwrap().0 as usize;
        let info = self.calls[number].info;
        assert_eq!(info.target(self.wire), Ok(header.target));
        if self.one_in(40) {
            return self.answer(to, Arc::new(failed(ErrorKind::Busy, Outcome::NotRun)));
        }
        if info.kind == MethodKind::Stream {
            let (producer, mut out) = (Producer::new(to.1, header.credit), Vec::new());
            producer.open(&mut out).unwrap();
            let source = Counting { number, next: 0, is_standby: false };
            self.connections[id].streams.insert(header.id, Stream { producer, source });
            return self.at(self.now, move |world| {
                world.reply(id, out);
                world.produce(id, call_id);
            });
        }
        let key = CacheKey { user: None, client: header.client.unwrap(), call: header.id };
        if info.repeat != Repeat::AtMostOnce || self.is_first_copy(to, &key, header.once) {
            self.execute(to, key, number, info);
        }
    }

    fn is_first_copy(&mut self, to: Recipient, key: &CacheKey, once: Option<Once>) -> bool {
        let node = self.connections[to.0].node;
        assert!(once.is_none_or(|once| Some(once.incarnation) == self.nodes[node].incarnation));
        let (cache, floor) = (self.cache_of(node), once.map_or(0, |once| once.floor));
        match self.caches[cache].begin(key, 0, floor, self.now) {
            Lookup::Run => return true,
            Lookup::Wait(waiting) => {
                waiting.push(to);
                self.note("waiting copies");
            }
            Lookup::Replay(answer) => {
                self.answer(to, answer);
                self.note("replayed copies");
            }
            Lookup::Refuse(failure) => {
                self.answer(to, Arc::new(Err(failure.into()).into()));
                self.note("refusals by a cache");
            }
        }
        false
    }

    /// The handler: it takes effect at once, and answers later.
    fn execute(&mut self, to: Recipient, key: CacheKey, number: usize, info: &MethodInfo) {
        let node = self.connections[to.0].node;
        let answer = Arc::new(if self.nodes[node].is_standby {
            self.note("standby answers");
            failed(ErrorKind::Standby, Outcome::NotRun)
        } else if self.one_in(50) {
            failed(ErrorKind::Retriable, Outcome::NotRun)
        } else {
            self.calls[number].runs += 1;
            let mut body = Vec::new();
            Unmarked::encode_ok(self.wire, &!(number as i32), &mut body.writer()).unwrap();
            let sound = Answer { ended: Ok(()), body: body.into(), state_id: None };
            if self.one_in(50) { failed(ErrorKind::Panicked, Outcome::Failed) } else { sound }
        });
        let (is_cached, incarnation) = (info.repeat == Repeat::AtMostOnce, self.nodes[node].incarnation);
        let time = self.delay() * 3;
        self.after(time, move |world| {
            let mut recipients = vec![to];
            if is_cached && (world.wire == Dialect::Hadoop || world.nodes[node].incarnation == incarnation) {
                let cache = world.cache_of(node);
                recipients.extend(world.caches[cache].finish(&key, &answer, world.now));
            }
            recipients.into_iter().for_each(|to| world.answer(to, answer.clone()));
        });
    }

    fn answer(&mut self, (id, replier): Recipient, answer: Arc<Answer>) {
        let (ended, mut out) = (answer.ended.as_ref().copied().map_err(RpcError::as_failure), Vec::new());
        let written = replier.reply(ended, None, &mut out, |out| {
            out.put(&answer.body);
            Ok(())
        });
        written.unwrap();
        // The machine's own frames go first.
        self.at(self.now, move |world| world.reply(id, out));
    }

    fn produce(&mut self, id: usize, call: u64) {
        let is_standby = self.nodes[self.connections[id].node].is_standby;
        let Some(Stream { producer, source }) = self.connections[id].streams.get_mut(&call) else { return };
        if !producer.has_credit() {
            return self.note("streams out of credit");
        }
        source.is_standby = is_standby;
        if source.next == 0 && !(is_standby && stream_len(source.number) > 0) {
            self.calls[source.number].runs += 1;
        }
        let mut out = Vec::new();
        if producer.poll(source, &mut Context::from_waker(Waker::noop()), &mut out) == Poll::Ready(false) {
            self.connections[id].streams.remove(&call);
        } else {
            let delay = self.up_to(10);
            self.after(delay, move |world| world.produce(id, call));
            if self.one_in(200) {
                return self.note("lost items");
            }
        }
        self.reply(id, out);
    }

    pub(super) fn crash(&mut self, node: usize) {
        if self.nodes[node].incarnation.take().is_none() {
            return;
        }
        self.note("crashes");
        self.connections_of(node).into_iter().for_each(|id| self.close_at_server(id));
        if self.wire == Dialect::Native {
            self.caches[node] = new_cache(&mut self.random);
        }
        let pause = self.delay() * 3 + self.up_to(500);
        self.after(pause, move |world| world.nodes[node] = Node::new(&mut world.random));
    }

    /// Asks the clients to leave, and then closes on those that have not.
    pub(super) fn go_away(&mut self, node: usize) {
        for id in self.connections_of(node) {
            let (mut out, grace) = (Vec::new(), self.up_to(300));
            self.connections[id].server.iter().for_each(|(server, _)| server.go_away(&mut out));
            self.reply(id, out);
            self.after(grace, move |world| {
                let (mut out, failure) = (Vec::new(), Failure::new(ErrorKind::Closing, Outcome::Unknown, ""));
                world.connections[id]
                    .server
                    .iter_mut()
                    .for_each(|(server, _)| server.close(failure, &mut out));
                world.reply(id, out);
                world.close_at_server(id);
            });
        }
    }

    pub(super) fn stand_by(&mut self, node: usize) {
        self.nodes[node].is_standby = true;
        let time = self.up_to(3000);
        self.after(time, move |world| world.nodes[node].is_standby = false);
    }

    fn connections_of(&self, node: usize) -> Vec<usize> {
        (0..self.connections.len()).filter(|&id| self.connections[id].node == node).collect()
    }

    fn cache_of(&self, node: usize) -> usize {
        if self.wire == Dialect::Hadoop { 0 } else { node }
    }
}
