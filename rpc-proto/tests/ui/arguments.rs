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
trait LentString {
    fn put(&self, value: &String) -> Result<(), ()>;
}

#[service]
trait LentNumbers {
    fn put(&self, value: &[i32]) -> Result<(), ()>;
}

#[service]
trait Conditional {
    fn put(&self, #[cfg(unix)] value: u8) -> Result<(), ()>;
}

fn main() {}
