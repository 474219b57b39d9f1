//! Reads the recordings of real Hadoop in `tests/captures`.

use rpc_proto::method::Method;
use rpc_proto::proxy::CallResult;
use rpc_proto::wire::{Framer, Hadoop, MAX_FRAME, Request, Response};

use crate::loopback::written;

pub(crate) const FRAMER: Framer<Hadoop> = Framer { wire: Hadoop, limit: MAX_FRAME, tag: 0 };
pub(crate) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/captures");

/// What each side sent: its preamble, and its frames with their lengths.
pub(crate) struct Capture {
    pub(crate) client: Vec<Vec<u8>>,
    pub(crate) server: Vec<Vec<u8>>,
}

impl Capture {
    pub(crate) fn load(name: &str) -> Self {
        let text = std::fs::read_to_string(format!("{FOLDER}/{name}.txt")).unwrap();
        let side = |mark| text.lines().filter_map(|line| line.strip_prefix(mark)).map(crate::bytes).collect();
        Self { client: side("C "), server: side("S ") }
    }

    /// The request and the body of the call at `index`.
    pub(crate) fn call(&self, index: usize) -> (Request<'_>, Vec<u8>) {
        let frame = &self.client[index + 2];
        let (request, len) = FRAMER.read_request(&frame[4..]).unwrap();
        (request, frame[frame.len() - len..].to_vec())
    }

    /// The response and the body of the answer at `index`.
    pub(crate) fn answer(&self, index: usize) -> (Response<'_>, Vec<u8>) {
        let frame = &self.server[index];
        let (response, len) = FRAMER.read_response(&frame[4..]).unwrap();
        (response, frame[frame.len() - len..].to_vec())
    }

    /// What a caller of `M` makes of the answer at `index`.
    pub(crate) fn result<M: Method>(&self, index: usize) -> CallResult<M> {
        let (Response::Reply { ended, .. }, mut body) = self.answer(index) else { panic!("no reply") };
        M::decode_reply(Hadoop, ended.map_err(Into::into), &mut body)
    }

    /// Checks that `args` and `result` are written as in the call at `index`, and read back from it.
    pub(crate) fn check<M: Method>(&self, index: usize, args: M::Args<'_>, result: M::Ok)
    where
        for<'a> M::Args<'a>: std::fmt::Debug,
        M::Ok: std::fmt::Debug + PartialEq,
    {
        let (Request::Call(call), mut body) = self.call(index) else { panic!("no call") };
        assert_eq!(Ok(call.target), M::INFO.target(Hadoop));
        assert_eq!(written(|out| M::encode_args(Hadoop, &args, out)).unwrap(), body, "{}", M::INFO);
        assert_eq!(format!("{:?}", M::decode_args(Hadoop, &mut body).unwrap()), format!("{args:?}"));
        assert_eq!(written(|out| M::encode_ok(Hadoop, &result, out)).unwrap(), self.answer(index).1);
        assert_eq!(self.result::<M>(index).ok(), Some(result));
    }
}
