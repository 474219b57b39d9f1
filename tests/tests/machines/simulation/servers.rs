//! The host of an `Endpoint`: its pool of handlers and its timer, and how it starts and stops.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_sans_io::endpoint::{Call, CallQueue, Config, Endpoint, Limits, Placement, ReadBuffers};

use super::services::{AsyncEventsService, AsyncLedgerService, EventsService, Handler, LedgerService};
use super::tasks::Signal;
use super::{LATENCY, RETENTION, World};

pub(super) struct Server {
    pub(super) endpoint: Endpoint,
    pub(super) limits: Limits,
    pub(super) buffers: ReadBuffers,
    queue: CallQueue,
    queue_capacity: usize,
    idle_handlers: usize,
    /// How many handlers have run a call, and not yet flushed its connection.
    pub(super) unflushed: usize,
    /// A handler's thread is busy for this many delays with each call.
    slowness: u32,
    timer: Option<Instant>,
    /// Whether it has crashed, or had work left at the end of its grace period.
    pub(super) was_killed: bool,
}

impl World {
    pub(super) fn start_server(&mut self, port: usize) {
        if self.shares_cache && !self.servers.is_empty() {
            self.listening[port] = Some(0);
            return;
        }
        let (server, mut config) = (self.servers.len(), Config::default());
        let limits = self.random_limits();
        config.limits = limits.clone();
        let handler = Handler { runtime: self.runtime.clone(), server, port };
        match self.random.bool() {
            true => config.service(LedgerService(handler.clone())),
            false => config.async_service(AsyncLedgerService(handler.clone())),
        }
        match self.random.bool() {
            true => config.service(EventsService(handler)),
            false => config.async_service(AsyncEventsService(handler)),
        }
        let runtime = self.runtime.clone();
        let endpoint = Endpoint::new(config, self.random.u64(..), move || runtime.now()).unwrap();
        let queue_capacity = self.pick(&[4, 16, 1000]);
        let host = Server {
            queue: CallQueue::new(&endpoint, queue_capacity, self.one_in(3)),
            queue_capacity,
            endpoint,
            limits,
            buffers: ReadBuffers::default(),
            idle_handlers: self.pick(&[1, 2, 10]),
            slowness: self.pick(&[0, 1, 3]),
            unflushed: 0,
            timer: None,
            was_killed: false,
        };
        self.servers.push(host);
        self.listening[port] = Some(server);
        self.arm_endpoint(server);
    }

    fn random_limits(&mut self) -> Limits {
        let usual = Limits::default();
        Limits {
            max_frame: self.pick(&[256 << 10, usual.max_frame]),
            connection_calls: self.pick(&[8, 40, usual.connection_calls]),
            connection_bytes: self.pick(&[32 << 10, 256 << 10, usual.connection_bytes]),
            server_bytes: self.pick(&[128 << 10, 1 << 20, usual.server_bytes]),
            connections: self.pick(&[4, 20, 50, 50]),
            retry_cache_bytes: self.pick(&[8 << 10, 1 << 20, 1 << 20, usual.retry_cache_bytes]),
            retry_cache_time: RETENTION,
            stall_time: self.pick(&[Duration::from_secs(4), usual.stall_time]),
            idle_time: self.pick(&[Duration::from_secs(5), usual.idle_time]),
            ..usual
        }
    }

    /// Runs a call where it asks to be run. A thread of its own is a task too, since no handler here blocks.
    pub(super) fn dispatch(&mut self, server: usize, call: Call) {
        let host = &mut self.servers[server];
        if call.placement() == Placement::Pool {
            host.queue.push(call);
            if host.queue.len() >= host.queue_capacity {
                self.note("full queues");
            }
            let latency = self.latency();
            return self.after(latency, move |world| world.run_handler(server));
        }
        let (endpoint, runtime) = (host.endpoint.clone(), self.runtime.clone());
        let task = async move {
            if let Some(task) = endpoint.start(call, runtime.now()) {
                task.await;
            }
        };
        self.spawn(server, Box::pin(task));
    }

    /// A handler takes effect at once, and its reply is flushed when its thread is free again.
    fn run_handler(&mut self, server: usize) {
        let host = &mut self.servers[server];
        let Some(call) = (host.idle_handlers > 0).then(|| host.queue.pop()).flatten() else { return };
        host.idle_handlers -= 1;
        let (output, _) = host.endpoint.run(call, self.now);
        let spent = host.slowness * self.delay();
        self.servers[server].unflushed += 1;
        self.after(spent, move |world| {
            output.flush();
            let host = &mut world.servers[server];
            host.queue.charge(&output, spent, world.now);
            host.idle_handlers += 1;
            host.unflushed -= 1;
            world.run_handler(server);
        });
    }

    pub(super) fn arm_endpoint(&mut self, server: usize) {
        let host = &mut self.servers[server];
        let due = host.endpoint.poll_timeout(&self.runtime.waker(move || Signal::Endpoint(server)));
        if std::mem::replace(&mut host.timer, due) == due {
            return;
        }
        let Some(due) = due else { return };
        self.at(due, move |world| {
            if world.servers[server].timer.take_if(|timer| *timer == due).is_some() {
                world.servers[server].endpoint.handle_timeout(world.now);
                world.arm_endpoint(server);
            }
        });
    }

    pub(super) fn crash(&mut self, port: usize) {
        let Some(server) = self.stop_listening(port) else { return };
        self.note("crashes");
        for link in self.connections_of(server, port) {
            let reset = self.random.bool();
            self.drop_connection(link, reset);
        }
        self.kill(server);
    }

    pub(super) fn shut_down(&mut self, port: usize) {
        let Some(server) = self.stop_listening(port) else { return };
        let longest = self.pick(&[300, 20_000]);
        let (grace, mut links) = (self.up_to(longest), self.connections_of(server, port));
        links.iter().for_each(|&link| self.wake_connection(link));
        links.retain(|link| self.accepted.get_mut(link).unwrap().shut_down(grace, self.now));
        self.after(grace + LATENCY * 4, move |world| {
            let open = links.iter().find(|link| world.accepted.contains_key(link));
            assert_eq!(open, None, "a connection has outlived its grace period");
            if world.tasks.count(server) + world.servers[server].queue.len() == 0 {
                return world.note("clean shutdowns");
            }
            world.note("expired grace periods");
            world.kill(server);
        });
    }

    pub(super) fn stand_by(&mut self, port: usize) {
        self.runtime.is_standby[port].store(true, Relaxed);
        let time = self.up_to(3000);
        self.after(time, move |world| world.runtime.is_standby[port].store(false, Relaxed));
    }

    /// Another server takes the port after a while.
    fn stop_listening(&mut self, port: usize) -> Option<usize> {
        let server = self.listening[port].take()?;
        let pause = self.delay() * 3 + self.up_to(500);
        self.after(pause, move |world| world.start_server(port));
        Some(server)
    }

    /// Drops a server's calls, unless its endpoint serves other ports too.
    fn kill(&mut self, server: usize) {
        if !self.shares_cache {
            self.servers[server].was_killed = true;
            while self.servers[server].queue.pop().is_some() {}
            self.tasks.drop_all(server);
        }
    }

    fn connections_of(&self, server: usize, port: usize) -> Vec<usize> {
        let own =
            self.accepted.iter().filter(|(_, accepted)| (accepted.server, accepted.port) == (server, port));
        own.map(|(&link, _)| link).collect()
    }
}
