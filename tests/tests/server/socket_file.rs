//! The file of a Unix socket.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rpc_smol::Server;

use crate::process::alone;

fn bind(path: &Path) -> Server {
    Server::builder().bind(format!("unix:{}", path.display())).unwrap()
}

#[test]
fn a_shutdown_removes_its_own_socket_and_not_a_newer_servers() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let old = bind(&path);
    fs::remove_file(&path).unwrap();
    let new = bind(&path);
    assert!(old.shutdown());
    UnixStream::connect(&path).unwrap();
    assert!(new.shutdown());
    assert!(!path.exists());
}

#[test]
fn a_shutdown_leaves_a_file_that_has_taken_its_sockets_place() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let server = bind(&path);
    fs::remove_file(&path).unwrap();
    fs::write(&path, "data").unwrap();
    assert!(server.shutdown());
    assert_eq!(fs::read_to_string(&path).unwrap(), "data");
}

#[test]
fn a_shutdown_in_another_directory_removes_its_socket_and_not_a_file_of_the_same_name() {
    alone(|| {
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::env::set_current_dir(&first).unwrap();
        let server = bind("socket".as_ref());
        std::env::set_current_dir(&second).unwrap();
        fs::write("socket", "data").unwrap();
        assert!(server.shutdown());
        assert_eq!(fs::read_to_string("socket").unwrap(), "data");
        assert!(!first.path().join("socket").exists());
    });
}
