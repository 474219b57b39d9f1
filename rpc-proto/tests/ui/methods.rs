use rpc_proto::service;

#[service]
trait Body {
    fn get(&self) -> Result<(), ()> { Ok(()) }
}

#[service]
trait Async {
    async fn get(&self) -> Result<(), ()>;
}

#[service]
trait Unsafe {
    unsafe fn get(&self) -> Result<(), ()>;
}

#[service]
trait Generic {
    fn get<T>(&self, value: T) -> Result<(), ()>;
}

#[service]
trait Constructor {
    fn new(&self) -> Result<(), ()>;
}

#[service]
trait Mutable {
    fn get(&mut self) -> Result<(), ()>;
}

#[service]
trait NoReceiver {
    fn get() -> Result<(), ()>;
}

#[service]
trait NoTypeName {
    fn self_(&self) -> Result<(), ()>;
}

#[service]
trait SameName {
    fn get_all(&self) -> Result<(), ()>;
    fn get__all(&self) -> Result<(), ()>;
}

#[service]
trait NoResult {
    fn get(&self);
}

#[service]
trait BareValue {
    fn get(&self) -> u8;
}

#[service]
trait ResultAlias {
    fn get(&self) -> Option<u8>;
}

#[service]
trait BareItems {
    fn get(&self) -> impl Iterator<Item = u8>;
}

#[service]
trait BorrowedResult {
    fn get(&self) -> Result<&str, ()>;
}

fn main() {}
