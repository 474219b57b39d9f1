//! The four verbs against a well-behaved server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::services::{Calc2Service, Handler, serve};
use crate::{command, run};

const LISTING: &str = "\
protocol ClientProtocol, version 1
    #[idempotent] fn add(a: i32, b: i32) -> Result<i32, RemoteError>;
    struct RemoteError { class: String, message: String }

protocol org.example.Meter, version 1
    fn count(end: u64, fail_at: Option<u32>) -> impl Iterator<Item = Result<u64, Fault>>;
    fn pause() -> impl Iterator<Item = Result<u8, ()>>;
    #[one_way] fn bump(by: u32);
    #[at_most_once] #[high_priority] fn whoami() -> Result<Option<String>, ()>;
    enum Fault { Jammed { at: u32 }, Off }";

#[test]
fn list_prints_rust_signatures() {
    let (server, _) = serve(|server| server);
    assert_eq!(run("list", server.local_addr(), &[]).ok(), LISTING);
    assert!(
        run("list", server.local_addr(), &["--all"]).ok().contains("protocol trunkline.Health, version 1")
    );
}

#[test]
fn call_takes_negative_numbers_and_options_in_any_place() {
    let (server, _) = serve(|server| server);
    let call = |words| run("call", server.local_addr(), words).ok();
    assert_eq!(call(&["ClientProtocol.add", "5", "6"]), "11");
    assert_eq!(call(&["add", "-5", "-t", "10", "-6", "--user", "al"]), "-11");
    assert_eq!(call(&["add", "--", " 5\r\n", "-6"]), "-1");
    assert_eq!(call(&["trunkline.Health.check"]), "null");
}

#[test]
fn a_time_may_be_longer_than_any_clock_counts() {
    let (server, _) = serve(|server| server);
    assert_eq!(run("call", server.local_addr(), &["add", "5", "6", "-t", "1e19"]).ok(), "11");
    assert!(run("ping", server.local_addr(), &["--wait", "1e19"]).ok().contains("answered in"));
}

#[test]
fn a_wrong_command_line_is_refused_by_name_and_calls_nothing() {
    let (server, handler) = serve(|server| server);
    for (words, cause) in [
        (&["add", "5", "six"][..], "ClientProtocol.add: argument `b`: expected i32, but `six` is not JSON"),
        (&["add", "2147483648", "6"], "argument `a`: expected i32, but got 2147483648"),
        (&["add", "5.5", "6"], "argument `a`: expected i32, but got 5.5"),
        (&["add", "5", "\"6\""], "argument `b`: expected i32, but got \"6\""),
        (&["add", "5", ""], "argument `b`: expected i32"),
        (&["add", "5"], "add(a: i32, b: i32) takes 2 arguments, but got 1: `b: i32` is missing"),
        (&["add", "5", "6", "7"], "add(a: i32, b: i32) takes 2 arguments, but got 3"),
        (&["ClientProtocol.sub"], "no method `ClientProtocol.sub`, only ClientProtocol.add"),
        (&["Client.add"], "no protocol `Client`, only ClientProtocol, org.example.Meter"),
        (&["add@x"], "the version in `add@x` is not a number"),
        (&["add", "5", "6", "--timeout", "-1"], "a time above zero"),
        (&["add", "5", "6", "--timeout", "nan"], "a time above zero"),
    ] {
        run("call", server.local_addr(), words).fails(2, cause);
    }
    assert_eq!(handler.total(), 0);
}

#[test]
fn a_handlers_error_is_json_on_standard_error() {
    let (server, _) = serve(|server| server);
    let ran = run("call", server.local_addr(), &["add", "2147483647", "1"]);
    assert_eq!((ran.status, &*ran.out, &*ran.err), (1, "", "{\"class\":\"\",\"message\":\"overflow\"}\n"));
    let ran = run("call", server.local_addr(), &["org.example.Meter.count", "5", "2"]);
    assert_eq!((ran.status, &*ran.out, &*ran.err), (1, "0\n1\n", "{\"Jammed\":{\"at\":2}}\n"));
}

