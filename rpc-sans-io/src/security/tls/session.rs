//! One connection's TLS, on either side.

use std::io::{BufRead, Write};
use std::sync::Arc;
use std::vec::Vec;
use std::{fmt, format};

use rpc_proto::wire::{Buffer, Failure, Framer, Hadoop, MAX_FRAME, Response};
use rpc_proto::{ErrorKind, Proof, RpcError};
use rustls::{AlertDescription as Alert, Connection, Error};

use super::users::ClientRoots;
use super::{certificate, refused};
use crate::security::{Identity, Layer, Progress, errors};

/// The most that a record holds. Sealing one at a time keeps it in the cache until it is copied out.
const RECORD: usize = 16 << 10;
/// The most that a record adds to what it holds.
const RECORD_OVERHEAD: usize = 29;
const ALERT: u8 = 0x15;
const HANDSHAKE: u8 = 0x16;
const UNEXPECTED_MESSAGE: [u8; 7] = [ALERT, 3, 3, 0, 2, 2, 10];

pub(super) struct Session {
    connection: Connection,
    /// Only on a server that requires certificates.
    client_roots: Option<Arc<ClientRoots>>,
    identity: Option<Identity>,
    pub(super) generation: u32,
    /// Whether the peer has sent a byte.
    heard: bool,
    /// Whether the peer has sent data, which shows that it accepted the handshake.
    accepted: bool,
}

impl Session {
    pub(super) fn new(connection: Connection, client_roots: Option<Arc<ClientRoots>>) -> Self {
        Self { connection, client_roots, identity: None, generation: 0, heard: false, accepted: false }
    }

    /// Tells a peer without TLS from one with a fault, and answers a plain client in a form that it reads.
    fn check_opening(&self, first: u8, output: &mut Vec<u8>) -> Result<(), RpcError> {
        let wrong = |message| Failure::not_run(ErrorKind::WrongPeer, message);
        match (&self.connection, first) {
            (_, HANDSHAKE) | (Connection::Client(_), ALERT) => return Ok(()),
            (Connection::Client(_), _) => return Err(wrong("the server does not speak TLS").into()),
            (Connection::Server(_), b'h') => {
                let fatal = Response::Fatal { to: None, failure: wrong("the server expects TLS") };
                let framer = Framer { wire: Hadoop, limit: MAX_FRAME, tag: 0 };
                framer.write_response(&fatal, &mut output.writer(), |_| Ok(()))?;
            }
            (Connection::Server(_), _) => output.extend(UNEXPECTED_MESSAGE),
        }
        Err(wrong("the client connected without TLS").into())
    }

    fn open(&mut self, mut input: &[u8], plain: &mut Vec<u8>) -> Result<(), RpcError> {
        plain.reserve(input.len());
        // After the peer's close_notify nothing more is read, and the socket's end follows.
        while !input.is_empty() && self.connection.read_tls(&mut input).map_err(broken)? > 0 {
            let was_handshaking = self.connection.is_handshaking();
            self.connection.process_new_packets().map_err(|error| self.explain(error, was_handshaking))?;
            if was_handshaking && !self.connection.is_handshaking() {
                self.identity = self.client_identity();
            }
            let mut reader = self.connection.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                plain.extend_from_slice(chunk);
                let len = chunk.len();
                reader.consume(len);
                self.accepted = true;
            }
        }
        Ok(())
    }

    /// An empty name is left for the gate to refuse, since it can tell the client why.
    fn client_identity(&self) -> Option<Identity> {
        let name = self.client_roots.as_ref()?.user_of(self.connection.peer_certificates()?);
        Some(Identity { name: name.unwrap_or_default(), real_user: None, proof: Proof::Certificate })
    }

    /// In TLS 1.3 a client sends calls before it learns that the server refused its certificate.
    fn explain(&self, error: Error, handshaking: bool) -> RpcError {
        let unaccepted = !self.accepted && matches!(self.connection, Connection::Client(_));
        match error {
            Error::AlertReceived(Alert::CertificateRequired) if unaccepted => {
                refused("the server requires a client certificate: see `ClientTls::certificate`")
            }
            Error::AlertReceived(
                alert @ (Alert::BadCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::CertificateUnknown
                | Alert::UnknownCA
                | Alert::UnsupportedCertificate),
            ) if handshaking || unaccepted => refused(format!("the peer refused our certificate: {alert:?}")),
            Error::AlertReceived(Alert::DecryptError) if handshaking || unaccepted => refused(
                "the peer refused our certificate: it cannot verify a signature in the chain. Either it does not \
                 support the algorithm or key, such as ECDSA with SHA-512, or it trusts another CA of the same name",
            ),
            Error::InvalidCertificate(fault) if let Some(cause) = certificate::explain(&fault) => {
                refused(cause)
            }
            _ if handshaking => refused(error),
            Error::DecryptError => broken("a record was altered, replayed or lost"),
            Error::AlertReceived(Alert::BadRecordMac) => {
                broken("the peer says that a record was altered, replayed or lost")
            }
            _ => broken(error),
        }
    }

    fn flush(&mut self, output: &mut Vec<u8>) -> Result<(), RpcError> {
        while self.connection.wants_write() {
            self.connection.write_tls(output).map_err(broken)?;
        }
        Ok(())
    }
}

impl Layer for Session {
    fn receive(&mut self, input: &[u8], plain: &mut Vec<u8>, output: &mut Vec<u8>) -> Result<(), RpcError> {
        if let (false, Some(&first)) = (self.heard, input.first()) {
            self.heard = true;
            self.check_opening(first, output)?;
        }
        let opened = self.open(input, plain);
        opened.and(self.flush(output))
    }

    fn send(&mut self, plain: &[u8], output: &mut Vec<u8>) -> Result<(), RpcError> {
        output.reserve(plain.len() + plain.len().div_ceil(RECORD) * RECORD_OVERHEAD);
        plain.chunks(RECORD).try_for_each(|record| {
            self.connection.writer().write_all(record).map_err(broken)?;
            self.flush(output)
        })
    }

    fn progress(&self) -> Progress {
        if self.connection.is_handshaking() { Progress::Handshaking } else { Progress::Transforming }
    }

    fn generation(&self) -> u32 {
        self.generation
    }

    fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }
}

fn broken(cause: impl fmt::Display) -> RpcError {
    errors::broken(format_args!("TLS: {cause}"))
}
