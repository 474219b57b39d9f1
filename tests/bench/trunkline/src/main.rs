//! Trunkline through its public API, on default settings. The variant is the system's name.

mod service;

use std::collections::VecDeque;
use std::fs;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use harness::{Lane, Result, Setup, Shape, Tls};
use rpc_smol::Server;
use rpc_std::security::tls::{ClientTls, ServerTls};
use rpc_std::{Batch, Client};
use service::{AsyncEchoService, EchoProxy, EchoService, Handler, JavaEchoProxy, JavaEchoService, Payload};

const BUSY_POLL: Duration = Duration::from_micros(50);

fn main() -> ExitCode {
    harness::main(serve, call)
}

fn serve(setup: &Setup) -> Result {
    let mut builder = match &*setup.variant {
        "trunkline-pool" => Server::builder().service(EchoService(Handler)),
        "trunkline-hadoop" => Server::builder().service(JavaEchoService(Handler)),
        "trunkline-busy-poll" => {
            Server::builder().async_service(AsyncEchoService(Handler)).busy_poll(BUSY_POLL)
        }
        _ => Server::builder().async_service(AsyncEchoService(Handler)),
    };
    if let Some(tls) = &setup.tls {
        builder = builder.secure(ServerTls::new(fs::read(tls.certificate())?, fs::read(tls.key())?)?);
    }
    let server = builder.bind(harness::LISTEN)?;
    harness::announce(server.local_addr().socket_addr().ok_or("the server is not on TCP")?);
    loop {
        std::thread::park();
    }
}

fn call(setup: &Setup, address: SocketAddr, connections: Vec<Vec<Lane>>) -> Result {
    let is_hadoop = setup.variant == "trunkline-hadoop";
    let mut builder = match &*setup.variant {
        "trunkline-hadoop" => Client::builder().hadoop(),
        "trunkline-busy-poll" => Client::builder().busy_poll(BUSY_POLL),
        _ => Client::builder(),
    };
    if let Some(tls) = &setup.tls {
        builder =
            builder.secure(ClientTls::with_roots(fs::read(tls.certificate())?)?.server_name(Tls::NAME)?);
    }
    let client = builder.connect(address)?;
    let lanes: Vec<_> = (0..)
        .zip(connections)
        .flat_map(|(number, lanes)| {
            let client = client.with_lane(number);
            lanes.into_iter().map(move |lane| (client.clone(), lane))
        })
        .collect();
    let java = |lane: &Lane| Payload { body: lane.request().clone() };
    match setup.load.shape {
        Shape::Stream => harness::on_threads(lanes, |(client, lane)| stream(&client, lane)),
        Shape::Upload => harness::on_threads(lanes, |(client, lane)| upload(&client, lane)),
        Shape::TwoWay => harness::on_threads(lanes, |(client, lane)| two_way(&client, lane)),
        Shape::Calls if lanes.len() > 1 && is_hadoop => pipeline(
            lanes,
            |client, lane| JavaEchoProxy::new(client).echo(java(lane)),
            |call| Ok(call.wait()?.body),
        ),
        Shape::Calls if lanes.len() > 1 => pipeline(
            lanes,
            |client, lane| EchoProxy::new(client).echo(lane.request()),
            |call| Ok(call.wait()?),
        ),
        Shape::Calls | Shape::Threads => harness::on_threads(lanes, |(client, mut lane)| {
            while lane.start() {
                match is_hadoop {
                    true => lane.finish(&JavaEchoProxy::new(&client).echo(java(&lane))?.body)?,
                    false => lane.finish(&EchoProxy::new(&client).echo(lane.request())?)?,
                }
            }
            Ok(())
        }),
    }
}

/// One thread keeps every lane in flight.
fn pipeline<C, R: AsRef<[u8]>>(
    lanes: Vec<(Client, Lane)>,
    start: impl Fn(&Batch, &Lane) -> C,
    wait: impl Fn(C) -> Result<R>,
) -> Result {
    let mut lanes: Vec<_> = lanes.into_iter().map(|(client, lane)| (client.batch(), lane)).collect();
    let mut waiting = VecDeque::new();
    for (client, lane) in &mut lanes {
        lane.start();
        waiting.push_back((start(client, lane), &*client, lane));
    }
    while let Some((call, client, lane)) = waiting.pop_front() {
        lane.finish(wait(call)?.as_ref())?;
        if lane.start() {
            waiting.push_back((start(client, lane), client, lane));
        }
    }
    Ok(())
}

fn stream(client: &Client, lane: Lane) -> Result {
    read(EchoProxy::new(client).repeat(lane.request().to_vec()), lane)
}

fn upload(client: &Client, mut lane: Lane) -> Result {
    let ((mut sender, total), mut sent) = (EchoProxy::new(client).store(), 0);
    while lane.start() {
        sender.send(lane.request())?;
        sent += lane.request().len() as u64;
        lane.count();
    }
    sender.end();
    if total.wait()? == sent { Ok(()) } else { Err("a part of the upload is missing".into()) }
}

fn two_way(client: &Client, lane: Lane) -> Result {
    let ((mut sender, items), body) = (EchoProxy::new(client).relay(), lane.request().to_vec());
    std::thread::spawn(move || while sender.send(&body).is_ok() {});
    read(items, lane)
}

fn read(
    mut items: impl Iterator<Item = std::result::Result<Vec<u8>, rpc_std::Error>>,
    mut lane: Lane,
) -> Result {
    while lane.start() {
        lane.finish(&items.next().ok_or("the stream ended")??)?;
    }
    Ok(())
}
