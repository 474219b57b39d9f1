//! What both sides do with bytes: cut them into SASL frames and, after the handshake, wrap and unwrap them.

use std::vec::Vec;

use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::mechanism::{Agreement, Wrapping};
use super::message::{Side, State};
use super::{MAX_HANDSHAKE_FRAME, broken};
use crate::security::{Identity, Progress};

pub(super) struct Channel {
    side: Side,
    /// The start of a frame. It grows with the bytes that come, whatever length they announce.
    partial: Vec<u8>,
    wrapped_limit: u32,
    open: bool,
    wrapping: Option<Wrapping>,
    pub(super) identity: Option<Identity>,
}

impl Channel {
    pub(super) fn new(side: Side, wrapped_limit: u32) -> Self {
        Self { side, partial: Vec::new(), wrapped_limit, open: false, wrapping: None, identity: None }
    }

    /// Ends the handshake, or does without one.
    pub(super) fn open(&mut self, agreement: Option<Agreement>) {
        self.open = true;
        if let Some(agreement) = agreement {
            (self.identity, self.wrapping) = (Some(agreement.identity), agreement.wrapping);
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.open
    }

    pub(super) fn held(&self) -> usize {
        self.partial.len()
    }

    pub(super) fn progress(&self) -> Progress {
        match (self.open, &self.wrapping) {
            (false, _) => Progress::Handshaking,
            (true, Some(_)) => Progress::Transforming,
            (true, None) => Progress::Transparent,
        }
    }

    /// Takes from `input` until a frame is whole, and gives it with its length prefix. Takes nothing beyond it.
    pub(super) fn next_frame(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>, RpcError> {
        fill(&mut self.partial, 4, input);
        let Some(len) = self.partial.first_chunk().copied().map(u32::from_be_bytes) else { return Ok(None) };
        let limit = if self.open { self.wrapped_limit } else { MAX_HANDSHAKE_FRAME };
        if len > limit {
            let cause =
                alloc::format!("the peer announced a SASL frame of {len} bytes, and the limit is {limit}");
            return Err(RpcError::new(ErrorKind::TooLarge, Outcome::Unknown).because(cause));
        }
        let whole = fill(&mut self.partial, (len as usize).saturating_add(4), input);
        Ok(whole.then(|| core::mem::take(&mut self.partial)))
    }

    /// After the handshake: appends what `input` conveys.
    pub(super) fn receive(&mut self, mut input: &[u8], plain: &mut Vec<u8>) -> Result<(), RpcError> {
        if self.wrapping.is_none() {
            plain.extend_from_slice(input);
            return Ok(());
        }
        while let (Some(frame), Some(wrapping)) = (self.next_frame(&mut input)?, &mut self.wrapping) {
            // Anyone can forge an unwrapped FATAL, so its words are passed on and its verdict is not.
            let message = self.side.read(&frame[4..]).map_err(|error| {
                broken(format_args!("a frame came without SASL wrapping: {}", error.detail()))
            })?;
            if message.state != State::Wrap {
                return Err(message.out_of_turn().with_outcome(Outcome::Unknown));
            }
            wrapping.wrapper.unwrap(message.token, plain)?;
        }
        Ok(())
    }

    /// After the handshake: appends what conveys `plain`.
    pub(super) fn send(&mut self, plain: &[u8], output: &mut Vec<u8>) -> Result<(), RpcError> {
        let Some(Wrapping { wrapper, chunk }) = &mut self.wrapping else {
            output.extend_from_slice(plain);
            return Ok(());
        };
        plain
            .chunks(*chunk)
            .try_for_each(|plain| self.side.write(State::Wrap, Some(&wrapper.wrap(plain)?), &[], output))
    }
}

/// Moves bytes from `input` until `buffer` holds `len`, and gives whether it does.
pub(super) fn fill(buffer: &mut Vec<u8>, len: usize, input: &mut &[u8]) -> bool {
    let (taken, rest) = input.split_at(len.saturating_sub(buffer.len()).min(input.len()));
    buffer.extend_from_slice(taken);
    *input = rest;
    buffer.len() >= len
}
