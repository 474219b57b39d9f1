//! The two protocols by which Hadoop's clients ask what a server serves.

use alloc::string::String;
use alloc::vec::Vec;

use rpc_proto::method::{Engine, Method, Protocol};
use rpc_proto::writable::ProtocolSignature;
use rpc_proto::{Context, RemoteError, service};

use super::Catalog;

const KINDS: [(Engine, &str); 2] =
    [(Engine::Writable, "RPC_WRITABLE"), (Engine::Protobuf, "RPC_PROTOCOL_BUFFER")];

/// What every Writable protocol inherits. A Java server answers for the protocol that the connection was
/// opened for, so call it through a client that names that one.
#[service(name = "org.apache.hadoop.ipc.VersionedProtocol", version = 0, wires(writable))]
pub trait Versioned {
    /// The highest version that the server has.
    #[idempotent]
    fn get_protocol_version(
        &self,
        context: &Context,
        protocol: &str,
        client_version: i64,
    ) -> Result<i64, RemoteError>;

    /// That version, and its methods' fingerprints unless their hash is `client_hash`.
    #[idempotent]
    fn get_protocol_signature(
        &self,
        context: &Context,
        protocol: &str,
        client_version: i64,
        client_hash: i32,
    ) -> Result<ProtocolSignature, RemoteError>;
}

/// Describes the protocols of both engines, each by the name of its Java interface.
#[service(name = "org.apache.hadoop.ipc.ProtocolMetaInfoPB", version = 1, wires(protobuf))]
pub trait MetaInfo {
    /// The versions on each engine. Java's own servers fail this call.
    #[idempotent]
    fn get_protocol_versions(&self, request: VersionsRequest) -> Result<VersionsResponse, RemoteError>;

    /// The fingerprints of each version on one engine.
    #[idempotent]
    fn get_protocol_signature(&self, request: SignatureRequest) -> Result<SignatureResponse, RemoteError>;
}

/// Asks for a protocol's versions.
#[derive(Clone, PartialEq, prost::Message)]
pub struct VersionsRequest {
    /// The Java interface.
    #[prost(string, required, tag = 1)]
    pub protocol: String,
}

/// A protocol's versions.
#[derive(Clone, PartialEq, prost::Message)]
pub struct VersionsResponse {
    /// One for each engine that serves it.
    #[prost(message, repeated, tag = 1)]
    pub engines: Vec<EngineVersions>,
}

/// A protocol's versions on one engine.
#[derive(Clone, PartialEq, prost::Message)]
pub struct EngineVersions {
    /// `RPC_WRITABLE` or `RPC_PROTOCOL_BUFFER`.
    #[prost(string, required, tag = 1)]
    pub rpc_kind: String,
    /// The versions.
    #[prost(uint64, repeated, packed = "false", tag = 2)]
    pub versions: Vec<u64>,
}

/// Asks for a protocol's fingerprints.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SignatureRequest {
    /// The Java interface.
    #[prost(string, required, tag = 1)]
    pub protocol: String,
    /// `RPC_WRITABLE` or `RPC_PROTOCOL_BUFFER`.
    #[prost(string, required, tag = 2)]
    pub rpc_kind: String,
}

impl SignatureRequest {
    /// A request that every server answers with no exception, which a Hadoop daemon would log.
    pub fn probe() -> Self {
        let protocol = meta_info_methods::GetProtocolSignature::INFO.protocol;
        Self { protocol: protocol.into(), rpc_kind: "RPC_PROTOCOL_BUFFER".into() }
    }
}

/// A protocol's fingerprints.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SignatureResponse {
    /// One for each version.
    #[prost(message, repeated, tag = 1)]
    pub versions: Vec<VersionSignature>,
}

/// The fingerprints of one version.
#[derive(Clone, PartialEq, prost::Message)]
pub struct VersionSignature {
    /// The version.
    #[prost(uint64, required, tag = 1)]
    pub version: u64,
    /// The methods' fingerprints.
    #[prost(uint32, repeated, packed = "false", tag = 2)]
    pub methods: Vec<u32>,
}

impl Catalog {
    fn named(&self, name: &str, engine: Engine) -> impl Iterator<Item = &'static Protocol> {
        self.protocols().filter(move |protocol| {
            (protocol.name == name || protocol.java_interface == name)
                && protocol.methods.iter().any(|info| info.java.is_some_and(|java| java.engine == engine))
        })
    }

    fn highest(&self, context: &Context, name: &str) -> Result<&'static Protocol, RemoteError> {
        let highest = |name| self.named(name, Engine::Writable).max_by_key(|protocol| protocol.version);
        let found = highest(name).or_else(|| highest(context.connection_protocol()?));
        found.ok_or_else(|| RemoteError::new(format_args!("Unknown protocol: {name}")))
    }

    fn check_known(&self, name: &str) -> Result<(), RemoteError> {
        let is_known = name == meta_info_methods::GetProtocolSignature::INFO.protocol
            || KINDS.iter().any(|&(engine, _)| self.named(name, engine).next().is_some());
        is_known
            .then_some(())
            .ok_or_else(|| RemoteError::with_class("java.lang.ClassNotFoundException", name))
    }
}

fn fingerprints(protocol: &Protocol, engine: Engine) -> impl Iterator<Item = i32> {
    let inherited: &[_] = match engine {
        Engine::Writable => {
            &[versioned_methods::GetProtocolVersion::INFO, versioned_methods::GetProtocolSignature::INFO]
        }
        Engine::Protobuf => &[],
    };
    protocol.methods.iter().chain(inherited).filter_map(|info| Some(info.java?.fingerprint))
}

impl AsyncVersioned for Catalog {
    async fn get_protocol_version(
        &self,
        context: &Context<'_>,
        protocol: &str,
        _: i64,
    ) -> Result<i64, RemoteError> {
        Ok(self.highest(context, protocol)?.version as i64)
    }

    async fn get_protocol_signature(
        &self,
        context: &Context<'_>,
        protocol: &str,
        _: i64,
        client_hash: i32,
    ) -> Result<ProtocolSignature, RemoteError> {
        let protocol = self.highest(context, protocol)?;
        let differs =
            protocol.methods.iter().filter_map(|info| info.java).any(|java| java.methods_hash != client_hash);
        let mut methods: Vec<_> = fingerprints(protocol, Engine::Writable).collect();
        methods.sort_unstable();
        Ok(ProtocolSignature { version: protocol.version as i64, methods: differs.then_some(methods) })
    }
}

impl AsyncMetaInfo for Catalog {
    async fn get_protocol_versions(&self, request: VersionsRequest) -> Result<VersionsResponse, RemoteError> {
        self.check_known(&request.protocol)?;
        let engines = KINDS.iter().map(|&(engine, kind)| EngineVersions {
            rpc_kind: kind.into(),
            versions: self.named(&request.protocol, engine).map(|protocol| protocol.version).collect(),
        });
        Ok(VersionsResponse { engines: engines.filter(|engine| !engine.versions.is_empty()).collect() })
    }

    async fn get_protocol_signature(
        &self,
        request: SignatureRequest,
    ) -> Result<SignatureResponse, RemoteError> {
        self.check_known(&request.protocol)?;
        let engine = KINDS.iter().find(|(_, kind)| *kind == request.rpc_kind);
        let versions = engine.into_iter().flat_map(|&(engine, _)| {
            self.named(&request.protocol, engine).map(move |protocol| VersionSignature {
                version: protocol.version,
                methods: fingerprints(protocol, engine).map(|fingerprint| fingerprint as u32).collect(),
            })
        });
        Ok(SignatureResponse { versions: versions.collect() })
    }
}
