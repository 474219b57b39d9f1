//! Framing on a serial line: a zero, COBS over the frame and its checksum, and a zero.
//!
//! The checksum is sent XORed with the link tag, so the tag costs no bytes: a receiver recovers it by
//! XORing again, and a damaged frame yields a tag that nobody has.

use core::cell::Cell;

use cobs::{EncoderState, PushResult};
use crc::{CRC_32_ISCSI, Crc, NoTable};

use super::{Frame, Input, Writer};

/// A zero that ends any noise before the frame, and room for COBS's first code.
pub(super) const LEAD: [u8; 2] = [0; 2];

fn checksum(bytes: &[u8]) -> u32 {
    const { Crc::<u32, NoTable>::new(&CRC_32_ISCSI) }.checksum(bytes)
}

/// Turns the frame that was written behind [`LEAD`] at `start` into its form on the line, in place.
pub(super) fn seal(start: usize, tag: u32, out: &mut Writer<'_>) {
    let sum = checksum(out.since(start + LEAD.len())) ^ tag;
    out.put(&sum.to_le_bytes());
    let len = out.since(start + LEAD.len()).len();
    // COBS adds at most a byte in 254. Moving the frame on by that much keeps the writing behind the reading.
    let growth = (len >> 7) + 1;
    (0..growth).for_each(|_| out.byte(0));
    if out.overflowed {
        return;
    }
    let cells = Cell::from_mut(out.since(start + 1)).as_slice_of_cells();
    let set = |at: usize, byte| cells.get(at).map_or((), |cell| cell.set(byte));
    cells.iter().enumerate().rev().for_each(|(at, cell)| set(at + growth, cell.get()));

    let mut state = EncoderState::default();
    let mut end = 1;
    for cell in cells.get(1 + growth..).unwrap_or_default() {
        match state.push(cell.get()) {
            PushResult::AddSingle(byte) => set(end, byte),
            PushResult::ModifyFromStartAndSkip((at, code)) => set(at, code),
            PushResult::ModifyFromStartAndPushAndSkip((at, code, byte)) => {
                set(at, code);
                set(end, byte);
                end += 1;
            }
        }
        end += 1;
    }
    let (at, code) = state.finalize();
    set(at, code);
    set(end, 0);
    out.truncate(start + 1 + end + 1);
}

/// Consumes bytes up to the end of the next run that decodes to a frame and a checksum.
pub(super) fn next_frame<'a>(input: &mut Input<'a>, limit: u32) -> Option<Frame<'a>> {
    while let Some(run) = input.take_through_zero() {
        let Ok(len) = cobs::decode_in_place(run) else { continue };
        if let Some((bytes @ [_, ..], sum)) = run.get_mut(..len).and_then(|run| run.split_last_chunk_mut()) {
            return Some(Frame { tag: u32::from_le_bytes(*sum) ^ checksum(bytes), bytes });
        }
    }
    // A run that can never be a frame must not fill the inbox. Its remainder will fail the checksum.
    if input.rest.len() >= input.capacity || input.rest.len() / 2 > limit as usize {
        input.take(input.rest.len());
    }
    None
}
