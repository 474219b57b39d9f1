//! `trunkline check`.

use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use rpc_sans_io::schema::{Direction, Schema};
use rpc_std::Escaped;

use crate::description;
use crate::failure::Failure;
use crate::server::{Options, Server};

#[derive(Args)]
pub(crate) struct Check {
    /// The deployed release: a file from `list --save`, or a server's address
    old: String,
    /// The release to deploy, in the same way
    new: String,
    /// Also fails if a call that uses something new would fail against the old release
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    options: Options,
}

impl Check {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let changes = self.read(&self.old)?.changes_to(&self.read(&self.new)?);
        let mut report = String::new();
        for (direction, title) in [
            (Direction::OldClient, "old client, new server"),
            (Direction::NewClient, "new client, old server"),
        ] {
            let mut changes = changes.iter().filter(|change| change.direction == direction).peekable();
            report +=
                &format!("{title}:{}\n", if changes.peek().is_none() { " every call works" } else { "" });
            for change in changes {
                let verdict = if change.is_breaking { "breaks" } else { "note" };
                report +=
                    &format!("    {verdict:6} {}: {}\n", Escaped(&change.method), Escaped(&change.cause));
            }
        }
        // The verdict stands even if the output's reader has left.
        let printed = io::stdout().write_all(report.as_bytes());
        match changes.iter().filter(|change| change.is_breaking || self.strict).count() {
            0 => Ok(printed?),
            1 => Err(Failure::Verdict("1 change would make calls fail".into())),
            count => Err(Failure::Verdict(format!("{count} changes would make calls fail"))),
        }
    }

    /// A socket or a serial port is no regular file. A missing `.json` file is not taken for an address.
    fn read(&self, source: &str) -> Result<Schema, Failure> {
        if Path::new(source).is_file() || source.ends_with(".json") {
            return description::load(source.as_ref());
        }
        let server =
            Server { address: source.into(), options: self.options.clone(), hadoop: Default::default() };
        description::fetch(&server, &server.client()?)
    }
}
