use rpc_proto::service;

#[service]
trait Two {
    fn put(&self, first: Upload<u8>, second: Upload<u8>) -> Result<(), ()>;
}

#[service]
trait Borrowed {
    fn put(&self, lines: Upload<&str>) -> Result<(), ()>;
}

#[service]
trait Unanswered {
    #[one_way]
    fn put(&self, bytes: Upload<u8>);
}

#[service]
trait Repeated {
    #[idempotent]
    fn put(&self, bytes: Upload<u8>) -> Result<(), ()>;
}

#[service(wires(writable))]
trait OnHadoopsWire {
    fn put(&self, bytes: Upload<u8>) -> Result<(), ()>;
}

fn main() {}
