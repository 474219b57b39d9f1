//! The `trunkline` command, run as a user runs it, and the reflection that it rests on.

mod addresses;
mod calls;
mod check;
mod hadoop;
mod reflection;
mod services;
mod untrusted;
mod uploads;
mod values;

use std::fmt::Display;
use std::process::Command;

/// How a run of the command ended.
#[derive(Debug)]
struct Ran {
    status: i32,
    out: String,
    err: String,
}

fn command(verb: &str, address: impl Display, words: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    command.env_remove("TRUNKLINE_TOKEN").arg(verb).arg(address.to_string()).args(words);
    command
}

fn run(verb: &str, address: impl Display, words: &[&str]) -> Ran {
    Ran::of(&mut command(verb, address, words))
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().expect("a signal ended it"), out, err }
    }

    /// The output of a run that must have succeeded.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!((self.status, &*self.err), (0, ""), "{self:?}");
        self.out.trim_end().into()
    }

    #[track_caller]
    fn fails(self, status: i32, cause: &str) {
        assert!(self.status == status && self.err.contains(cause), "wanted {status} and `{cause}`: {self:?}");
    }
}
