//! Generates every service in the file that `tests/hadoop/peer descriptors` wrote.

fn main() -> Result<(), rpc_proto_build::Error> {
    rpc_proto_build::Builder::new().compile_descriptor_set("../target/hadoop.binpb")
}
