//! Arguments by reference, and results behind an alias.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rpc_proto::method::Method;
use rpc_proto::wire::Dialect;
use rpc_proto::{RemoteError, message, service};

use crate::loopback::{asynchronous, blocking};

/// It is not `Clone`, so it can only have been lent.
#[message]
#[derive(prost::Message)]
struct Job {
    #[prost(uint32, required, tag = 1)]
    size: u32,
}

type Result<T, E = RemoteError> = std::result::Result<T, E>;
type Count = Result<usize>;

#[service]
trait Queue {
    fn submit(&self, job: &Job, others: &[Job], log: &Path, key: &[u8; 64]) -> Result<String>;
    fn measure(
        &self,
        shared: Rc<str>,
        either: Cow<'_, str>,
        #[message(serde)] json: &serde_json::Value,
    ) -> Count;
    fn sizes(&self, jobs: &[Job]) -> impl Iterator<Item = Result<u32>>;
}

#[service(wires(protobuf), java_messages = "Protos")]
trait Java {
    fn double(&self, job: &Job) -> Result<Job>;
}

struct Handler;

impl Queue for Handler {
    fn submit(&self, job: &Job, others: &[Job], log: &Path, key: &[u8; 64]) -> Result<String> {
        Ok(format!("{} {} {} {}", job.size, others[1].size, log.display(), key[63]))
    }

    fn measure(&self, shared: Rc<str>, either: Cow<'_, str>, json: &serde_json::Value) -> Count {
        Ok(shared.len() + either.len() + json["text"].as_str().map_or(0, str::len))
    }

    fn sizes(&self, jobs: &[Job]) -> impl Iterator<Item = Result<u32>> + use<'_> {
        jobs.iter().map(|job| Ok(job.size)).collect::<Vec<_>>().into_iter()
    }
}

impl AsyncJava for Handler {
    async fn double(&self, job: &Job) -> Result<Job> {
        Ok(Job { size: job.size * 2 })
    }
}

#[test]
fn arguments_may_be_references_and_results_an_alias() {
    let queue = QueueProxy::new(blocking(QueueService(Handler), Dialect::Native));
    let jobs = [Job { size: 1 }, Job { size: 2 }];
    assert_eq!(queue.submit(&Job { size: 7 }, &jobs, "/log".as_ref(), &[9; 64]).unwrap(), "7 2 /log 9");
    assert_eq!(queue.measure("a".into(), "bc".into(), &serde_json::json!({"text": "def"})), Ok(6));
    let java = JavaProxy::new(asynchronous(AsyncJavaService(Handler), Dialect::Hadoop));
    assert_eq!(java.double(&jobs[1]).unwrap().size, 4);
}

#[test]
fn a_reference_and_an_alias_have_the_names_of_the_plain_types() {
    #[service(name = "Queue")]
    trait ByValue {
        fn submit(
            &self,
            job: Job,
            others: Vec<Job>,
            log: PathBuf,
            key: [u8; 64],
        ) -> Result<String, RemoteError>;
    }
    #[service(name = "Java", wires(protobuf), java_messages = "Protos")]
    trait Plain {
        fn double(&self, job: Job) -> Result<Job, RemoteError>;
    }
    assert_eq!(queue_methods::Submit::INFO.key, by_value_methods::Submit::INFO.key);
    assert_eq!(java_methods::Double::INFO.java, plain_methods::Double::INFO.java);
}
