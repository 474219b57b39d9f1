//! The echo service on each wire.

use bytes::Bytes;
use rpc_smol::{RemoteError, Stream, service};

#[service(name = "Echo", version = 1)]
pub trait Echo {
    fn echo(&self, body: &[u8]) -> Result<Vec<u8>, RemoteError>;
    fn repeat(&self, body: Vec<u8>) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>>;
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Payload {
    #[prost(bytes = "bytes", required, tag = 1)]
    pub body: Bytes,
}

#[service(name = "BenchProtocol", version = 1, wires(protobuf))]
pub trait JavaEcho {
    fn echo(&self, request: Payload) -> Result<Payload, RemoteError>;
}

pub struct Handler;

impl Echo for Handler {
    fn echo(&self, body: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Ok(body.to_vec())
    }

    fn repeat(&self, body: Vec<u8>) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>> {
        std::iter::repeat(Ok(body))
    }
}

impl AsyncEcho for Handler {
    async fn echo(&self, body: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Ok(body.to_vec())
    }

    fn repeat(&self, body: Vec<u8>) -> impl Stream<Item = Result<Vec<u8>, RemoteError>> + Unpin {
        smol::stream::repeat(Ok(body))
    }
}

impl JavaEcho for Handler {
    fn echo(&self, request: Payload) -> Result<Payload, RemoteError> {
        Ok(request)
    }
}
