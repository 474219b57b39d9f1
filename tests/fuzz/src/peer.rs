//! A server that says whatever the fuzzer likes, in frames that a client can read.

use std::collections::{BTreeMap, VecDeque};

use arbitrary::Arbitrary;
use rpc_sans_io::wire::{
    Buffer, Dialect, Extensions, Failure, Framer, Inbox, MAX_FRAME, PREAMBLE_LEN, ReplyTo, Request, Response,
    Welcome, Window, pack_lengths,
};
use rpc_sans_io::{ErrorKind, Outcome};

/// What a [`Peer`] says next. `call` counts back from the last call that it heard.
#[derive(Arbitrary, Debug)]
pub enum Say<'a> {
    Welcome {
        incarnation: bool,
        retention_s: u8,
        max_frame: Option<u8>,
        has_window: bool,
    },
    Window {
        calls: u8,
        bytes: u16,
        acknowledged: u8,
    },
    Reply {
        call: u8,
        state_id: Option<i8>,
        #[arbitrary(with = crate::short)]
        body: &'a [u8],
    },
    Fail {
        call: u8,
        kind: u8,
        has_run: bool,
    },
    Fatal {
        call: Option<u8>,
        kind: u8,
        has_run: bool,
    },
    Open {
        call: u8,
        count: u8,
    },
    Item {
        call: u8,
        index: u8,
        #[arbitrary(with = crate::short)]
        body: &'a [u8],
    },
    End {
        call: u8,
        count: u8,
    },
    Credit {
        call: u8,
        total: u16,
    },
    Stop(u8),
    Reset(Option<u8>),
    Pong,
    GoAway,
    Noise(#[arbitrary(with = crate::short)] &'a [u8]),
}

impl Say<'_> {
    /// Whether a client may take this to mean that a call which the peer heard was not run.
    pub fn may_refuse(&self) -> bool {
        match self {
            Self::Welcome { max_frame, .. } => max_frame.is_some(),
            Self::Fail { has_run, .. } => !has_run,
            Self::Fatal { .. } | Self::Reset(_) | Self::Noise(_) => true,
            _ => false,
        }
    }
}

/// The far end of one connection.
pub struct Peer {
    framer: Framer<Dialect>,
    inbox: Inbox<Vec<u8>>,
    has_preamble: bool,
    /// Each call whose whole frame has come.
    pub heard: Vec<ReplyTo>,
    /// How many items have come for each call.
    uploaded: BTreeMap<u64, u64>,
    /// What the client has yet to read.
    pub said: VecDeque<u8>,
    /// Whether the client has promised another heartbeat.
    pub is_promised: bool,
    has_made_noise: bool,
    has_empty_window: bool,
    /// Whether the client knows that its window is empty, so that no call may come.
    expects_no_call: bool,
}

impl Peer {
    pub fn new(wire: Dialect) -> Self {
        let (framer, mut said) = (Framer { wire, limit: MAX_FRAME, tag: 0 }, Vec::new());
        if wire == Dialect::Native {
            framer.write_preamble(&mut said.writer()).unwrap();
        }
        let (inbox, has_preamble) = (Inbox::default(), wire == Dialect::Line);
        Self {
            framer,
            inbox,
            has_preamble,
            heard: Vec::new(),
            uploaded: BTreeMap::new(),
            said: said.into(),
            is_promised: false,
            has_made_noise: false,
            has_empty_window: false,
            expects_no_call: false,
        }
    }

    /// Takes a client's bytes, which must be well formed.
    pub fn hear(&mut self, bytes: &[u8]) {
        self.inbox.extend(bytes);
        let mut input = self.inbox.input();
        self.has_preamble = self.has_preamble || input.take(PREAMBLE_LEN).is_some();
        while self.has_preamble
            && let Some(frame) = self.framer.next_frame(&mut input).unwrap()
        {
            self.framer.tag = frame.tag;
            let (request, body_len) = self.framer.read_request(frame.bytes).unwrap();
            match request {
                Request::Pack { id, index: count } | Request::End { id, count } => {
                    let lengths = Vec::from_iter(pack_lengths(&frame.bytes[frame.bytes.len() - body_len..]));
                    assert_eq!(
                        lengths.iter().map(|len| len + 4).sum::<usize>(),
                        body_len,
                        "a pack is malformed"
                    );
                    let uploaded = self.uploaded.entry(id).or_default();
                    assert_eq!(count, *uploaded, "an upload has a gap");
                    *uploaded += lengths.len() as u64;
                }
                Request::Call(call) => {
                    assert!(!self.expects_no_call, "a call was sent outside the window");
                    self.heard.push(call.reply_to());
                }
                Request::Heartbeat(millis) => self.is_promised = millis > 0,
                _ => {}
            }
        }
    }

