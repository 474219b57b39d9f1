//! What `proxy` does with one call.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use metrics::{Gauge, Histogram, gauge, histogram};
use rpc_smol::wire::Target;
use rpc_smol::{Answer, AsyncClient, ErrorKind, Outcome, RawCall, RemoteError, RpcError};
use smol::future::FutureExt;

use crate::limiter::Limiter;

/// The fields of a caller context that a NameNode believes if they come from a user in `dfs.namenode.ip-proxy-users`.
const TRUSTED_FIELDS: [&str; 5] = ["clientIp:", "clientPort:", "clientId:", "clientCallId:", "realUser:"];

pub(crate) struct Relay {
    upstream: AsyncClient,
    limiter: Limiter,
    metrics: Metrics,
}

struct Metrics {
    waiting: Gauge,
    in_flight: Gauge,
    waits: Histogram,
}

impl Relay {
    pub(crate) fn new(upstream: AsyncClient, max_in_flight: usize) -> Arc<Self> {
        let metrics = Metrics {
            waiting: gauge!("trunkline_proxy_waiting"),
            in_flight: gauge!("trunkline_proxy_in_flight"),
            waits: histogram!("trunkline_proxy_wait_seconds"),
        };
        Arc::new(Self { upstream, limiter: Limiter::new(max_in_flight), metrics })
    }

    /// While it waits, a call is a future on a reader and holds no thread.
    pub(crate) async fn forward(self: Arc<Self>, call: RawCall) {
        let answer = self.answer(&call).await;
        call.reply(&answer.unwrap_or_else(|error| Err(error).into()));
    }

    /// Closes the upstream connections of a caller who has left.
    pub(crate) fn disconnect(&self, connection_id: u64) {
        self.upstream.with_lane(lane(connection_id)).close_lane();
    }

    async fn answer(&self, call: &RawCall) -> Result<Answer, RpcError> {
        let context = call.context();
        check_datanode(call.target(), context.peer())?;

        // One who acts for many users gets one share.
        let (user, started) = (context.user(), Instant::now());
        let name = user.real_user().or(user.claimed_name()).unwrap_or_default();
        let left = async {
            context.cancelled().await;
            Err(RpcError::new(ErrorKind::Cancelled, Outcome::NotRun))
        };
        self.metrics.waiting.increment(1);
        let permit = left.or(async { Ok(self.limiter.acquire(name).await) }).await;
        self.metrics.waiting.decrement(1);
        let _permit = permit?;
        self.metrics.waits.record(started.elapsed());

        let label = caller_context(context.peer(), context.metadata().caller_context());
        let lane = lane(context.connection_id());
        let answer = self
            .upstream
            .forwarding(context)
            .with_caller_context(&label)
            .with_lane(lane)
            .raw(call.target(), call.body().to_vec());
        // The call is seen through even if its caller leaves, since the daemon goes on working for it.
        self.metrics.in_flight.increment(1);
        let answer = answer.await;
        self.metrics.in_flight.decrement(1);
        Ok(answer)
    }
}

fn lane(connection_id: u64) -> u32 {
    connection_id as u32
}

/// The caller's address as Hadoop's routers pass it on, and then the caller's own fields but those that would forge it.
fn caller_context(peer: Option<SocketAddr>, own: Option<&str>) -> String {
    let address =
        peer.map(|peer| format!("clientIp:{},clientPort:{}", peer.ip().to_canonical(), peer.port()));
    let own = own.into_iter().flat_map(|own| own.split(','));
    let own = own.filter(|field| !TRUSTED_FIELDS.iter().any(|key| field.contains(key)));
    address.as_deref().into_iter().chain(own).collect::<Vec<_>>().join(",")
}

/// A NameNode records a DataNode under the address that its connection comes from, whatever the caller context says.
fn check_datanode(target: Target<'_>, peer: Option<SocketAddr>) -> Result<(), RpcError> {
    let is_remote = peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback());
    if is_remote && matches!(target, Target::Named { method: "registerDatanode", .. }) {
        let cause = "this is a proxy, under whose address the DataNode would be registered: connect it to the NameNode";
        return Err(RpcError::new(ErrorKind::Denied, Outcome::NotRun).with_detail(RemoteError::new(cause)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datanode_on_another_machine_cannot_register() {
        let engine = rpc_smol::method::Engine::Protobuf;
        let target = |method| Target::Named { engine, protocol: "", version: 1, method, methods_hash: 0 };
        let (local, remote) = ("127.0.0.1:9".parse().ok(), "192.0.2.1:9".parse().ok());
        assert!(check_datanode(target("registerDatanode"), remote).is_err());
        assert!(check_datanode(target("registerDatanode"), local).is_ok());
        assert!(check_datanode(target("getFileInfo"), remote).is_ok());
    }
}
