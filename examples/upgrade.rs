//! Upgrades a server under a running client of the old release: `cargo run --example upgrade`.
//!
//! Each module stands for one release of the crate that defines the service.

use rpc_smol::Server;
use rpc_std::Client;

mod release_1 {
    use rpc_smol::{message, service};

    #[message]
    pub(crate) struct Job {
        pub(crate) name: String,
        pub(crate) cores: u8,
    }

    #[message]
    #[derive(Debug)]
    pub(crate) struct Receipt {
        pub(crate) queue: String,
    }

    #[service]
    pub(crate) trait Scheduler {
        #[idempotent]
        fn submit(&self, job: &Job) -> Result<Receipt, rpc_smol::RemoteError>;
    }

    pub(crate) struct Handler;

    impl Scheduler for Handler {
        fn submit(&self, job: &Job) -> Result<Receipt, rpc_smol::RemoteError> {
            println!("release 1 runs {} on {} cores", job.name, job.cores);
            Ok(Receipt { queue: "default".into() })
        }
    }
}

/// It renames and widens a field, and adds a field, an argument and a part of the result.
mod release_2 {
    use rpc_smol::{message, service};

    #[message]
    pub(crate) struct Job {
        name: String,
        #[serde(alias = "cores")]
        threads: u32,
        memory_mib: Option<u64>,
    }

    #[message]
    pub(crate) struct Receipt {
        #[serde(default)]
        position: u32,
        queue: String,
    }

    #[service]
    pub(crate) trait Scheduler {
        #[idempotent]
        fn submit(
            &self,
            job: &Job,
            #[serde(default)] dry_run: bool,
        ) -> Result<Receipt, rpc_smol::RemoteError>;
    }

    pub(crate) struct Handler;

    impl Scheduler for Handler {
        fn submit(&self, job: &Job, dry_run: bool) -> Result<Receipt, rpc_smol::RemoteError> {
            let Job { name, threads, memory_mib } = job;
            println!("release 2 runs {name} on {threads} threads, memory {memory_mib:?}, dry run {dry_run}");
            Ok(Receipt { position: 1, queue: "batch".into() })
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server =
        Server::builder().service(release_1::SchedulerService(release_1::Handler)).bind("127.0.0.1:0")?;
    let address = server.local_addr().to_string();
    let scheduler = release_1::SchedulerProxy::new(Client::connect(&address)?);
    let job = release_1::Job { name: "backup".into(), cores: 4 };
    println!("the old client gets {:?}", scheduler.submit(&job)?);

    server.shutdown();
    let _server =
        Server::builder().service(release_2::SchedulerService(release_2::Handler)).bind(&address)?;

    let receipt = scheduler.submit(&job)?;
    println!("the old client gets {receipt:?}");
    assert_eq!(receipt.queue, "batch");
    Ok(())
}
