#[rpc_proto::message]
struct Digest {
    #[serde(with = "serde_bytes")]
    bytes: [u8; 32],
}

fn main() {}
