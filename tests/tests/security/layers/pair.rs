//! A client's layer and a server's, and the checks that hold for every kind.

use rpc_sans_io::security::{Acceptor, Connector, Layer, Peer, Progress};
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::wire::hadoop::PREAMBLE;
use rpc_sans_io::{ErrorKind, Outcome, RpcError};

pub(crate) const LOCALHOST: Peer<'static> = Peer { host: "localhost", address: None };

pub(crate) struct End {
    pub(crate) layer: Box<dyn Layer>,
    pub(crate) plain: Vec<u8>,
    pub(crate) output: Vec<u8>,
    pub(crate) error: Option<RpcError>,
}

impl End {
    pub(crate) fn new(layer: Result<Box<dyn Layer>, RpcError>) -> Self {
        Self { layer: layer.unwrap(), plain: Vec::new(), output: Vec::new(), error: None }
    }

    pub(crate) fn receive(&mut self, input: &[u8]) -> &mut Self {
        if self.error.is_none() {
            self.error = self.layer.receive(input, &mut self.plain, &mut self.output).err();
        }
        if let Some(work) = self.layer.poll_work() {
            work();
            self.receive(&[]);
        }
        self
    }

    pub(crate) fn seal(&mut self, plain: &[u8]) -> Vec<u8> {
        let mut output = Vec::new();
        self.layer.send(plain, &mut output).unwrap();
        output
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, kind: ErrorKind, outcome: Outcome, cause: &str) {
        let error = self.error.as_ref().expect("an error");
        assert_eq!((error.kind(), error.outcome()), (kind, outcome), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, cause: &str) {
        self.assert_failed(ErrorKind::Unauthenticated, Outcome::NotRun, cause);
        assert_eq!((&self.plain[..], self.layer.identity()), (&[][..], None));
    }
}

pub(crate) struct Pair {
    pub(crate) client: End,
    pub(crate) server: End,
}

impl Pair {
    /// Shakes hands until neither side has more to say.
    pub(crate) fn new(client: &dyn Connector, server: &dyn Acceptor) -> Self {
        Self::in_pieces(client, server, &LOCALHOST, usize::MAX)
    }

    pub(crate) fn in_pieces(
        client: &dyn Connector,
        server: &dyn Acceptor,
        peer: &Peer<'_>,
        piece: usize,
    ) -> Self {
        let mut pair = Self {
            client: End::new(client.connect(Dialect::Hadoop, peer)),
            server: End::new(server.accept()),
        };
        pair.client.receive(&[]);
        pair.deliver(piece);
        pair
    }

    /// A pair that has shaken hands and passed the preamble.
    #[track_caller]
    pub(crate) fn open(client: &dyn Connector, server: &dyn Acceptor) -> Self {
        Self::new(client, server).opened(usize::MAX)
    }

    #[track_caller]
    pub(crate) fn opened(mut self, piece: usize) -> Self {
        for end in [&self.client, &self.server] {
            assert_eq!(end.error, None);
            assert_ne!(end.layer.progress(), Progress::Handshaking);
        }
        self.client.output = PREAMBLE.chunks(piece).flat_map(|plain| self.client.seal(plain)).collect();
        self.deliver(piece);
        assert_eq!(std::mem::take(&mut self.server.plain), PREAMBLE);
        self
    }

    pub(crate) fn deliver(&mut self, piece: usize) {
        while !self.client.output.is_empty() || !self.server.output.is_empty() {
            for packet in std::mem::take(&mut self.client.output).chunks(piece) {
                self.server.receive(packet);
            }
            for packet in std::mem::take(&mut self.server.output).chunks(piece) {
                self.client.receive(packet);
            }
        }
    }

    /// The sender and the receiver, for one direction.
    fn towards(self, server: bool) -> (End, End) {
        if server { (self.client, self.server) } else { (self.server, self.client) }
    }
}

/// Messages of every padding and of several records, cut into bytes, into odd pieces, and not at all.
pub(crate) fn assert_conveys_however_split(client: &dyn Connector, server: &dyn Acceptor) {
    let bytes: Vec<u8> = (0..70_000u32).map(|n| (n % 251) as u8).collect();
    for (piece, longest) in [(1, 300), (1021, 17_000), (usize::MAX, bytes.len())] {
        let mut pair = Pair::in_pieces(client, server, &LOCALHOST, piece).opened(piece);
        let messages: Vec<_> = (0..=9).chain([longest]).map(|len| &bytes[..len]).collect();
        for end in [&mut pair.client, &mut pair.server] {
            end.output = messages.iter().flat_map(|message| end.seal(message)).collect();
        }
        pair.deliver(piece);
        for end in [pair.client, pair.server] {
            assert_eq!(end.error, None);
            assert!(end.plain == messages.concat(), "pieces of {piece}");
        }
    }
}

/// Changes each of a packet's last bytes, which every layer protects, and replays, drops and reflects packets.
pub(crate) fn assert_detects_meddling(client: &dyn Connector, server: &dyn Acceptor) {
    for towards_server in [true, false] {
        let check = |meddle: &dyn Fn(&mut End, &mut End) -> Vec<u8>, cause: &str| {
            let (mut from, mut to) = Pair::open(client, server).towards(towards_server);
            let packet = meddle(&mut from, &mut to);
            to.plain.clear();
            to.receive(&packet).assert_failed(ErrorKind::Protocol, Outcome::Unknown, cause);
            assert_eq!(to.plain, []);
        };
        for back in 1..=24 {
            let alter = |from: &mut End, _: &mut End| {
                let mut packet = from.seal(b"transfer 100");
                *packet.iter_mut().nth_back(back - 1).unwrap() ^= 1;
                packet
            };
            check(&alter, "altered");
        }
        let replay = |from: &mut End, to: &mut End| {
            let packet = from.seal(b"transfer 100");
            assert_eq!(to.receive(&packet).plain, b"transfer 100");
            packet
        };
        check(&replay, "replayed");
        check(&|from, _| [from.seal(b"first"), from.seal(b"second")][1].clone(), "lost");
        check(&|_, to| to.seal(b"reflected"), "");
    }
}

/// Whether a watcher of the connection can read what it carries.
pub(crate) fn is_readable(client: &dyn Connector, server: &dyn Acceptor) -> bool {
    let Pair { client, server } = Pair::open(client, server);
    [client, server]
        .iter_mut()
        .any(|end| String::from_utf8_lossy(&end.seal(b"confidential")).contains("confidential"))
}
