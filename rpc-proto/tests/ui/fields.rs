#[derive(serde::Serialize, serde::Deserialize)]
struct Foreign;

#[rpc_proto::message]
struct Job {
    owner: Foreign,
}

fn main() {}
