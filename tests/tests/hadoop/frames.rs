//! Recorded connections, and a reading of response headers that owes nothing to Trunkline's.

use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use prost::Message;
use rpc_smol::Server;

pub(crate) enum Line {
    Client(Vec<u8>),
    Server(Vec<u8>),
}

pub(crate) struct Capture {
    pub(crate) lines: Vec<Line>,
    pub(crate) server_closes: bool,
}

impl Capture {
    pub(crate) fn load(name: &str) -> Self {
        let path = format!("{}/captures/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        let bytes = |hex: &str| {
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
        };
        let lines = text.lines().filter_map(|line| match line.split_once(' ')? {
            ("C", hex) => Some(Line::Client(bytes(hex))),
            ("S", hex) => Some(Line::Server(bytes(hex))),
            _ => None,
        });
        Self { lines: lines.collect(), server_closes: text.contains("# the server closed the connection") }
    }

    pub(crate) fn requests(&self) -> impl Iterator<Item = &[u8]> {
        self.lines
            .iter()
            .filter_map(|line| if let Line::Client(bytes) = line { Some(&**bytes) } else { None })
    }

    pub(crate) fn responses(&self) -> impl Iterator<Item = &[u8]> {
        self.lines
            .iter()
            .filter_map(|line| if let Line::Server(bytes) = line { Some(&**bytes) } else { None })
    }
}

/// RpcResponseHeaderProto without the message, which in Java holds a stack trace.
#[derive(PartialEq, Message)]
pub(crate) struct Header {
    #[prost(uint32, required, tag = 1)]
    pub(crate) call: u32,
    #[prost(int32, required, tag = 2)]
    pub(crate) status: i32,
    #[prost(uint32, optional, tag = 3)]
    version: Option<u32>,
    #[prost(string, optional, tag = 4)]
    pub(crate) class: Option<String>,
    #[prost(int32, optional, tag = 6)]
    pub(crate) code: Option<i32>,
    #[prost(bytes, optional, tag = 7)]
    client: Option<Vec<u8>>,
    #[prost(sint32, optional, tag = 8)]
    retry: Option<i32>,
}

/// The next response's header and body, or `None` at the end of `input`.
pub(crate) fn read_response(input: &mut impl Read) -> Option<(Header, Vec<u8>)> {
    let mut length = [0; 4];
    input.read_exact(&mut length).ok()?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    input.read_exact(&mut frame).unwrap();
    let mut rest = &frame[..];
    Some((Header::decode_length_delimited(&mut rest).unwrap(), rest.to_vec()))
}

pub(crate) fn connect(server: &Server) -> TcpStream {
    let socket = TcpStream::connect(server.local_addr().to_string()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket
}
