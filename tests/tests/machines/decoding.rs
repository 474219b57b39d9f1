//! Messages that must be refused: changed types, and small ones that would cost much.

use rpc_sans_io::client::Event;
use rpc_sans_io::method::Method;
use rpc_sans_io::serve::Service;
use rpc_sans_io::server::{self, Server};
use rpc_sans_io::wire::{Buffer, CallHeader, Hello, Inbox, Native};
use rpc_sans_io::{ErrorKind, Fixed, Instant, Outcome, RemoteError, RpcError, message, service};

use crate::pair::{SECOND, scenarios};

type Client = rpc_sans_io::client::Client<Native, (), Fixed<1>>;

/// A module with one definition of `Shop`.
macro_rules! shop {
    ($module:ident { $($field:ident)* } { $($variant:ident)* }) => {
        mod $module {
            use super::*;

            #[message]
            pub(super) struct Order { $(pub(super) $field: u32,)* pub(super) speed: Speed }

            #[message]
            pub(super) enum Speed { $($variant,)* }

            #[service]
            pub(super) trait Shop {
                fn buy(&self, order: Order) -> Result<u32, RemoteError>;
                fn count(&self, units: Vec<()>) -> Result<u32, RemoteError>;
                fn nest(&self, lists: Vec<Vec<Vec<Vec<u64>>>>) -> Result<u32, RemoteError>;
            }
        }
    };
}

shop!(served { from to } { Slow Fast });
shop!(added { from to via } { Slow Fast });
shop!(swapped { to from } { Slow Fast });
shop!(reordered { from to } { Fast Slow });

struct Till;

impl served::Shop for Till {
    fn buy(&self, order: served::Order) -> Result<u32, RemoteError> {
        Ok(order.from)
    }

    fn count(&self, units: Vec<()>) -> Result<u32, RemoteError> {
        Ok(units.len() as u32)
    }

    fn nest(&self, lists: Vec<Vec<Vec<Vec<u64>>>>) -> Result<u32, RemoteError> {
        Ok(lists.len() as u32)
    }
}

/// One connection to `service`.
struct Session<S> {
    service: S,
    client: Client,
    server: Server<Native>,
    requests: Vec<u8>,
}

impl<S: Service> Session<S> {
    fn new(service: S) -> Self {
        let (mut client, mut requests) = (Client::new(Native, [1; 16]), Vec::new());
        client.open(Hello::default(), &mut requests).unwrap();
        Self { service, client, server: Server::new(Native, 1), requests }
    }

    fn call<M: Method<Ok = u32, Err = RemoteError>>(&mut self, args: M::Args<'_>) -> Result<u32, RpcError> {
        let mut body = Vec::new();
        M::encode_args(Native, &args, &mut body.writer()).unwrap();
        self.send::<M>(&body)
    }

    fn send<M: Method<Ok = u32, Err = RemoteError>>(&mut self, body: &[u8]) -> Result<u32, RpcError> {
        let header = CallHeader::new(1, M::INFO.target(Native).unwrap());
        self.client.send(header, Instant::ZERO, Instant::NEVER, (), &mut self.requests, |out| {
            out.put(body);
            Ok(())
        })?;
        let (mut inbox, mut replies) =
            (Inbox::new(std::mem::take(&mut self.requests)), Inbox::<Vec<u8>>::default());
        while let Some(event) = self.server.handle_input(&mut inbox, replies.buffer_mut()).unwrap() {
            if let server::Event::Call(call) = event {
                call.serve(&self.service, replies.buffer_mut());
            }
        }
        loop {
            let event = self.client.handle_input(Instant::ZERO, &mut replies, &mut self.requests);
            if let Event::Ended { ended, body, .. } = event.expect("the call got no answer") {
                return M::decode_reply(Native, ended, body).map_err(|error| match error {
                    rpc_sans_io::Error::Rpc(error) => error,
                    error => panic!("{error}"),
                });
            }
        }
    }
}

#[test]
fn a_changed_type_is_refused_by_name_and_other_methods_go_on() {
    let mut shop = Session::new(served::ShopService(Till));
    let refused = [
        shop.call::<added::shop_methods::Buy>((added::Order {
            from: 1,
            to: 2,
            via: 0,
            speed: added::Speed::Slow,
        },)),
        shop.call::<swapped::shop_methods::Buy>((swapped::Order {
            from: 1,
            to: 2,
            speed: swapped::Speed::Slow,
        },)),
        shop.call::<reordered::shop_methods::Buy>((reordered::Order {
            from: 1,
            to: 2,
            speed: reordered::Speed::Slow,
        },)),
    ];
    for error in refused.map(Result::unwrap_err) {
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::ChangedTypes, Outcome::NotRun));
        assert!(error.to_string().contains("Shop.buy"), "{error}");
    }
    assert_eq!(shop.call::<added::shop_methods::Count>((vec![(); 3],)), Ok(3));
    let order = served::Order { from: 1, to: 2, speed: served::Speed::Fast };
    assert_eq!(shop.call::<served::shop_methods::Buy>((order,)), Ok(1));
}

#[test]
fn huge_counts_are_refused_without_being_built() {
    let mut shop = Session::new(served::ShopService(Till));
    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x0f];
    let memory = allocation_counter::measure(|| {
        let units = shop.send::<served::shop_methods::Count>(&huge);
        let nested = shop.send::<served::shop_methods::Nest>(&huge.repeat(4));
        for error in [units.unwrap_err(), nested.unwrap_err()] {
            assert_eq!(error.outcome(), Outcome::NotRun, "{error}");
        }
    });
    assert!(memory.bytes_max < 8 << 20, "{memory:?}");
    assert_eq!(shop.call::<served::shop_methods::Count>((vec![(); 3],)), Ok(3));
}

scenarios! {
    fn a_server_refuses_a_huge_frame_by_its_length_alone(pair) {
        pair.hold(1, SECOND).unwrap();
        pair.exchange();
        pair.up.sent.writer().put(&[0x7f, 0xff, 0xff, 0x7f]);
        pair.exchange();
        assert_eq!(pair.server_failure.map(|failure| failure.kind), Some(ErrorKind::TooLarge));
        // As in Java, Hadoop's wire closes without a word.
        pair.cut();
        pair.run_timers();
        assert_eq!(pair.failure(1).1, Outcome::Unknown);
    }

    fn a_client_refuses_a_huge_frame_by_its_length_alone(pair) {
        pair.call::<crate::pair::calc_methods::Add>(2, (5, 6), SECOND).unwrap();
        pair.hold(1, SECOND).unwrap();
        pair.exchange();
        pair.down.sent.writer().put(&[0x7f, 0xff, 0xff, 0x7f]);
        pair.exchange();
        assert_eq!(pair.failure(1), (ErrorKind::TooLarge, Outcome::Unknown));
    }
}
