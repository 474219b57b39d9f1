//! What a call sends that is not on the command line: arguments from files, and an upload's items from standard input.

use std::io::{self, BufRead, Read};

use rpc_sans_io::schema::{Type, View};
use rpc_sans_io::shape::Scalar;
use rpc_std::wire::{Buffer, Writer};

use crate::from_json::{self, Mismatch};

/// The most bytes of standard input in one item.
const CHUNK: u64 = 64 << 10;

/// Appends the value that a file holds: its bytes or its text if `ty` is such a type, and otherwise JSON.
pub(crate) fn file(ty: View<'_>, path: &str, out: &mut Writer<'_>) -> Result<(), Mismatch> {
    let unreadable = |error| Mismatch { path: String::new(), cause: format!("cannot read {path}: {error}") };
    if is_bytes(ty) {
        out.delimited(&std::fs::read(path).map_err(unreadable)?);
        return Ok(());
    }
    let text = std::fs::read_to_string(path).map_err(unreadable)?;
    if is_string(ty) {
        out.delimited(text.as_bytes());
        return Ok(());
    }
    from_json::argument(ty, &text, out)
}

/// Gives each item of standard input to `send`, until that gives `false`. Items of bytes are the input as it is, in
/// pieces. Any other item is a line: a string as it is, or else JSON.
pub(crate) fn items(ty: View<'_>, mut send: impl FnMut(&[u8]) -> bool) -> Result<(), String> {
    let unreadable = |error| format!("cannot read standard input: {error}");
    let mut input = io::BufReader::with_capacity(CHUNK as usize, io::stdin().lock());
    if is_bytes(ty) {
        while let len @ 1.. = input.fill_buf().map_err(unreadable)?.len() {
            let mut item = Vec::new();
            item.writer().varint(len as u64);
            input.by_ref().take(len as u64).read_to_end(&mut item).map_err(unreadable)?;
            if !send(&item) {
                break;
            }
        }
        return Ok(());
    }
    for (number, line) in (1..).zip(input.lines()) {
        let (line, mut item) = (line.map_err(unreadable)?, Vec::new());
        match ty {
            _ if is_string(ty) => item.writer().delimited(line.as_bytes()),
            _ if line.trim().is_empty() => continue,
            _ => from_json::argument(ty, &line, &mut item.writer()).map_err(|Mismatch { path, cause }| {
                format!("line {number} of standard input: `item{path}`: {cause}")
            })?,
        }
        if !send(&item) {
            break;
        }
    }
    Ok(())
}

fn is_bytes(ty: View<'_>) -> bool {
    matches!(ty.content(), Type::Seq(element) if *ty.of(element).content() == Type::Scalar(Scalar::U8))
}

fn is_string(ty: View<'_>) -> bool {
    *ty.content() == Type::Scalar(Scalar::String)
}
