//! A stream whose items are far larger in the client's types than on the wire.

use rpc_smol::Server;
use rpc_std::Client;

use crate::releases::bind;

const ROWS: usize = 1000;
const WIDTH: usize = 1000;

mod old {
    #[rpc_smol::message]
    #[derive(Clone)]
    pub(super) struct Row;

    #[rpc_smol::service]
    pub(super) trait Table {
        fn pages(&self) -> impl Iterator<Item = Result<Vec<Row>, ()>>;
    }

    impl Table for () {
        fn pages(&self) -> impl Iterator<Item = Result<Vec<Row>, ()>> {
            std::iter::repeat_n(Ok(vec![Row; super::ROWS]), 100)
        }
    }
}

mod new {
    #[rpc_smol::message]
    pub(super) struct Row {
        #[serde(default = "blank")]
        pub(super) text: String,
    }

    fn blank() -> String {
        " ".repeat(super::WIDTH)
    }

    #[rpc_smol::service]
    pub(super) trait Table {
        fn pages(&self) -> impl Iterator<Item = Result<Vec<Row>, ()>>;
    }
}

#[test]
fn only_the_item_that_is_read_takes_the_memory_of_its_translation() {
    let server = bind(Server::builder().service(old::TableService(())));
    let table = new::TableProxy::new(Client::connect(server.local_addr()).unwrap());
    let memory = allocation_counter::measure(|| {
        let sizes = table.pages().map(|page| page.unwrap().iter().map(|row| row.text.len()).sum::<usize>());
        assert!(sizes.eq([ROWS * WIDTH; 100]));
    });
    assert!(memory.bytes_max < (5 * ROWS * WIDTH) as u64, "{memory:?}");
}
