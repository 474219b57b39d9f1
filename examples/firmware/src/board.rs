//! The LM3S6965 evaluation board, as QEMU has it. On another board, its HAL takes this file's place.

use core::convert::Infallible;
use core::mem::MaybeUninit;

use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};

const DATA: *mut u32 = 0x4000_c000 as _;
const FLAGS: *mut u32 = 0x4000_c018 as _;
const CONTROL: *mut u32 = 0x4000_c030 as _;
const RX_EMPTY: u32 = 1 << 4;
const TX_FULL: u32 = 1 << 5;

/// UART 0, polled.
pub struct Uart(());

impl Uart {
    /// Turns on the receiver and the transmitter.
    pub fn enable() -> Self {
        // SAFETY: this and the other addresses are the UART's registers.
        unsafe { CONTROL.write_volatile(0x301) };
        Self(())
    }

    fn is(&self, flag: u32) -> bool {
        // SAFETY: see `enable`.
        unsafe { FLAGS.read_volatile() & flag != 0 }
    }
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!self.is(RX_EMPTY))
    }
}

impl WriteReady for Uart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!self.is(TX_FULL))
    }
}

impl Read for Uart {
    fn read(&mut self, bytes: &mut [u8]) -> Result<usize, Infallible> {
        let Some(byte) = bytes.first_mut() else { return Ok(0) };
        while self.is(RX_EMPTY) {}
        // SAFETY: see `enable`.
        *byte = unsafe { DATA.read_volatile() } as u8;
        Ok(1)
    }
}

impl Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        let Some(&byte) = bytes.first() else { return Ok(0) };
        while self.is(TX_FULL) {}
        // SAFETY: see `enable`.
        unsafe { DATA.write_volatile(byte.into()) };
        Ok(1)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

/// Counts resets in a word that start-up leaves alone. That is no nonce across a loss of power: a product
/// takes one from a random number generator, or keeps the count in flash.
pub fn boot_nonce() -> u64 {
    #[unsafe(link_section = ".uninit.boots")]
    static mut BOOTS: MaybeUninit<u32> = MaybeUninit::uninit();

    let boots = (&raw mut BOOTS).cast::<u32>();
    // SAFETY: the word is in RAM, nothing else uses it, and any value will do.
    unsafe {
        boots.write_volatile(boots.read_volatile().wrapping_add(1));
        boots.read_volatile().into()
    }
}
