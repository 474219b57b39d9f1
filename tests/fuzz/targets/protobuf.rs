//! Protobuf bodies: our checks around prost refuse only a missing required field, and change no value.
#![no_main]

use prost::Message;
use rpc_sans_io::body::protobuf;
use trunkline_fuzz::written;

#[derive(PartialEq, Message)]
struct Tree {
    #[prost(message, repeated, tag = 1)]
    children: Vec<Tree>,
    #[prost(bytes, optional, tag = 2)]
    blob: Option<Vec<u8>>,
}

#[derive(PartialEq, Message)]
struct Required {
    #[prost(string, required, tag = 1)]
    name: String,
    #[prost(int32, required, tag = 2)]
    number: i32,
}

/// Shows which of [`Required`]'s fields were sent.
#[derive(PartialEq, Message)]
struct Optional {
    #[prost(string, optional, tag = 1)]
    name: Option<String>,
    #[prost(int32, optional, tag = 2)]
    number: Option<i32>,
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = protobuf::decode::<Tree>(bytes);
    let mut body = Vec::new();
    prost::encode_length_delimiter(bytes.len(), &mut body).unwrap();
    body.extend(bytes);

    let tree = protobuf::decode::<Tree>(&body).ok();
    assert_eq!(tree, Tree::decode(bytes).ok());
    if let Some(tree) = tree {
        assert_eq!(protobuf::decode(&written(|out| protobuf::encode(&tree, out)).unwrap()), Ok(tree));
    }
    let whole = Optional::decode(bytes).ok().and_then(|sent| sent.name.zip(sent.number));
    assert_eq!(protobuf::decode::<Required>(&body).ok().map(|read| (read.name, read.number)), whole);
});
