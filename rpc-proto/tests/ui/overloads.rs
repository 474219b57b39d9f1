use rpc_proto::service;

#[service(wires(writable))]
trait SameInJava {
    fn put(&self, text: &str) -> Result<(), rpc_proto::RemoteError>;
    #[java_name = "put"]
    fn put_or_clear(&self, text: Option<String>) -> Result<i32, rpc_proto::RemoteError>;
}

fn main() {}
