//! What the firmware programs share: the board, and the protocols that the host also compiles.
#![no_std]

pub mod board;
pub mod protocol;

use panic_halt as _;