    /// Tells it that a client which keeps to windows has sent all that it has framed.
    pub fn note_flushed(&mut self) {
        self.expects_no_call = self.has_empty_window && self.said.is_empty() && !self.has_made_noise;
    }

    pub fn say(&mut self, say: &Say<'_>) {
        let to = |call: u8| self.heard.iter().rev().nth(usize::from(call % 8)).copied().unwrap_or_default();
        let mut extensions = Vec::new();
        let (response, body): (_, &[u8]) = match *say {
            Say::Window { .. } if self.framer.wire == Dialect::Hadoop => return,
            Say::Window { calls, bytes, acknowledged } => {
                let (calls, bytes, acknowledged) =
                    ((calls % 8).into(), bytes.into(), (acknowledged % 8).into());
                self.has_empty_window = self.framer.wire == Dialect::Native && (calls == 0 || bytes == 0);
                self.expects_no_call &= self.has_empty_window;
                (Response::Window(Window { calls, bytes, acknowledged }), &[])
            }
            Say::Welcome { incarnation, retention_s, max_frame, has_window } => {
                if has_window {
                    Extensions::ALL.write(&mut extensions.writer());
                }
                let (incarnation, retention_ms) = (incarnation.into(), u32::from(retention_s) * 1000);
                let max_frame = max_frame.map_or(MAX_FRAME, u32::from);
                (Response::Welcome(Welcome { incarnation, retention_ms, max_frame }), &extensions)
            }
            Say::Reply { call, state_id, body } => {
                (Response::Reply { to: to(call), state_id: state_id.map(i64::from), ended: Ok(()) }, body)
            }
            Say::Fail { call, kind, has_run } => {
                (Response::Reply { to: to(call), state_id: None, ended: Err(failure(kind, has_run)) }, &[])
            }
            Say::Fatal { call, kind, has_run } => {
                (Response::Fatal { to: call.map(to), failure: failure(kind, has_run) }, &[])
            }
            Say::Open { call, count } => (Response::Open { id: to(call).id, count: (count % 4).into() }, &[]),
            Say::Item { call, index, body } => {
                (Response::Item { id: to(call).id, index: (index % 4).into() }, body)
            }
            Say::End { call, count } => (Response::End { id: to(call).id, count: (count % 4).into() }, &[]),
            Say::Credit { call, total } => (Response::Credit { id: to(call).id, total: total.into() }, &[]),
            Say::Stop(call) => (Response::Stop(to(call).id), &[]),
            Say::Reset(call) => (Response::Reset(call.map(|call| to(call).id)), &[]),
            Say::Pong => (Response::Pong, &[]),
            Say::GoAway => (Response::GoAway, &[]),
            Say::Noise(bytes) => {
                self.has_made_noise = true;
                self.expects_no_call = false;
                return self.said.extend(bytes);
            }
        };
        let frame = crate::written(|out| {
            self.framer.write_response(&response, out, |out| {
                out.put(body);
                Ok(())
            })
        });
        self.said.extend(frame.unwrap());
    }

    /// The next `count` bytes that it has said, or all that there are.
    pub fn read(&mut self, count: usize) -> Vec<u8> {
        self.said.drain(..count.min(self.said.len())).collect()
    }
}

fn failure(kind: u8, has_run: bool) -> Failure<'static> {
    use ErrorKind::*;
    let refusals = [Standby, Retriable, Busy, Closing, UnknownMethod, Unauthenticated, TimedOut];
    match has_run {
        true => Failure::new(Application, Outcome::Failed, "it failed"),
        false => Failure::not_run(refusals[usize::from(kind) % refusals.len()], "it was refused"),
    }
}
