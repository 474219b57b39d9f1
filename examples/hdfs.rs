//! Lists, makes, removes and moves paths on a NameNode, or on the active one of several.
//!
//! ```sh
//! HADOOP_CONF_DIR=/etc/hadoop/conf cargo run --release --example hdfs -- hdfs://prod-ns ls /user
//! cargo run --release --example hdfs -- hdfs://nn1,hdfs://nn2 ls /user
//! cargo run --release --example hdfs --features kerberos -- --kerberos nn/_HOST hdfs://nn1 ls /user
//! ```

#[path = "hadoop/connection.rs"]
mod connection;
#[path = "hadoop/protocol.rs"]
mod protocol;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use connection::{Connection, configured};
use protocol::*;
use rpc_std::hadoop::Configuration;
use rpc_std::{Client, Escaped};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Calls a NameNode with a token from HADOOP_TOKEN_FILE_LOCATION or HADOOP_TOKEN, or a Kerberos ticket, or else
/// as HADOOP_USER_NAME or as you. It acts for HADOOP_PROXY_USER, if that is set. Nameservices and security come
/// from the site files in HADOOP_CONF_DIR.
#[derive(Parser)]
#[command(name = "hdfs")]
struct Options {
    /// hdfs://NAMESERVICE, hdfs:// for fs.defaultFS, a NameNode as HOST:PORT or hdfs://HOST[:PORT], or those of an HA cluster with commas between
    #[arg(value_name = "ADDR")]
    address: String,
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Lists directories: mode, owner, group, length and path
    Ls {
        #[arg(value_name = "PATH", value_parser = absolute, default_value = "/")]
        paths: Vec<String>,
    },
    /// Makes directories
    Mkdir {
        /// Makes missing parents too
        #[arg(short, long)]
        parents: bool,
        #[arg(value_name = "PATH", value_parser = absolute, required = true)]
        paths: Vec<String>,
    },
    /// Removes files and empty directories for good: there is no trash
    Rm {
        /// Removes directories with all that they hold
        #[arg(short, short_alias = 'R', long)]
        recursive: bool,
        #[arg(value_name = "PATH", value_parser = absolute, required = true)]
        paths: Vec<String>,
    },
    /// Renames a path, or moves several into the last, if that is a directory
    Mv {
        #[arg(value_name = "PATH", value_parser = absolute, required = true, num_args = 2..)]
        paths: Vec<String>,
    },
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Err(error) if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) => {
            eprintln!("hdfs: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run(options: Options) -> Result {
    let mut builder = configured!(Client::builder(), options.connection);
    // NameNodes share their retry cache, so even a delete may be sent again after a failover. A nameservice's
    // configuration says for how long.
    if Configuration::directory().is_none() || options.address.contains(',') {
        builder = builder.shared_retry_cache(Duration::from_secs(600));
    }
    let hdfs = Hdfs(NameNodeProxy::new(builder.connect(&options.address)?));
    match options.command {
        Command::Ls { paths } => paths.iter().try_for_each(|path| hdfs.list(path)),
        Command::Mkdir { parents, paths } => paths.iter().try_for_each(|path| hdfs.make(path, parents)),
        Command::Rm { recursive, paths } => paths.iter().try_for_each(|path| hdfs.remove(path, recursive)),
        Command::Mv { paths } => hdfs.rename(&paths[..paths.len() - 1], &paths[paths.len() - 1]),
    }
}

struct Hdfs(NameNodeProxy<Client>);

impl Hdfs {
    fn list(&self, path: &str) -> Result {
        let mut out = io::BufWriter::new(io::stdout().lock());
        let mut request = ListingRequest { path: path.into(), ..Default::default() };
        loop {
            let listing = self.0.get_listing(request.clone())?;
            let mut page = listing.page.ok_or_else(|| FsError::NotFound(path.into()))?;
            for entry in &page.entries {
                let path = join(path, &String::from_utf8_lossy(&entry.name));
                let [owner, group, path] = [&*entry.owner, &entry.group, &path].map(Escaped);
                writeln!(out, "{} {owner} {group} {:>12} {path}", mode(entry), entry.length)?;
            }
            match page.entries.pop() {
                Some(last) if page.remaining > 0 => request.start_after = last.name,
                _ => return Ok(out.flush()?),
            }
        }
    }

    fn make(&self, path: &str, create_parent: bool) -> Result {
        let permission = Permission { mode: 0o755 };
        let done = self.0.mkdirs(MkdirsRequest { path: path.into(), permission, create_parent })?;
        if done.result { Ok(()) } else { Err(format!("cannot make {}", Escaped(path)).into()) }
    }

    fn remove(&self, path: &str, recursive: bool) -> Result {
        if path == "/" {
            return Err("the root cannot be removed".into());
        }
        let done = self.0.delete(DeleteRequest { path: path.into(), recursive })?;
        if done.result { Ok(()) } else { Err(FsError::NotFound(path.into()).into()) }
    }

    fn rename(&self, sources: &[String], target: &str) -> Result {
        let status = self.0.get_file_info(FileInfoRequest { path: target.into() })?.status;
        let is_directory = status.is_some_and(|status| status.file_type() == FileType::Directory);
        if sources.len() > 1 && !is_directory {
            return Err(format!("{} is not a directory", Escaped(target)).into());
        }
        for from in sources {
            let name = from.rsplit('/').next().filter(|_| is_directory).unwrap_or_default();
            self.0.rename2(Rename2Request {
                from: from.clone(),
                to: join(target, name),
                overwrite: false,
            })?;
        }
        Ok(())
    }
}

/// Drops the doubled and trailing slashes that a NameNode refuses.
fn absolute(path: &str) -> std::result::Result<String, &'static str> {
    let rest = path.strip_prefix('/').ok_or("a path starts with /")?;
    Ok(rest.split('/').filter(|&name| name != ".").fold("/".into(), |path, name| join(&path, name)))
}

fn join(directory: &str, name: &str) -> String {
    let separator = if name.is_empty() || directory == "/" { "" } else { "/" };
    format!("{directory}{separator}{name}")
}

/// The type and permissions, as `ls -l` shows them.
fn mode(status: &Status) -> String {
    let has = |bit: usize| status.permission.mode >> bit & 1 == 1;
    let kind = match status.file_type() {
        FileType::Directory => 'd',
        FileType::File => '-',
        FileType::Symlink => 'l',
    };
    let letters = "rwxrwxrwx".chars().zip((0..9).rev()).map(|(letter, bit)| match has(bit) {
        true if bit == 0 && has(9) => 't',
        false if bit == 0 && has(9) => 'T',
        true => letter,
        false => '-',
    });
    std::iter::once(kind).chain(letters).collect()
}
