use rpc_proto::service;

#[service]
struct NotATrait;

#[service]
trait Generic<T> {}

#[service]
trait Supertrait: Clone {}

#[service]
unsafe trait Unsafe {}

#[service]
trait Constant {
    const LIMIT: u8;
}

#[service(title = "a")]
trait UnknownOption {}

#[service(version = 1, version = 2)]
trait RepeatedOption {}

#[service(name = Calc)]
trait UnquotedName {}

#[service(name = "")]
trait EmptyName {}

#[service(version = "1")]
trait QuotedVersion {}

#[service(wires(json))]
trait UnknownWire {}

#[service(wires())]
trait NoWire {}

#[service(wires(writable, protobuf))]
trait TwoEngines {}

fn main() {}
