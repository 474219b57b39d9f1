use rpc_proto::service;

#[service]
trait Unnamed {
    fn put(&self, _: u8) -> Result<(), ()>;
}

#[service]
trait Opaque {
    fn put(&self, value: impl Copy) -> Result<(), ()>;
}

#[service]
trait Mutable {
    fn put(&self, value: &mut [u8]) -> Result<(), ()>;
}

#[service]
trait Static {
    fn put(&self, value: &'static str) -> Result<(), ()>;
}

#[service]
trait Encoded {
    fn put(&self, #[serde(with = "other")] value: u8) -> Result<(), ()>;
}

#[service]
trait Conditional {
    fn put(&self, #[cfg(unix)] value: u8) -> Result<(), ()>;
}

fn main() {}
