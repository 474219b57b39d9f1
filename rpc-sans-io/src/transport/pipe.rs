//! A connection's unsent bytes, and the security layers that its bytes pass through both ways.

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytes::Bytes;
use rpc_proto::RpcError;

use super::LARGE;
use super::queue::Queue;
use crate::security::{Identity, Layer, Progress, Work};

/// The most that is sealed ahead of the socket, or gathered in one buffer.
const PIECE: usize = 128 << 10;

/// What lies between a connection's frames and its socket.
#[derive(Default)]
pub struct Pipe {
    plain: Queue,
    secured: Option<Box<Secured>>,
}

struct Secured {
    /// From the socket inwards.
    layers: Vec<Box<dyn Layer>>,
    sealed: Queue,
}

impl Pipe {
    /// A pipe through `layers`, given from the socket inwards.
    pub fn new(layers: Vec<Box<dyn Layer>>) -> Self {
        let secured = (!layers.is_empty()).then(|| Box::new(Secured { layers, sealed: Queue::default() }));
        Self { plain: Queue::default(), secured }
    }

    /// The buffer that frames are written to.
    #[inline]
    pub fn frames(&mut self) -> &mut Vec<u8> {
        if self.plain.open.len() >= PIECE {
            self.plain.freeze();
        }
        &mut self.plain.open
    }

    /// Adds the frames in `bytes`, and leaves it empty. Large ones are not copied.
    #[inline]
    pub fn append(&mut self, bytes: &mut Vec<u8>) {
        if bytes.len() < LARGE {
            return self.frames().append(bytes);
        }
        bytes.shrink_to(2 * bytes.len());
        self.push(core::mem::take(bytes).into());
    }

    pub(crate) fn push(&mut self, bytes: Bytes) {
        self.plain.push(bytes);
    }

    /// How many bytes wait to be sent.
    #[inline]
    pub fn unsent(&self) -> usize {
        self.plain.len() + self.secured.as_ref().map_or(0, |secured| secured.sealed.len())
    }

    /// How many outgoing bytes it keeps: the unsent ones, and the sent part of a large frame.
    #[inline]
    pub fn kept(&self) -> usize {
        self.unsent() + self.plain.spent
    }

    /// The bytes to send next, in order. There are none while a handshake waits for the peer.
    pub fn poll_transmit(&mut self) -> Result<impl Iterator<Item = &[u8]>, RpcError> {
        if let Some(secured) = &mut self.secured
            && secured.sealed.len() == 0
            && secured.progress() == Progress::Transforming
        {
            while secured.sealed.len() < PIECE && self.plain.len() > 0 {
                let chunk = self.plain.chunks().next().unwrap_or_default();
                let len = chunk.len().min(PIECE);
                send(&mut secured.layers, &chunk[..len], &mut secured.sealed.open)?;
                self.plain.advance(len);
            }
        }
        Ok(self.outgoing().chunks())
    }

    /// Notes that the socket took `count` of those bytes.
    pub fn handle_sent(&mut self, count: usize) {
        self.outgoing().advance(count);
    }

    /// Drops what waits to be sent, for a peer that can no longer be written to.
    pub fn discard_unsent(&mut self) {
        self.plain = Queue::default();
        self.secured.iter_mut().for_each(|secured| secured.sealed = Queue::default());
    }

    /// Whether received bytes must go through [`unseal`](Self::unseal).
    #[inline]
    pub fn is_sealed(&self) -> bool {
        self.secured.as_ref().is_some_and(|secured| secured.progress() != Progress::Transparent)
    }

    /// Whether every handshake is complete.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.secured.as_ref().is_none_or(|secured| secured.progress() != Progress::Handshaking)
    }

    /// Passes bytes from the socket through the layers, and appends what they convey to `plain`. There may
    /// be bytes to send afterwards, even after an error.
    pub fn unseal(&mut self, input: &[u8], plain: &mut Vec<u8>) -> Result<(), RpcError> {
        match &mut self.secured {
            Some(secured) => secured.receive(0, input, plain),
            None => {
                plain.extend_from_slice(input);
                Ok(())
            }
        }
    }

    /// Whom the innermost layer that knows has proven the client to be.
    pub fn identity(&self) -> Option<&Identity> {
        self.secured.as_ref()?.layers.iter().rev().find_map(|layer| layer.identity())
    }

    /// A number that differs between a client's connections if its credentials were replaced in between.
    pub(crate) fn generation(&self) -> u32 {
        self.secured
            .iter()
            .flat_map(|secured| &secured.layers)
            .fold(0, |sum, layer| sum.wrapping_add(layer.generation()))
    }

    /// How many received bytes the layers keep for unfinished frames.
    #[inline]
    pub fn held(&self) -> usize {
        self.secured.iter().flat_map(|secured| &secured.layers).map(|layer| layer.held()).sum()
    }

    /// A step of a handshake that may block. Run it, and then [`unseal`](Self::unseal) no input.
    pub fn poll_work(&mut self) -> Option<Work> {
        self.secured.as_mut()?.layers.iter_mut().find_map(|layer| layer.poll_work())
    }

    /// How many bytes of frames have ever been added.
    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.plain.taken + self.plain.len() as u64
    }

    /// How many of those may have reached the peer.
    pub(crate) fn taken(&self) -> u64 {
        self.plain.taken
    }

    /// Whether the socket has all the bytes up to `position`.
    pub(crate) fn has_sent(&self, position: u64) -> bool {
        self.plain.taken >= position && self.unsent() == self.plain.len()
    }

    fn outgoing(&mut self) -> &mut Queue {
        match self.secured.as_deref_mut() {
            Some(secured) if secured.sealed.len() > 0 || secured.progress() != Progress::Transparent => {
                &mut secured.sealed
            }
            _ => &mut self.plain,
        }
    }
}

impl Secured {
    fn progress(&self) -> Progress {
        let any = |progress| self.layers.iter().any(|layer| layer.progress() == progress);
        [Progress::Handshaking, Progress::Transforming]
            .into_iter()
            .find(|&p| any(p))
            .unwrap_or(Progress::Transparent)
    }

    fn receive(&mut self, depth: usize, input: &[u8], plain: &mut Vec<u8>) -> Result<(), RpcError> {
        let (outer, [layer, inner @ ..]) = self.layers.split_at_mut(depth) else {
            plain.extend_from_slice(input);
            return Ok(());
        };
        if layer.progress() == Progress::Transparent {
            return self.receive(depth + 1, input, plain);
        }
        let (mut between, mut output) = (Vec::new(), Vec::new());
        let is_last = inner.iter().all(|layer| layer.progress() == Progress::Transparent);
        let received = layer.receive(input, if is_last { plain } else { &mut between }, &mut output);
        if !output.is_empty() {
            send(outer, &output, &mut self.sealed.open)?;
        }
        received?;
        if is_last || layer.progress() == Progress::Handshaking {
            Ok(())
        } else {
            self.receive(depth + 1, &between, plain)
        }
    }
}

/// Passes `plain` outwards through `layers`.
fn send(layers: &mut [Box<dyn Layer>], plain: &[u8], output: &mut Vec<u8>) -> Result<(), RpcError> {
    match layers {
        [] => output.extend_from_slice(plain),
        [outer @ .., layer] if layer.progress() == Progress::Transparent => send(outer, plain, output)?,
        [layer] => layer.send(plain, output)?,
        [outer @ .., layer] => {
            let mut between = Vec::new();
            layer.send(plain, &mut between)?;
            send(outer, &between, output)?;
        }
    }
    Ok(())
}
