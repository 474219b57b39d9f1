//! The `trunkline` command against the server.

use crate::client::connect;
use crate::programs::{eventually, servers};
use crate::protocol::{LabProxy, Seen};

#[test]
#[ignore = "needs another version: .ci/run released"]
fn list_prints_every_method_and_type() {
    for server in servers() {
        assert_eq!(server.output("list"), include_str!("server.list"));
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn call_prints_results_items_and_errors() {
    for server in servers() {
        assert_eq!(server.output("call ClientProtocol.add 5 6"), "11\n");
        assert_eq!(server.output("call whoami --user alice"), "\"alice\"\n");
        assert_eq!(server.output("call deposit 5"), "5\n");
        let numbers: String = (0..50_000).map(|n| format!("{n}\n")).collect();
        assert!(server.output("call count 50000 null") == numbers);

        let jammed = "{\"Jammed\":{\"at\":2}}\n";
        assert_eq!(server.command("call jam 2"), (1, String::new(), jammed.into()));
        assert_eq!(server.command("call count 9 2"), (1, "0\n1\n".into(), jammed.into()));
        assert_eq!(server.command("call add 5 6.5").0, 2);
        assert_eq!(server.command("call crash").0, 3);
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn one_way_calls_run_after_the_command_has_left() {
    for server in servers() {
        assert_eq!(server.output("call note 7"), "");
        let lab = LabProxy::new(connect(&server));
        eventually(Seen { notes: 1, sum_of_notes: 7, ..Seen::default() }, || lab.seen().unwrap());
    }
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn ping_is_answered_and_load_makes_every_call() {
    for server in servers() {
        assert!(server.output("ping").starts_with(&server.address));
        server.output("load deposit 3 --calls 1000");
        assert_eq!(server.output("call deposit 0"), "3000\n");
    }
}
