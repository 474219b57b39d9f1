//! Which client each offer belongs to, and the address by which the server's own pool calls that client.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use alloc::{format, vec};

use rpc_proto::__private::Stream;
use rpc_proto::wire::ClientId;
use rpc_proto::{AsyncUpload, Context, User};

use super::tunnel::{Outgoing, Shared};
use super::{AsyncTunnels, Refusal, Tunnel, client_id};
use crate::endpoint::sync::Mutex;
use crate::pool::Options;
use crate::transport::Address;

/// The offers that a server has. Serve it as `AsyncTunnelsService(offers)`. Clones share it.
#[derive(Clone, Default)]
pub struct Offers(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    addresses: BTreeMap<Identity, Address>,
    clients: BTreeMap<Address, Client>,
    /// How many addresses have ever been made, so that none is used twice.
    count: u64,
    /// At how many clients those that nothing refers to are next forgotten.
    sweep_at: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    client: ClientId,
    user: Option<Box<str>>,
    real_user: Option<Box<str>>,
    is_proven: bool,
}

struct Client {
    /// Its list of servers is shared by every handle to this client, which keeps the entry.
    route: Options,
    /// The connection that its tunnels are on.
    connection: u64,
    unused: Option<Arc<Shared>>,
    in_use: Vec<Arc<Shared>>,
}

impl Offers {
    /// Makes calls with `options` go to this client, whichever connection it has when they are sent.
    pub fn route(&self, client: ClientId, user: User<'_>, options: &mut Options) {
        options.share_servers(&self.0.lock().client(client, user).route);
    }

    /// Takes the tunnel that is on offer at an address from [`route`](Self::route), if there is one.
    pub fn dial(&self, address: &Address) -> Option<Tunnel> {
        let mut state = self.0.lock();
        let client = state.clients.get_mut(address)?;
        let tunnel = client.unused.take().filter(|tunnel| tunnel.is_open())?;
        client.in_use.retain(|tunnel| tunnel.is_open());
        client.in_use.push(tunnel.clone());
        Some(Tunnel::new(tunnel))
    }
}

impl AsyncTunnels for Offers {
    fn offer(
        &self,
        context: &Context<'_>,
        secret: [u8; 16],
        bytes: AsyncUpload<Vec<u8>>,
    ) -> impl Stream<Item = Result<Vec<u8>, Refusal>> + use<'_> {
        let (tunnel, connection) = (Shared::new(bytes), context.connection_id());
        let id = client_id(&secret);
        if context.client_id() != Some(id) {
            tunnel.close(Some(Refusal::WrongSecret));
            return Outgoing(tunnel);
        }
        let mut state = self.0.lock();
        let client = state.client(id, context.user());
        let (closed, refusal) = if connection < client.connection && client.has_tunnels() {
            // It was delayed on a connection that the client has given up since.
            (vec![tunnel.clone()], None)
        } else {
            // Otherwise it only follows an offer that is now in use.
            let starts_afresh = core::mem::replace(&mut client.connection, connection) != connection
                || client.unused.as_ref().is_some_and(|tunnel| tunnel.is_open());
            let mut closed = if starts_afresh { core::mem::take(&mut client.in_use) } else { Vec::new() };
            closed.extend(client.unused.replace(tunnel.clone()));
            (closed, Some(Refusal::Replaced))
        };
        drop(state);
        closed.iter().for_each(|tunnel| tunnel.close(refusal));
        Outgoing(tunnel)
    }
}

impl State {
    fn client(&mut self, id: ClientId, user: User<'_>) -> &mut Client {
        if self.clients.len() >= self.sweep_at {
            self.clients.retain(|_, client| client.route.are_servers_shared() || client.has_tunnels());
            self.addresses.retain(|_, address| self.clients.contains_key(address));
            self.sweep_at = 2 * self.clients.len() + 16;
        }
        let identity = Identity {
            client: id,
            user: user.claimed_name().map(Box::from),
            real_user: user.real_user().map(Box::from),
            is_proven: user.proof().is_some(),
        };
        let address = self.addresses.entry(identity).or_insert_with(|| {
            self.count += 1;
            Address::Name { host: format!("client-{}", self.count), port: 0 }
        });
        self.clients.entry(address.clone()).or_insert_with(|| Client {
            route: Options::new(vec![address.clone()]),
            connection: 0,
            unused: None,
            in_use: Vec::new(),
        })
    }
}

impl Client {
    fn has_tunnels(&self) -> bool {
        self.unused.iter().chain(&self.in_use).any(|tunnel| tunnel.is_open())
    }
}

impl core::fmt::Debug for Offers {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Offers").field("clients", &self.0.lock().clients.len()).finish()
    }
}
