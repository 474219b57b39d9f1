//! The echo service on each wire.

use bytes::Bytes;
use rpc_smol::{AsyncUpload, RemoteError, Stream, Upload, service};
use smol::stream::StreamExt;

#[service(name = "Echo", version = 1)]
pub trait Echo {
    fn echo(&self, body: &[u8]) -> Result<Vec<u8>, RemoteError>;
    fn repeat(&self, body: Vec<u8>) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>>;
    fn store(&self, items: Upload<Bytes>) -> Result<u64, RemoteError>;
    fn relay(&self, items: Upload<Vec<u8>>) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>>;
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

    fn store(&self, items: Upload<Bytes>) -> Result<u64, RemoteError> {
        items.map(|item| Ok(item?.len() as u64)).sum()
    }

    fn relay(&self, items: Upload<Vec<u8>>) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>> {
        items.map(|item| Ok(item?))
    }
}

impl AsyncEcho for Handler {
    async fn echo(&self, body: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Ok(body.to_vec())
    }

    fn repeat(&self, body: Vec<u8>) -> impl Stream<Item = Result<Vec<u8>, RemoteError>> {
        smol::stream::repeat(Ok(body))
    }

    async fn store(&self, mut items: AsyncUpload<Bytes>) -> Result<u64, RemoteError> {
        let mut total = 0;
        while let Some(item) = items.next().await {
            total += item?.len() as u64;
        }
        Ok(total)
    }

    fn relay(&self, items: AsyncUpload<Vec<u8>>) -> impl Stream<Item = Result<Vec<u8>, RemoteError>> {
        items.map(|item| Ok(item?))
    }
}

impl JavaEcho for Handler {
    fn echo(&self, request: Payload) -> Result<Payload, RemoteError> {
        Ok(request)
    }
}
