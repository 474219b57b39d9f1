//! One client, while the release that it talks to changes.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rpc_std::{Client, ErrorKind, Outcome};
use trunkline_tests::wait::until;

use crate::changed;
use crate::relay::Relay;
use crate::releases::{Log, bind, new, old};

#[test]
fn a_client_follows_its_server_through_an_upgrade_and_a_rollback() {
    let (log, directory) = (Log::default(), Relay::to(""));
    let scheduler = old::SchedulerProxy::new(Client::connect(&directory.address).unwrap());
    for (round, release) in [log.old_server(), log.new_server(), log.old_server()].into_iter().enumerate() {
        let server = bind(release);
        *directory.target.lock().unwrap() = server.local_addr().to_string();
        scheduler.client.wait_for(Duration::from_secs(30)).unwrap();
        scheduler.report(5).unwrap();
        until("the call has run", || log.lines().len() == 2 * round + 1);
        scheduler.submit(old::job("a", 4)).unwrap();
    }
    assert_eq!(
        log.lines(),
        ["old load 5", "old a 4", "new load 5 None", "new a 4 false", "old load 5", "old a 4"]
    );
}

#[test]
fn a_call_fails_over_between_servers_of_different_releases() {
    let log = Log::default();
    let (first, second) = (bind(log.old_server()), bind(log.new_server()));
    let client = Client::connect(format!("{},{}", first.local_addr(), second.local_addr())).unwrap();
    let scheduler = new::SchedulerProxy::new(client);
    assert_eq!(scheduler.submit(new::job("a", 4), false), Ok(1));
    drop(first);
    scheduler.client.wait_for(Duration::from_secs(30)).unwrap();
    assert_eq!(scheduler.submit(new::job("b", 4), true), Ok(2));
    assert_eq!(log.lines(), ["old a 4", "new b 4 true"]);
}

#[test]
fn a_call_that_one_release_cannot_take_goes_round_the_list_once() {
    let log = Log::default();
    let servers = [log.old_server(), log.old_server(), log.new_server()].map(bind);
    let [first, second, upgraded] = servers.each_ref().map(|server| server.local_addr());
    let connect = |list: String| new::SchedulerProxy::new(Client::connect(list).unwrap());

    let none = connect(format!("{first},{second}"));
    changed(none.submit(new::job("a", 4), true), Outcome::NotRun, "`dry_run` is unknown to the server");
    assert_eq!(none.added().unwrap_err().kind(), ErrorKind::UnknownMethod);

    let all = format!("{first},{second},{upgraded}");
    assert_eq!(connect(all.clone()).submit(new::job("b", 4), true), Ok(1));
    assert_eq!(connect(all).added(), Ok(()));
    assert_eq!(log.lines(), ["new b 4 true"]);
}

#[test]
fn a_translated_at_most_once_call_whose_reply_is_lost_runs_once() {
    let log = Log::default();
    let server = bind(log.new_server());
    let relay = Relay::to(&server.local_addr().to_string());
    let scheduler = old::SchedulerProxy::new(Client::connect(&relay.address).unwrap());
    assert_eq!(scheduler.submit(old::job("a", 4)), Ok(1));
    relay.loses_a_reply.store(true, SeqCst);
    assert_eq!(scheduler.submit(old::job("b", 4)), Ok(2));
    assert_eq!((relay.accepted(), log.lines().len()), (2, 2));
}

#[test]
fn a_one_way_call_survives_the_loss_of_its_question() {
    let log = Log::default();
    let server = bind(log.new_server());
    let relay = Relay::to(&server.local_addr().to_string());
    let scheduler = old::SchedulerProxy::new(Client::connect(&relay.address).unwrap());
    scheduler.client.wait_for(Duration::from_secs(30)).unwrap();
    relay.loses_a_reply.store(true, SeqCst);
    scheduler.report(5).unwrap();
    until("the call has run", || log.lines() == ["new load 5 None"]);
}
