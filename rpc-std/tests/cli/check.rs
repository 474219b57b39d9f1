//! `list --save` and `check`.

use rpc_smol::Server;

use crate::run;

/// A server of `Shop` with these methods, each of which fails.
macro_rules! shop {
    ($(fn $name:ident($($(#[$marking:meta])* $arg:ident: $ty:ty),*) -> $ok:ty;)*) => {{
        #[rpc_smol::service]
        trait Shop {
            $(fn $name(&self, $($(#[$marking])* $arg: $ty),*) -> Result<$ok, ()>;)*
        }

        impl Shop for () {
            $(fn $name(&self, $(_: $ty),*) -> Result<$ok, ()> { Err(()) })*
        }
        Server::builder().service(ShopService(())).bind("127.0.0.1:0").unwrap()
    }};
}

fn deployed() -> Server {
    shop! {
        fn buy(count: u16) -> u32;
        fn close() -> ();
    }
}

#[test]
fn a_saved_description_matches_its_server() {
    let (server, directory) = (deployed(), tempfile::tempdir().unwrap());
    let file = directory.path().join("shop").display().to_string();
    assert_eq!(run("list", server.local_addr(), &["--save", &file]).ok(), "");
    assert_eq!(
        run("check", &file, &[&server.local_addr().to_string(), "--strict"]).ok(),
        "old client, new server: every call works\nnew client, old server: every call works"
    );
}

#[test]
fn additions_pass_with_notes_unless_the_check_is_strict() {
    let (old, new) = (
        deployed(),
        shop! {
            fn buy(count: u16, #[serde(default)] gift: bool) -> u32;
            fn close() -> ();
            fn open() -> ();
        },
    );
    let new = new.local_addr().to_string();
    assert_eq!(
        run("check", old.local_addr(), &[&new]).ok(),
        "old client, new server: every call works
new client, old server:
    note   Shop.buy@1: a call fails if `gift` is unknown to the server, and does not hold its default
    note   Shop.open@1: the server does not have it"
    );
    run("check", old.local_addr(), &[&new, "--strict"]).fails(1, "2 changes would make calls fail");
}

#[test]
fn a_break_is_named_in_each_direction_and_fails_the_check() {
    let (old, new) = (deployed(), shop! { fn buy(count: u8, price: u32) -> u32; });
    let ran = run("check", old.local_addr(), &[&new.local_addr().to_string()]);
    assert_eq!(
        ran.out,
        "old client, new server:
    breaks Shop.buy@1: `price` is only in the server, and has no `#[serde(default)]`
    breaks Shop.buy@1: a call fails if `count` does not fit the server's u8
    breaks Shop.close@1: the server does not have it
new client, old server:
    breaks Shop.buy@1: `price` is unknown to the server, and has no `#[serde(default)]`
"
    );
    ran.fails(1, "4 changes would make calls fail");
}

#[test]
fn a_file_that_is_missing_or_no_description_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("shop.json").display().to_string();
    run("check", &file, &[&file]).fails(2, &format!("cannot use {file}"));
    std::fs::write(&file, "{}").unwrap();
    run("check", &file, &[&file]).fails(2, "is no description from `trunkline list --save`");
}
