//! A service, its server and a call.

use rpc_smol::{RemoteError, Server, service};
use rpc_std::Client;

#[service(name = "ClientProtocol", version = 1, wires(native, writable))]
trait Calc {
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

struct Calculator;

impl Calc for Calculator {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        a.checked_add(b).ok_or_else(|| RemoteError::new("the sum overflows"))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::builder().service(CalcService(Calculator)).bind("127.0.0.1:0")?;

    let native = CalcProxy::new(Client::connect(server.local_addr())?);
    println!("5 + 6 = {}", native.add(5, 6)?);

    // The same port speaks Hadoop IPC, as a Java client would.
    let hadoop = CalcProxy::new(Client::builder().hadoop().connect(server.local_addr())?);
    println!("5 + 6 = {} on Hadoop's wire", hadoop.add(5, 6)?);
    Ok(())
}
