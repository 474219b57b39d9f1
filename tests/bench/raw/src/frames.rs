//! Length-prefixed frames on a blocking socket.

use std::io::{self, BufReader, BufWriter, IoSlice, Read, Write};
use std::net::TcpStream;

/// Holds a batch of small frames; large ones bypass it, and so are not copied.
const BUFFER: usize = 16 << 10;

pub fn split(stream: TcpStream) -> io::Result<(Reader, Writer)> {
    stream.set_nodelay(true)?;
    let writer = Writer(BufWriter::with_capacity(BUFFER, stream.try_clone()?));
    Ok((Reader { stream: BufReader::with_capacity(BUFFER, stream), body: Vec::new() }, writer))
}

pub struct Reader {
    stream: BufReader<TcpStream>,
    body: Vec<u8>,
}

impl Reader {
    pub fn receive(&mut self) -> io::Result<&[u8]> {
        let mut prefix = [0; 4];
        self.stream.read_exact(&mut prefix)?;
        self.body.resize(u32::from_be_bytes(prefix) as usize, 0);
        self.stream.read_exact(&mut self.body)?;
        Ok(&self.body)
    }

    /// Receives a frame, first flushing `writer` if that could block.
    pub fn flush_and_receive(&mut self, writer: &mut Writer) -> io::Result<&[u8]> {
        match self.stream.buffer().split_first_chunk() {
            Some((&prefix, rest)) if u32::from_be_bytes(prefix) as usize <= rest.len() => {}
            _ => writer.flush()?,
        }
        self.receive()
    }
}

pub struct Writer(BufWriter<TcpStream>);

impl Writer {
    pub fn send(&mut self, body: &[u8]) -> io::Result<()> {
        let prefix = (body.len() as u32).to_be_bytes();
        let mut parts = &mut [IoSlice::new(&prefix), IoSlice::new(body)][..];
        while !parts.is_empty() {
            let written = self.0.write_vectored(parts)?;
            IoSlice::advance_slices(&mut parts, written);
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
