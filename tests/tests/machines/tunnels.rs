//! Pools that offer tunnels to an `Endpoint`, in seeded worlds whose connections are cut. One pool has another's id.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rpc_sans_io::callback::tunnels_methods::Offer;
use rpc_sans_io::callback::{AsyncTunnelsService, Offers, Tunnel, client_id};
use rpc_sans_io::endpoint::{Config, Connection, Endpoint, Event, ReadBuffers, Task};
use rpc_sans_io::method::Method;
use rpc_sans_io::pool::{Action, Item, Items, LinkId, Options, Pool, Request, Settings, Ticket};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{Instant, User};

const NOW: Instant = Instant::ZERO;
/// The secret that each client's id is made from, and the one that it has. The last has learned the first one's id.
const CLIENTS: [(u8, u8); 3] = [(1, 1), (2, 2), (1, 3)];

/// A client that sends back what comes through its tunnels, each byte plus its secret.
struct Client {
    pool: Pool<()>,
    secret: u8,
    connections: BTreeMap<LinkId, Connection>,
    /// Each offer, and whether it is in use.
    offers: Vec<(Ticket, Items, bool)>,
}

/// A tunnel in use, with the secret of its client and how many bytes have gone each way.
struct Dialled {
    tunnel: Tunnel,
    secret: u8,
    written: usize,
    read: usize,
}

impl Client {
    fn new((id, secret): (u8, u8)) -> Self {
        let pool = Pool::new(Settings::default(), client_id(&[id; 16]));
        Self { pool, secret, connections: BTreeMap::new(), offers: Vec::new() }
    }

    fn serve(&mut self) {
        if self.offers.iter().all(|&(_, _, is_used)| is_used) {
            let options = Arc::new(Options::new(vec![Address::Ip(([127, 0, 0, 1], 1).into())]));
            let request = Request::new::<Offer>(Dialect::Native, &([self.secret; 16],), options).unwrap();
            self.offers.push((self.pool.start(request, NOW), Items::default(), false));
        }
        self.offers.retain_mut(|(ticket, batch, is_used)| {
            let polled = self.pool.poll_items(*ticket, batch);
            while let Some(body) = batch.pop() {
                let (bytes, mut item) =
                    (Offer::decode_ok(Dialect::Native, body.unwrap()).unwrap(), Item::default());
                item.encode::<Offer>(&bytes.iter().map(|byte| byte.wrapping_add(self.secret)).collect())
                    .unwrap();
                assert!(self.pool.poll_send(ticket.sender(), &mut item).is_ready());
                *is_used = true;
            }
            !matches!(polled, Poll::Ready(Some(_)))
        });
    }

    /// Moves all bytes both ways.
    fn exchange<'a>(&mut self, endpoint: &'a Endpoint, tasks: &mut Vec<Task<'a>>) {
        self.pool.handle_timeout(NOW);
        while let Some(Action::Connect { link, .. }) = self.pool.poll_action() {
            self.pool.attach(link, ());
            self.pool.handle_connected(link, NOW);
            self.connections.insert(link, endpoint.accept(None, Waker::noop().clone(), NOW).unwrap());
        }
        for (&link, connection) in &mut self.connections {
            let buffers = &mut ReadBuffers::default();
            while let Some(chunk) =
                self.pool.poll_transmit(link, NOW).and_then(|(_, mut chunks)| chunks.next())
            {
                let count = chunk.len().min(1000);
                connection.read_buffer(buffers, NOW).unwrap().extend(&chunk[..count]);
                connection.handle_received(count, buffers, NOW);
                self.pool.handle_sent(link, count);
                while let Some(Event::Call(call)) = connection.poll_event(NOW) {
                    tasks.extend(endpoint.start(call, NOW));
                }
            }
            connection.handle_timeout(NOW);
            connection.transmit(|chunks| {
                let count = chunks[0].len().min(1000);
                self.pool.read_buffer(link).unwrap().1.extend(&chunks[0][..count]);
                self.pool.handle_received(link, count, NOW);
                Ok::<_, &str>(count)
            });
        }
    }

    fn cut(&mut self) {
        std::mem::take(&mut self.connections)
            .into_keys()
            .for_each(|link| self.pool.handle_error(link, "cut", NOW));
    }
}

impl Dialled {
    /// Gives whether the tunnel is still open.
    fn exchange(&mut self, cx: &mut Context<'_>, len: usize) -> bool {
        if self.written - self.read < 1000 {
            let bytes = Vec::from_iter((self.written..self.written + len).map(|index| index as u8));
            if let Poll::Ready(Some(count)) = self.tunnel.poll_write(cx, [&bytes[..]]) {
                self.written += count;
            }
        }
        let mut bytes = Vec::with_capacity(len);
        let polled = self.tunnel.poll_read(cx, &mut bytes);
        for byte in bytes {
            assert_eq!(
                byte,
                (self.read as u8).wrapping_add(self.secret),
                "a byte is lost, or another client's"
            );
            self.read += 1;
        }
        polled != Poll::Ready(0)
    }
}

#[test]
fn a_route_leads_only_to_its_own_client_across_cuts_and_nothing_is_left_behind() {
    let (cx, mut echoed, mut dials) = (&mut Context::from_waker(Waker::noop()), 0, 0);
    for seed in 0..20 {
        let (mut random, offers, mut config) =
            (fastrand::Rng::with_seed(seed), Offers::default(), Config::default());
        config.async_service(AsyncTunnelsService(offers.clone()));
        let endpoint = Endpoint::new(config, 1, || NOW).unwrap();
        let routes = [1, 2].map(|id| {
            let mut options = Options::new(Vec::new());
            offers.route(client_id(&[id; 16]), User::default(), &mut options);
            (options, id)
        });
        let (mut clients, mut tasks, mut dialled) =
            (CLIENTS.map(Client::new), Vec::new(), Vec::<Dialled>::new());
        for _ in 0..1000 {
            let client = &mut clients[random.usize(..3)];
            client.serve();
            client.exchange(&endpoint, &mut tasks);
            tasks.retain_mut(|task| Pin::new(task).poll(cx).is_pending());
            match random.u8(..40) {
                0 => client.cut(),
                1 if !dialled.is_empty() => drop(dialled.swap_remove(random.usize(..dialled.len()))),
                2..6 => {
                    let (route, secret) = &routes[random.usize(..2)];
                    if let Some(tunnel) = offers.dial(route.servers().next().unwrap()) {
                        dialled.push(Dialled { tunnel, secret: *secret, written: 0, read: 0 });
                        dials += 1;
                    }
                }
                // Each of these is forgotten again, and must take no other client's entry with it.
                _ => offers.route(
                    random.u128(..).to_le_bytes(),
                    User::default(),
                    &mut Options::new(Vec::new()),
                ),
            }
            dialled.retain_mut(|tunnel| {
                let before = tunnel.read;
                let is_open = tunnel.exchange(cx, random.usize(1..100));
                echoed += tunnel.read - before;
                is_open
            });
        }
        clients.iter_mut().for_each(Client::cut);
        tasks.retain_mut(|task| Pin::new(task).poll(cx).is_pending());
        dialled.retain_mut(|tunnel| (0..100).all(|_| tunnel.exchange(cx, 100)));
        let stats = endpoint.monitor().stats();
        assert_eq!(
            [tasks.len(), dialled.len(), stats.abandoned_calls, stats.bytes_held],
            [0; 4],
            "seed {seed}"
        );
    }
    assert!(dials > 200 && echoed > 100_000, "{dials} tunnels carried {echoed} bytes");
}
