//! Items from standard input, and arguments from files.

use std::io::Write;

use rpc_smol::{RemoteError, Server, Upload, service};

use crate::{Ran, command, run};

#[service]
trait Files {
    fn size(&self, start: u64, chunks: Upload<Vec<u8>>) -> Result<u64, RemoteError>;
    fn total(&self, points: Upload<(u8, u8)>) -> Result<u32, RemoteError>;
    fn shout(&self, lines: Upload<String>) -> impl Iterator<Item = Result<String, RemoteError>>;
    fn show(&self, bytes: Vec<u8>, number: u8, text: String, pair: (u8, bool))
    -> Result<String, RemoteError>;
}

impl Files for () {
    fn size(&self, start: u64, mut chunks: Upload<Vec<u8>>) -> Result<u64, RemoteError> {
        chunks.try_fold(start, |size, chunk| Ok(size + chunk?.len() as u64))
    }

    fn total(&self, points: Upload<(u8, u8)>) -> Result<u32, RemoteError> {
        points.map(|point| Ok(point.map(|(x, y)| u32::from(x) + u32::from(y))?)).sum()
    }

    fn shout(&self, lines: Upload<String>) -> impl Iterator<Item = Result<String, RemoteError>> {
        lines.map(|line| Ok(line?.to_uppercase()))
    }

    fn show(
        &self,
        bytes: Vec<u8>,
        number: u8,
        text: String,
        pair: (u8, bool),
    ) -> Result<String, RemoteError> {
        Ok(format!("{bytes:?} {number} {} {pair:?}", text.len()))
    }
}

fn serve() -> Server {
    Server::builder().service(FilesService(())).bind("127.0.0.1:0").unwrap()
}

fn file(bytes: &[u8]) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

#[test]
fn an_upload_takes_bytes_lines_or_json_from_standard_input() {
    let server = serve();
    let call = |words, input| {
        Ran::of(command("call", server.local_addr(), words).stdin(file(input).reopen().unwrap()))
    };
    assert_eq!(call(&["size", "1"], &[0xff; 1_000_000]).ok(), "1000001");
    assert_eq!(call(&["total"], b"\xef\xbb\xbf[1, 2]\r\n\r\n[3, 4]").ok(), "10");
    assert_eq!(call(&["total"], b"").ok(), "0");
    assert_eq!(call(&["shout"], b"one\r\n\n42\n").ok(), "\"ONE\"\n\"\"\n\"42\"");
    call(&["total"], b"[1, 2]\n[3, 400]\n").fails(3, "line 2 of standard input: `item[1]`: expected u8");
}

#[test]
fn uploads_are_listed_and_cannot_be_loaded() {
    let server = serve();
    let listed = run("list", server.local_addr(), &[]).ok();
    assert!(
        listed.contains("fn size(start: u64, chunks: Upload<Vec<u8>>) -> Result<u64, RemoteError>;"),
        "{listed}"
    );
    assert!(listed.contains("fn shout(lines: Upload<String>) -> impl Iterator<"), "{listed}");
    run("load", server.local_addr(), &["total"]).fails(2, "cannot be repeated");
}

#[test]
fn any_argument_can_come_from_a_file() {
    let server = serve();
    let files =
        [("bytes", file(b"\0\xff")), ("text", file(b"\"42\"\n")), ("pair", file(b"[1,\r\n true]\r\n"))];
    let options = files.each_ref().map(|(name, file)| format!("--file={name}={}", file.path().display()));
    let call = |words: &[&str]| {
        run("call", server.local_addr(), &[&["show", &options[0], &options[1]], words].concat())
    };
    assert_eq!(call(&["7", &options[2]]).ok(), "\"[0, 255] 7 5 (1, true)\"");
    call(&["7"])
        .fails(2, "takes 2 arguments beside those from files, but got 1: `pair: (u8, bool)` is missing");
    call(&["7", "--file", "par=x"]).fails(2, "has no argument `par`");
    call(&["7", "--file", "pair=/no/such/file"]).fails(2, "cannot read /no/such/file");
}
