//! What an endpoint does when its host misuses it.

use std::task::Waker;
use std::time::Duration;

use rpc_sans_io::client::{self, Client};
use rpc_sans_io::endpoint::{Config, Endpoint, Event, ReadBuffers};
use rpc_sans_io::wire::{Hello, Inbox, Native};
use rpc_sans_io::{ErrorKind, Fixed, Instant, Outcome, service};

#[service]
trait Bell {
    fn ring(&self) -> Result<(), ()>;
}

struct Handler;

impl AsyncBell for Handler {
    async fn ring(&self) -> Result<(), ()> {
        Ok(())
    }
}

#[test]
fn an_async_call_that_is_given_to_run_is_refused_with_the_cause() {
    let (mut config, mut buffers, now) = (Config::default(), ReadBuffers::default(), Instant::ZERO);
    config.async_service(AsyncBellService(Handler));
    let endpoint = Endpoint::new(config, 1, move || now).unwrap();
    let mut connection = endpoint.accept(None, Waker::noop().clone(), now).unwrap();

    let (mut client, mut requests) = (Client::<_, (), Fixed<1>>::new(Native, [7; 16]), Vec::new());
    client.open(Hello::default(), &mut requests).unwrap();
    client.call::<bell_methods::Ring>(&(), now, Duration::from_secs(1), (), &mut requests).unwrap();
    connection.read_buffer(&mut buffers, now).unwrap().extend(&requests);
    connection.handle_received(requests.len(), &mut buffers, now);
    let Some(Event::Call(call)) = connection.poll_event(now) else { panic!("no call was admitted") };
    endpoint.run(call, now).0.flush();

    let (mut replies, mut ending) = (Inbox::<Vec<u8>>::default(), None);
    connection.transmit(|chunks| std::io::Result::Ok(replies.extend(&chunks.concat())));
    while let Some(event) = client.handle_input(now, &mut replies, &mut requests) {
        if let client::Event::Ended { ended, .. } = event {
            ending = ended.err();
        }
    }
    let error = ending.expect("the call did not fail");
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unsupported, Outcome::NotRun));
    assert!(error.to_string().contains("Endpoint::start"), "{error}");
}
