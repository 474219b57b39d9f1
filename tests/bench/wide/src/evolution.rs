//! A listing of structs, for a client whose types match the server's and for two whose types differ.

use harness::Result;
use rpc_std::Client;

use crate::server::Server;
use crate::service::DirectoryProxy;
use crate::{check, heading, row, time};

const ENTRIES: u32 = 1000;

/// A client's version of the service, whose `Entry` has these fields.
macro_rules! release {
    ($module:ident { $($fields:tt)* }) => {
        mod $module {
            use crate::service::Owner;

            #[rpc_std::message]
            pub struct Entry { $($fields)* }

            #[rpc_std::service]
            pub trait Directory {
                fn list(&self, count: u32) -> Result<Vec<Entry>, ()>;
            }
        }
    };
}

release!(extended { name: String, length: u64, owner: Option<Owner>, blocks: Vec<u32>, expires: Option<u64> });
release!(reworked { blocks: Vec<u32>, name: String, expires: Option<u64>, length: i64, owner: Owner });

pub fn run() -> Result {
    let server = Server::start(harness::LISTEN)?;
    let client = Client::connect(&server.address)?;
    let listing =
        |list: &dyn Fn() -> Option<usize>| [time(|| check(list(), Some(ENTRIES as usize)).map(|()| 1))];
    heading(&["A listing of 1,000 structs", "time per call"]);
    row("the same types", listing(&|| Some(DirectoryProxy::new(&client).list(ENTRIES).ok()?.len())))?;
    row(
        "translated: a field added",
        listing(&|| Some(extended::DirectoryProxy::new(&client).list(ENTRIES).ok()?.len())),
    )?;
    row(
        "translated: fields added, reordered and converted",
        listing(&|| Some(reworked::DirectoryProxy::new(&client).list(ENTRIES).ok()?.len())),
    )
}
