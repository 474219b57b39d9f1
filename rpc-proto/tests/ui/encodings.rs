use rpc_proto::message;

#[message]
struct Speed {
    #[serde(with = "postcard::fixint::le")]
    rpm: u32,
}

#[message]
#[derive(Clone)]
#[serde(into = "u8")]
enum Level {
    Low = 1,
}

impl From<Level> for u8 {
    fn from(level: Level) -> u8 {
        level as u8
    }
}

#[message]
struct Misspelt {
    #[message(cbor)]
    value: u8,
}

fn main() {}
