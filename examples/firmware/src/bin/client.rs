//! A device that calls its host: ordinary calls, a stream, and a one-way call that reports on them.
#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use cortex_m::peripheral::syst::SystClkSource;
use firmware::board::{Uart, boot_nonce};
use firmware::protocol::{CalcProxy, LogProxy, Overflow, SensorProxy};
use rpc_sans_io::Error;
use rpc_sans_io::driver::{Client, Clock};

const CORE_HZ: u32 = 12_500_000;
const TICK_MS: u32 = 10;

static MILLIS: AtomicU32 = AtomicU32::new(0);

#[cortex_m_rt::exception]
fn SysTick() {
    MILLIS.store(MILLIS.load(Relaxed).wrapping_add(TICK_MS), Relaxed);
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut systick = cortex_m::Peripherals::take().unwrap().SYST;
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload(CORE_HZ / 1000 * TICK_MS - 1);
    systick.enable_interrupt();
    systick.enable_counter();

    let boot = boot_nonce();
    let mut client = Client::new(Uart::enable(), || MILLIS.load(Relaxed), boot);
    client.set_timeout(Duration::from_secs(2));
    loop {
        // A round that fails is simply followed by the next, on the same port.
        let _ = round(&mut client, boot);
        cortex_m::asm::wfi();
    }
}

fn round(client: &mut Client<Uart, impl Clock, 128>, boot: u64) -> Result<(), Error<Overflow>> {
    let sum = CalcProxy::new(&mut *client).add(2, 3)?;
    let text = CalcProxy::new(&mut *client).echo("from the device")?;
    let mut total = 0u32;
    for reading in SensorProxy::new(&mut *client).readings(10)? {
        total = total.wrapping_add(reading?.value);
    }
    Ok(LogProxy::new(client).round(boot, sum, &text, total)?)
}
