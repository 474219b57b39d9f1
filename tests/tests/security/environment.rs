//! The files and environment variables that credentials come from.

use std::process::Command;
use std::{env, thread};

const CHILD: &str = "TRUNKLINE_TEST_CHILD";

/// The path of a file in `tests/credentials`.
pub(crate) fn credential_path(name: &str) -> String {
    format!("{}/credentials/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn pem(name: &str) -> String {
    std::fs::read_to_string(credential_path(name)).unwrap()
}

/// Runs `test` with `variable` set. That takes a process of its own, which runs the calling test again.
pub(crate) fn with_variable(variable: &str, value: &str, test: impl FnOnce()) {
    with_variables(&[(variable, value)], test);
}

/// Like [`with_variable`]. No other variable names a user or a token.
pub(crate) fn with_variables(variables: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os(CHILD).is_some() {
        return test();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--include-ignored", thread::current().name().unwrap()]);
    for (variable, _) in
        env::vars().filter(|(name, _)| name.starts_with("HADOOP_") || name.starts_with("USER"))
    {
        command.env_remove(variable);
    }
    let output = command.env(CHILD, "1").envs(variables.iter().copied()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("ok. 1 passed"), "{text}{}", String::from_utf8_lossy(&output.stderr));
}

/// Runs `test` with a KDC of its own, Alice's ticket and the key of `nn/localhost`. It is given their directory.
#[cfg(feature = "kerberos")]
pub(crate) fn with_kdc(test: impl FnOnce(&str)) {
    use trunkline_tests::hadoop::Daemon;

    if env::var_os(CHILD).is_some() {
        return test(env::var("KRB5_CONFIG").unwrap().trim_end_matches("/krb5.conf"));
    }
    let name = thread::current().name().unwrap().replace("::", "-");
    let directory = format!("{}/kdc-{name}", env!("CARGO_TARGET_TMPDIR"));
    let _kdc =
        Daemon::start(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/hadoop/kdc")).arg(&directory));
    with_variable("KRB5_CONFIG", &format!("{directory}/krb5.conf"), || {});
}
