//! The part of a NameNode's protocol that `hdfs` calls and `namenode` serves.
//!
//! A message needs only the fields that its user wants, and those that Java requires: others are skipped.

use std::fmt;

use rpc_std::{Context, Escaped, Exception, RemoteError, service};

#[service(
    name = "org.apache.hadoop.hdfs.protocol.ClientProtocol",
    version = 1,
    wires(protobuf),
    java_interface = "org.apache.hadoop.hdfs.protocolPB.ClientNamenodeProtocolPB"
)]
pub(crate) trait NameNode {
    #[idempotent]
    fn get_file_info(&self, request: FileInfoRequest) -> Result<FileInfo, FsError>;
    #[idempotent]
    fn get_listing(&self, request: ListingRequest) -> Result<Listing, FsError>;
    #[idempotent]
    fn get_server_defaults(&self, request: ()) -> Result<ServerDefaults, FsError>;
    #[idempotent]
    fn mkdirs(&self, context: &Context, request: MkdirsRequest) -> Result<Done, FsError>;
    #[at_most_once]
    fn delete(&self, request: DeleteRequest) -> Result<Done, FsError>;
    /// Moves into the target if that is a directory, and fails with `false`.
    #[at_most_once]
    fn rename(&self, request: RenameRequest) -> Result<Done, FsError>;
    /// Moves to exactly the target, and fails with an exception.
    #[at_most_once]
    fn rename2(&self, request: Rename2Request) -> Result<(), FsError>;
}

macro_rules! errors {
    ($($variant:ident $class:literal $words:literal,)*) => {
        /// The exceptions that a caller may want to tell apart. Any other arrives as `Error::Rpc`.
        #[derive(Debug)]
        pub(crate) enum FsError {
            $($variant(String),)*
        }

        impl Exception for FsError {
            fn to_remote(&self) -> RemoteError {
                match self {
                    $(Self::$variant(message) => RemoteError::with_class($class, message),)*
                }
            }

            fn from_remote(exception: &RemoteError) -> Option<Self> {
                match exception.class() {
                    $($class => Some(Self::$variant(exception.message().into())),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for FsError {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant(message) => write!(f, "{}: {} ({})", $words, Escaped(message), $class),)*
                }
            }
        }
    };
}

errors! {
    NotFound "java.io.FileNotFoundException" "not found",
    Denied "org.apache.hadoop.security.AccessControlException" "denied",
    Exists "org.apache.hadoop.fs.FileAlreadyExistsException" "already exists",
    NotEmpty "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException" "not empty",
    InvalidPath "org.apache.hadoop.fs.InvalidPathException" "invalid path",
    Full "org.apache.hadoop.hdfs.protocol.NSQuotaExceededException" "over quota",
}

impl std::error::Error for FsError {}

#[derive(Clone, prost::Message)]
pub(crate) struct FileInfoRequest {
    #[prost(string, required, tag = 1)]
    pub(crate) path: String,
}

#[derive(Clone, prost::Message)]
pub(crate) struct FileInfo {
    /// `None` if there is no such path.
    #[prost(message, optional, tag = 1)]
    pub(crate) status: Option<Status>,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Status {
    #[prost(enumeration = "FileType", required, tag = 1)]
    pub(crate) file_type: i32,
    /// The last part of the path in a directory's listing, and otherwise empty.
    #[prost(bytes, required, tag = 2)]
    pub(crate) name: Vec<u8>,
    #[prost(uint64, required, tag = 3)]
    pub(crate) length: u64,
    #[prost(message, required, tag = 4)]
    pub(crate) permission: Permission,
    #[prost(string, required, tag = 5)]
    pub(crate) owner: String,
    #[prost(string, required, tag = 6)]
    pub(crate) group: String,
    /// Milliseconds since 1970.
    #[prost(uint64, required, tag = 7)]
    pub(crate) modified: u64,
    #[prost(uint64, required, tag = 8)]
    pub(crate) accessed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub(crate) enum FileType {
    Directory = 1,
    File = 2,
    Symlink = 3,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Permission {
    #[prost(uint32, required, tag = 1)]
    pub(crate) mode: u32,
}

#[derive(Clone, prost::Message)]
pub(crate) struct ListingRequest {
    #[prost(string, required, tag = 1)]
    pub(crate) path: String,
    /// The last name of the page before, or empty.
    #[prost(bytes, required, tag = 2)]
    pub(crate) start_after: Vec<u8>,
    #[prost(bool, required, tag = 3)]
    pub(crate) need_location: bool,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Listing {
    /// `None` if there is no such path.
    #[prost(message, optional, tag = 1)]
    pub(crate) page: Option<Page>,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Page {
    #[prost(message, repeated, tag = 1)]
    pub(crate) entries: Vec<Status>,
    #[prost(uint32, required, tag = 2)]
    pub(crate) remaining: u32,
}

#[derive(Clone, prost::Message)]
pub(crate) struct MkdirsRequest {
    #[prost(string, required, tag = 1)]
    pub(crate) path: String,
    #[prost(message, required, tag = 2)]
    pub(crate) permission: Permission,
    #[prost(bool, required, tag = 3)]
    pub(crate) create_parent: bool,
}

#[derive(Clone, prost::Message)]
pub(crate) struct DeleteRequest {
    #[prost(string, required, tag = 1)]
    pub(crate) path: String,
    #[prost(bool, required, tag = 2)]
    pub(crate) recursive: bool,
}

#[derive(Clone, prost::Message)]
pub(crate) struct RenameRequest {
    #[prost(string, required, tag = 1)]
    pub(crate) from: String,
    #[prost(string, required, tag = 2)]
    pub(crate) to: String,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Rename2Request {
    #[prost(string, required, tag = 1)]
    pub(crate) from: String,
    #[prost(string, required, tag = 2)]
    pub(crate) to: String,
    #[prost(bool, required, tag = 3)]
    pub(crate) overwrite: bool,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Done {
    #[prost(bool, required, tag = 1)]
    pub(crate) result: bool,
}

#[derive(Clone, prost::Message)]
pub(crate) struct ServerDefaults {
    #[prost(message, required, tag = 1)]
    pub(crate) defaults: Defaults,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Defaults {
    #[prost(uint64, required, tag = 1)]
    pub(crate) block_size: u64,
    #[prost(uint32, required, tag = 2)]
    pub(crate) bytes_per_checksum: u32,
    #[prost(uint32, required, tag = 3)]
    pub(crate) write_packet_size: u32,
    #[prost(uint32, required, tag = 4)]
    pub(crate) replication: u32,
    #[prost(uint32, required, tag = 5)]
    pub(crate) file_buffer_size: u32,
}
