//! What release 0.1.0 lacks, against its server. The release's own build of these tests has this file empty.

use std::time::Duration;

use rpc_smol::{Outcome, RemoteError, SendError, Server, Upload, service};

use crate::client::connect;
use crate::programs::servers;
use crate::protocol::CalcProxy;

#[service(name = "ClientProtocol", version = 1)]
trait NewerCalc {
    fn sum(&self, numbers: Upload<i32>) -> Result<i32, RemoteError>;
}

#[test]
#[ignore = "needs another version: .ci/run released"]
fn an_upload_and_an_offer_are_not_run_and_the_connection_is_kept() {
    for server in servers() {
        let client = connect(&server);
        let (mut numbers, _sum) = NewerCalcProxy::new(&client).sum();
        let Err(SendError::Failed(error)) = numbers.send(&1) else { panic!("an item was sent") };
        assert!(
            error.outcome() == Outcome::NotRun && error.to_string().contains("takes no uploads"),
            "{error}"
        );
        assert_eq!(client.stats().connections, 1);
        assert_eq!(CalcProxy::new(&client).add(5, 6), Ok(11));

        let services = Server::builder().start().unwrap();
        let error = services.offer(&client).unwrap().wait(Duration::from_secs(20)).unwrap_err();
        assert!(error.outcome() == Outcome::NotRun && error.to_string().contains("after 0.1"), "{error}");
        assert_eq!(client.stats().connections, 2);
    }
}
