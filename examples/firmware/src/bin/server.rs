//! The smallest server: `add` and `echo`. Its size is the footprint figure.
#![no_std]
#![no_main]

use core::mem::MaybeUninit;

use firmware::board::{Uart, boot_nonce};
use firmware::protocol::{CalcService, Calculator};
use rpc_sans_io::driver::{Server, Services};

#[cortex_m_rt::entry]
fn main() -> ! {
    // A local would do. In a static, the linker counts it.
    static mut SERVER: MaybeUninit<Server<128>> = MaybeUninit::uninit();

    let server = SERVER.write(Server::new(boot_nonce()));
    let mut services = Services::<0>::new().with(&CalcService(Calculator));
    let mut uart = Uart::enable();
    loop {
        let Ok(_) = server.poll(&mut uart, &mut services);
    }
}
