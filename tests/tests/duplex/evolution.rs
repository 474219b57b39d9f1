//! An upload whose item has gained a field.

use rpc_smol::{ErrorKind, SendError, Server};
use rpc_std::Client;

mod old {
    use rpc_smol::{RemoteError, Upload, message, service};

    #[message]
    pub(super) struct Line {
        text: String,
    }

    #[service]
    pub(super) trait Log {
        fn write(&self, lines: Upload<Line>) -> Result<String, RemoteError>;
    }

    impl Log for () {
        fn write(&self, lines: Upload<Line>) -> Result<String, RemoteError> {
            lines.map(|line| Ok(line?.text)).collect()
        }
    }
}

mod new {
    use rpc_smol::{RemoteError, Upload, message, service};

    #[message]
    pub(super) struct Line {
        #[serde(default)]
        pub(super) is_secret: bool,
        pub(super) text: String,
    }

    #[service]
    pub(super) trait Log {
        fn write(&self, lines: Upload<Line>) -> Result<String, RemoteError>;
    }
}

#[test]
fn items_are_translated_and_no_field_is_dropped_in_silence() {
    let server = Server::builder().service(old::LogService(())).bind("127.0.0.1:0").unwrap();
    let log = new::LogProxy::new(Client::connect(server.local_addr()).unwrap());
    let line = |text: &str, is_secret| new::Line { is_secret, text: text.into() };

    let (mut lines, text) = log.write();
    lines.send(&line("a", false)).unwrap();
    lines.send(&line("b", false)).unwrap();
    lines.end();
    assert_eq!(text.wait().unwrap(), "ab");

    let (mut lines, text) = log.write();
    let Err(SendError::Failed(error)) = lines.send(&line("c", true)) else { panic!("it was sent") };
    assert!(error.to_string().contains("`item.is_secret`"), "{error}");
    lines.end();
    assert_eq!(text.wait().unwrap_err().kind(), ErrorKind::ChangedTypes);
}
