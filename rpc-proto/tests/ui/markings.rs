use rpc_proto::service;

#[service]
trait BothRepeats {
    #[idempotent]
    #[at_most_once]
    fn get(&self) -> Result<(), ()>;
}

#[service]
trait BothKinds {
    #[one_way]
    #[deferred]
    fn get(&self);
}

#[service]
trait WithValue {
    #[idempotent = false]
    fn get(&self) -> Result<(), ()>;
}

#[service]
trait OneWayResult {
    #[one_way]
    fn get(&self) -> Result<(), ()>;
}

#[service]
trait CancellableOneWay {
    #[cancellable] #[one_way]
    fn get(&self);
}

#[service]
trait RepeatedStream {
    #[idempotent]
    fn get(&self) -> impl Iterator<Item = Result<u8, ()>>;
}

#[service]
trait NumberAsName {
    #[java_name = 1]
    fn get(&self) -> Result<(), ()>;
}

#[service]
trait Conditional {
    #[cfg(unix)]
    fn get(&self) -> Result<(), ()>;
}

fn main() {}
