//! A scheduler in two releases. Each handler writes down what it was given.

use std::sync::{Arc, Mutex};

use rpc_smol::{Server, ServerBuilder};

#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// Gives how many lines there are now.
    fn note(&self, line: String) -> usize {
        let mut lines = self.0.lock().unwrap();
        lines.push(line);
        lines.len()
    }

    pub(crate) fn old_server(&self) -> ServerBuilder {
        Server::builder().service(old::SchedulerService(self.clone()))
    }

    pub(crate) fn new_server(&self) -> ServerBuilder {
        Server::builder().service(new::SchedulerService(self.clone()))
    }
}

pub(crate) fn bind(builder: ServerBuilder) -> Server {
    builder.bind("127.0.0.1:0").unwrap()
}

pub(crate) mod old {
    use rpc_smol::{message, service};

    #[message]
    #[derive(Debug, PartialEq)]
    pub(crate) struct Job {
        pub(crate) name: String,
        pub(crate) cores: u8,
    }

    #[message]
    #[derive(Debug, PartialEq)]
    pub(crate) enum Refusal {
        Empty,
        TooLarge { most: u8 },
    }

    #[service]
    pub(crate) trait Scheduler {
        #[at_most_once]
        fn submit(&self, job: Job) -> Result<u32, Refusal>;
        /// The job at each index has that many cores, modulo `wrap`.
        fn watch(&self, count: u32, wrap: u32) -> impl Iterator<Item = Result<Job, Refusal>>;
        #[one_way]
        fn report(&self, load: u16);
        fn retyped(&self, id: u32) -> Result<(), ()>;
    }

    pub(crate) fn job(name: &str, cores: u8) -> Job {
        Job { name: name.into(), cores }
    }

    impl Scheduler for super::Log {
        fn submit(&self, job: Job) -> Result<u32, Refusal> {
            match job.cores {
                0 => Err(Refusal::Empty),
                65.. => Err(Refusal::TooLarge { most: 64 }),
                _ => Ok(self.note(format!("old {} {}", job.name, job.cores)) as u32),
            }
        }

        fn watch(&self, count: u32, wrap: u32) -> impl Iterator<Item = Result<Job, Refusal>> {
            (0..count).map(move |index| Ok(job("job", (index % wrap) as u8))).chain([Err(Refusal::Empty)])
        }

        fn report(&self, load: u16) {
            self.note(format!("old load {load}"));
        }

        fn retyped(&self, id: u32) -> Result<(), ()> {
            self.note(format!("old retyped {id}"));
            Ok(())
        }
    }
}

pub(crate) mod new {
    use rpc_smol::{message, service};

    #[message]
    #[derive(Debug, PartialEq)]
    pub(crate) struct Job {
        #[serde(alias = "cores")]
        pub(crate) threads: u32,
        pub(crate) note: Option<String>,
        pub(crate) name: String,
    }

    #[message]
    #[derive(Debug, PartialEq)]
    pub(crate) enum Refusal {
        Reserved,
        TooLarge { most: u32 },
        Empty,
    }

    #[service]
    pub(crate) trait Scheduler {
        #[at_most_once]
        fn submit(&self, job: Job, #[serde(default)] dry_run: bool) -> Result<u64, Refusal>;
        fn watch(&self, wrap: u32, count: u32) -> impl Iterator<Item = Result<Job, Refusal>>;
        #[one_way]
        fn report(&self, zone: Option<u8>, load: u32);
        fn retyped(&self, id: String) -> Result<(), ()>;
        #[one_way]
        fn added(&self);
    }

    pub(crate) fn job(name: &str, threads: u32) -> Job {
        Job { name: name.into(), threads, note: None }
    }

    impl Scheduler for super::Log {
        fn submit(&self, job: Job, dry_run: bool) -> Result<u64, Refusal> {
            match job.threads {
                0 => Err(Refusal::Empty),
                13 => Err(Refusal::Reserved),
                65.. => Err(Refusal::TooLarge { most: 64 }),
                _ => Ok(self.note(format!("new {} {} {dry_run}", job.name, job.threads)) as u64),
            }
        }

        fn watch(&self, wrap: u32, count: u32) -> impl Iterator<Item = Result<Job, Refusal>> {
            let noted = move |index| Job { note: Some("x".repeat(100)), ..job("job", index % wrap) };
            (0..count).map(noted).map(Ok).chain([Err(Refusal::Empty)])
        }

        fn report(&self, zone: Option<u8>, load: u32) {
            self.note(format!("new load {load} {zone:?}"));
        }

        fn retyped(&self, id: String) -> Result<(), ()> {
            self.note(format!("new retyped {id}"));
            Ok(())
        }

        fn added(&self) {}
    }
}
