use rpc_proto::message;

#[message]
fn not_a_type() {}

#[message(version = 1)]
struct WithOptions;

#[message]
struct Skips {
    #[serde(skip)]
    plainly: u8,
    #[cfg_attr(not(test), serde(skip_serializing_if = "Option::is_none"))]
    on_a_condition: Option<u8>,
}

#[message]
#[serde(untagged)]
enum Untagged {
    Number(u8),
}

fn main() {}
