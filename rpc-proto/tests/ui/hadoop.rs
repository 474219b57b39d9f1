use rpc_proto::service;

#[service(wires(native, writable))]
trait OneWay {
    #[one_way]
    fn get(&self);
}

#[service(wires(protobuf))]
trait Stream {
    fn get(&self) -> impl Iterator<Item = Result<u8, ()>>;
}

#[service(wires(protobuf))]
trait TwoMessages {
    fn get(&self, a: (), b: ()) -> Result<(), ()>;
}

#[service(wires(protobuf))]
trait Overloads {
    fn get(&self, a: ()) -> Result<(), ()>;
    #[java_name = "get"]
    fn fetch(&self, a: ()) -> Result<(), ()>;
}

fn main() {}
