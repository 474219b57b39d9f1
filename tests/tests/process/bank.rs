//! A service in which a repeated call, or a reply to the wrong caller, shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use rpc_smol::{RemoteError, Server, ServerBuilder, service};
use trunkline_tests::wait::until;

#[service]
pub(crate) trait Bank {
    /// Adds to the total, waits while the bank is held, and gives the amount.
    #[at_most_once]
    fn deposit(&self, amount: u32) -> Result<u32, RemoteError>;
    fn count(&self) -> impl Iterator<Item = Result<u32, RemoteError>>;
}

#[derive(Default)]
pub(crate) struct Account {
    pub(crate) total: AtomicU32,
    pub(crate) is_held: AtomicBool,
}

struct Teller(Arc<Account>);

impl Bank for Teller {
    fn deposit(&self, amount: u32) -> Result<u32, RemoteError> {
        self.0.total.fetch_add(amount, SeqCst);
        until("the bank is let go", || !self.0.is_held.load(SeqCst));
        Ok(amount)
    }

    fn count(&self) -> impl Iterator<Item = Result<u32, RemoteError>> {
        (0..).map(Ok)
    }
}

pub(crate) fn open(builder: ServerBuilder) -> (Server, Arc<Account>) {
    let account = Arc::<Account>::default();
    (builder.service(BankService(Teller(account.clone()))).bind("127.0.0.1:0").unwrap(), account)
}
