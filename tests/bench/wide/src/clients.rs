//! Small calls through each kind of client.

use std::collections::VecDeque;

use harness::Result;
use rpc_smol::AsyncClient;
use rpc_std::method::Method;
use rpc_std::{Client, Pending, RemoteError};

use crate::server::Server;
use crate::service::CalcProxy;
use crate::{check, heading, row, time};

const CALLS: usize = 2048;

pub fn run() -> Result {
    let directory = tempfile::tempdir()?;
    let (tcp, unix) =
        (Server::start(harness::LISTEN)?, Server::start(directory.path().join("socket").display())?);
    let (client, hadoop) =
        (Client::connect(&tcp.address)?, Client::builder().hadoop().connect(&tcp.address)?);
    let (over_unix, asynchronous) = (Client::connect(&unix.address)?, AsyncClient::connect(&tcp.address)?);
    let (runtime, executor) = (tokio::runtime::Builder::new_current_thread().build()?, smol::Executor::new());

    heading(&["`add`: time per call", "1 in flight", "128 in flight"]);
    let both = |run: &dyn Fn(usize) -> Result<f64>| [run(1), run(128)];
    for (name, client) in
        [("`batch`", &client), ("`batch`, Hadoop's wire", &hadoop), ("`batch`, Unix socket", &over_unix)]
    {
        let calc = CalcProxy::new(client.batch());
        row(name, both(&|width| window(width, CALLS, |a| calc.add(a, 1))))?;
    }
    let (batch, pipelined) = (CalcProxy::new(client.batch()), CalcProxy::new(client.pipelined()));
    row("`batch`, at most once", both(&|width| window(width, CALLS, |a| batch.add_once(a, 1))))?;
    row("`pipelined`", both(&|width| window(width, CALLS, |a| pipelined.add(a, 1))))?;
    let task = |width| add_in_turn(asynchronous.clone(), CALLS / width);
    row(
        "async, under smol",
        both(&|width| {
            time(|| {
                let tasks: Vec<_> = (0..width).map(|_| executor.spawn(task(width))).collect();
                smol::block_on(executor.run(async {
                    for task in tasks {
                        task.await?;
                    }
                    Ok(CALLS)
                }))
            })
        }),
    )?;
    row(
        "async, under tokio",
        both(&|width| {
            time(|| {
                let tasks: Vec<_> = (0..width).map(|_| runtime.spawn(task(width))).collect();
                runtime.block_on(async {
                    for task in tasks {
                        task.await??;
                    }
                    Ok(CALLS)
                })
            })
        }),
    )?;

    heading(&["One thread, a handler that waits 100 ms", "1 in flight", "5,000 in flight"]);
    row(
        "`pipelined`",
        [(1, 1), (5000, 20_000)].map(|(width, calls)| window(width, calls, |a| pipelined.add_slowly(a, 1))),
    )?;

    heading(&["A new client and its first call", "TCP", "Unix socket"]);
    let first_call =
        |server: &Server| check(CalcProxy::new(Client::connect(&server.address)?).add(5, 6)?, 11).map(|()| 1);
    row("blocking", [&tcp, &unix].map(|server| time(|| first_call(server))))
}

pub fn connections() -> Result {
    let server = Server::start(harness::LISTEN)?;
    heading(&["Connections, one call on each", "time per call"]);
    [1, 10, 100, 1000, 10_000].into_iter().try_for_each(|count| {
        let client = Client::connect(&server.address)?;
        let lanes: Vec<_> =
            (0..count).map(|lane| CalcProxy::new(client.with_lane(lane as u32).batch())).collect();
        row(count, [window(count, CALLS.max(2 * count), |a| lanes[a as usize % count].add(a, 1))])
    })
}

/// Keeps `width` calls in flight.
fn window<M: Method<Ok = i32, Err = RemoteError>>(
    width: usize,
    calls: usize,
    start: impl Fn(i32) -> Pending<M>,
) -> Result<f64> {
    time(|| {
        let mut waiting = VecDeque::new();
        for a in 0..(calls + width) as i32 {
            if a >= width as i32 {
                let (call, sum): (Pending<M>, _) = waiting.pop_front().ok_or("no call is in flight")?;
                check(call.wait()?, sum)?;
            }
            waiting.extend((a < calls as i32).then(|| (start(a), a + 1)));
        }
        Ok(calls)
    })
}

async fn add_in_turn(client: AsyncClient, calls: usize) -> Result {
    let calc = CalcProxy::new(client);
    for a in 0..calls as i32 {
        check(calc.add(a, 1).await?, a + 1)?;
    }
    Ok(())
}
