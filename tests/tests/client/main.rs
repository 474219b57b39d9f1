//! The blocking and the async client over real sockets, on both wires, against both hosts of the endpoint.

#[macro_use]
mod clients;

#[cfg(unix)]
mod balance;
mod calls;
mod concurrency;
mod connecting;
mod deadlines;
#[cfg(unix)]
mod example;
mod lab;
#[cfg(target_os = "linux")]
mod processes;
mod relay;
mod retries;
mod servers;
mod streams;
#[path = "../../../examples/tokio_server.rs"]
#[allow(dead_code, reason = "its `main` is not used")]
mod tokio_server;

/// Its name sorts first, so this second run goes on beside the first. It has many threads, as tests mostly wait.
#[test]
fn all_of_these_tests_pass_against_the_tokio_example() {
    // This test itself, one for a kind of socket that the example lacks, and those that use no `Host`.
    let skipped = ["against_the_tokio_example", "over_a_unix_socket", "to_a_thousand_servers", "balance::"];
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("--test-threads=4")
        .args(skipped.map(|name| format!("--skip={name}")))
        .env(servers::ON_TOKIO, "1")
        .output()
        .unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && report.contains("test calls::"), "{report}{errors}");
}
