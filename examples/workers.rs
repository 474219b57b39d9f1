//! A master, and workers that dial in and have no port of their own.
//!
//! The master calls each worker with a job. The worker streams its log and uploads its result. One worker is killed
//! in the middle of a job, which goes to another. Each worker is a process that runs this program again.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rpc_smol::{Callbacks, Context, RemoteError, Server, Upload, service};
use rpc_std::Client;

type Failure = Box<dyn std::error::Error + Send + Sync>;

const WORKERS: usize = 3;
const JOBS: u64 = 12;
/// The first worker that gets this job is killed.
const FATAL_JOB: u64 = 5;
const SQUARES_PER_JOB: u64 = 20_000;
const PATIENCE: Duration = Duration::from_secs(30);

#[service]
trait Master {
    /// Asks for jobs.
    fn join(&self, context: &Context, number: usize) -> Result<(), RemoteError>;
    /// Takes a job's result, which counts only if it is complete.
    fn store(&self, job: u64, squares: Upload<u64>) -> Result<(), RemoteError>;
}

#[service]
trait Worker {
    /// Runs a job, and gives its log.
    fn run(&self, job: u64) -> impl Iterator<Item = Result<String, RemoteError>>;
}

fn main() -> Result<(), Failure> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [] => master(),
        [address, number] => worker(address, number.parse()?),
        _ => Err("this program takes no arguments".into()),
    }
}

fn squares(job: u64) -> impl Iterator<Item = u64> {
    (job * SQUARES_PER_JOB..(job + 1) * SQUARES_PER_JOB).map(|number| number * number)
}

struct Board {
    callbacks: Callbacks,
    joined: mpsc::Sender<(usize, WorkerProxy<Client>)>,
    results: Arc<Mutex<BTreeMap<u64, Vec<u64>>>>,
}

impl Master for Board {
    fn join(&self, context: &Context, number: usize) -> Result<(), RemoteError> {
        self.joined.send((number, WorkerProxy::new(self.callbacks.client(context)))).map_err(RemoteError::new)
    }

    fn store(&self, job: u64, squares: Upload<u64>) -> Result<(), RemoteError> {
        // An upload that is cut ends in an error, so half a result is never stored.
        let squares = squares.collect::<Result<_, _>>()?;
        self.results.lock().unwrap().insert(job, squares);
        Ok(())
    }
}

fn master() -> Result<(), Failure> {
    let (callbacks, (joined, joiners), results) = (Callbacks::new()?, mpsc::channel(), Arc::default());
    let board = Board { callbacks: callbacks.clone(), joined, results: Arc::clone(&results) };
    let server = Server::builder().callbacks(&callbacks).service(MasterService(board)).bind("127.0.0.1:0")?;

    let spawn = |number: usize| {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([server.local_addr().to_string(), number.to_string()]).stdin(Stdio::piped()).spawn()
    };
    let processes = Mutex::new((0..WORKERS).map(spawn).collect::<Result<Vec<Child>, _>>()?);
    let workers = (0..WORKERS).map(|_| joiners.recv_timeout(PATIENCE)).collect::<Result<Vec<_>, _>>()?;

    let (jobs, fatal_job) = (Mutex::new(Vec::from_iter((0..JOBS).rev())), Mutex::new(Some(FATAL_JOB)));
    let next_job = || jobs.lock().unwrap().pop();
    let keep_busy = |&(number, ref worker): &(usize, WorkerProxy<Client>)| {
        while let Some(job) = next_job() {
            for line in worker.run(job) {
                match line {
                    Ok(line) => println!("worker {number}: {line}"),
                    Err(error) => {
                        println!("worker {number} has failed, and job {job} goes to another: {error}");
                        jobs.lock().unwrap().push(job);
                        return false;
                    }
                }
                if fatal_job.lock().unwrap().take_if(|fatal| *fatal == job).is_some() {
                    processes.lock().unwrap()[number].kill().expect("cannot kill a worker");
                }
            }
        }
        true
    };
    let mut alive = Vec::from_iter(&workers);
    while !alive.is_empty() && !jobs.lock().unwrap().is_empty() {
        alive = thread::scope(|scope| {
            let threads =
                Vec::from_iter(alive.iter().map(|&it| scope.spawn(move || keep_busy(it).then_some(it))));
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        });
    }

    for mut process in processes.into_inner().unwrap() {
        // This closes the worker's input, which tells it to stop.
        process.wait()?;
    }
    let expected = BTreeMap::from_iter((0..JOBS).map(|job| (job, Vec::from_iter(squares(job)))));
    if *results.lock().unwrap() != expected || alive.len() != WORKERS - 1 {
        return Err("a result is missing or wrong, or the wrong number of workers has failed".into());
    }
    println!("all {JOBS} results are right");
    Ok(())
}

struct Squarer {
    master: MasterProxy<Client>,
}

impl Worker for Squarer {
    fn run(&self, job: u64) -> impl Iterator<Item = Result<String, RemoteError>> {
        let compute = move || {
            // This stands for real work.
            thread::sleep(Duration::from_millis(200));
            let (mut sender, stored) = self.master.store(job);
            // If a send fails, the call's result says why.
            if squares(job).all(|square| sender.send(&square).is_ok()) {
                sender.end();
            }
            stored.wait()?;
            Ok(format!("job {job} is stored"))
        };
        std::iter::once(Ok(format!("job {job} has started"))).chain(std::iter::once_with(compute))
    }
}

fn worker(master: &str, number: usize) -> Result<(), Failure> {
    let client = Client::connect(master)?;
    let master = MasterProxy::new(client.clone());
    let services = Server::builder().service(WorkerService(Squarer { master: master.clone() })).start()?;
    services.offer(&client)?.wait(PATIENCE)?;
    master.join(number)?;
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
