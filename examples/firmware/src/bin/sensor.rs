//! A server with two services, a stream and a one-way method.
#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use embedded_io::Write;
use firmware::board::{Uart, boot_nonce};
use firmware::protocol::{CalcService, Calculator, Overflow, Reading, Sensor, SensorService};
use rpc_sans_io::driver::{Server, Services};

/// Stands in for a converter: its nth value is n squared.
struct Probe {
    offset: AtomicU32,
}

impl Sensor for Probe {
    fn readings(&self, count: u32) -> impl Iterator<Item = Result<Reading, Overflow>> {
        (0..count).map(|index| {
            let value =
                index.checked_mul(index).and_then(|value| value.checked_add(self.offset.load(Relaxed)));
            Ok(Reading { index, value: value.ok_or(Overflow)? })
        })
    }

    fn set_offset(&self, offset: u32) {
        self.offset.store(offset, Relaxed);
    }

    fn hang(&self) -> Result<(), Overflow> {
        loop {
            cortex_m::asm::wfi();
        }
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut uart = Uart::enable();
    // Text on the same line disturbs no call.
    let Ok(()) = uart.write_all(b"sensor: booted\r\n");

    let sensor = SensorService(Probe { offset: AtomicU32::new(0) });
    let mut services = Services::<2>::new().with(&CalcService(Calculator)).with(&sensor);
    let mut server = Server::<128>::new(boot_nonce());
    loop {
        let Ok(_) = server.poll(&mut uart, &mut services);
    }
}