#[test]
fn the_highest_version_is_called_unless_another_is_named() {
    let (server, handler) = serve(|server| server.service(Calc2Service(Handler::new())));
    let call = |method| run("call", server.local_addr(), &[method, "9007199254740992", "1"]);
    assert_eq!(call("ClientProtocol.add").ok(), "9007199254740993");
    call("ClientProtocol.add@1").fails(2, "expected i32");
    call("add@3").fails(2, "its versions are 1, 2");
    assert_eq!(
        (run("call", server.local_addr(), &["add@1", "5", "6"]).ok(), handler.total()),
        ("11".into(), 1)
    );
    assert!(run("list", server.local_addr(), &[]).ok().contains("protocol ClientProtocol, version 2"));
}

#[test]
fn each_item_is_printed_as_it_comes() {
    let (server, handler) = serve(|server| server);
    let mut child = command("call", server.local_addr(), &["pause"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "0");
    handler.barrier.wait();
    assert!(lines.eq(["1"]) && child.wait().unwrap().success());
}

#[test]
fn a_stream_that_is_cut_short_fails() {
    let (server, handler) = serve(|server| server);
    let ran = run("call", server.local_addr(), &["pause", "--timeout", "2s"]);
    assert_eq!(ran.out, "0\n");
    ran.fails(3, "org.example.Meter.pause: timed out");
    handler.barrier.wait();
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (server, _) = serve(|server| server);
    let endless = ["count", "18446744073709551615", "null"];
    for (verb, words) in
        [("call", &endless[..]), ("list", &[]), ("ping", &[]), ("load", &["add", "1", "2", "-n1"])]
    {
        let (_, closed) = std::io::pipe().unwrap();
        crate::Ran::of(command(verb, server.local_addr(), words).stdout(closed)).ok();
    }
}

#[test]
fn a_one_way_call_prints_nothing_and_runs() {
    let (server, handler) = serve(|server| server);
    assert_eq!(run("call", server.local_addr(), &["bump", "7"]).ok(), "");
    handler.barrier.wait();
    assert_eq!(handler.total(), 7);
}

#[test]
fn ping_needs_no_reflection_and_speaks_both_wires() {
    let (server, _) = serve(|server| server.reflection(false));
    let address = server.local_addr();
    assert_eq!(
        run("ping", address, &["-c", "3", "-i", "1ms", "--wait", "10"]).ok().matches("answered in").count(),
        3
    );
    assert!(run("ping", format!("hdfs://{address}"), &[]).ok().contains("answered in"));
    run("list", address, &[]).fails(3, "turn its reflection on");
    run("list", format!("hdfs://{address}"), &[]).fails(2, "give --descriptors");
}

#[test]
fn load_makes_exactly_its_calls_and_accounts_for_each() {
    let (server, handler) = serve(|server| server);
    let report =
        run("load", server.local_addr(), &["add", "5", "-6", "-n", "500", "--connections", "3"]).ok();
    assert!(report.starts_with("calls    500 succeeded, 0 failed") && report.contains("p99"), "{report}");
    let rows = report.lines().filter_map(|line| line.strip_prefix("<=")?.split_whitespace().nth(1));
    assert_eq!((rows.map(|count| count.parse::<u32>().unwrap()).sum::<u32>(), handler.total()), (500, 500));
}

#[test]
fn load_reports_failures_and_leaves_endless_streams() {
    let (server, _) = serve(|server| server);
    let load = |words| run("load", server.local_addr(), words);
    load(&["add", "2147483647", "1", "-n", "20"]).fails(1, "20 of the calls failed, one with: {\"class\"");
    assert!(load(&["count", "10", "null", "-n", "7"]).ok().contains("items    70,"));
    assert!(
        load(&["count", "18446744073709551615", "null", "-d", "0.5", "-c", "2"]).ok().contains("0 failed")
    );
    load(&["add", "1", "1", "-c", "0"]).fails(2, "--concurrency");
}
