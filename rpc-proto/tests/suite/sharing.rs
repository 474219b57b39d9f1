//! A large `Bytes` keeps its memory on its way into a frame and out of one.

use bytes::Bytes;
use rpc_proto::body::sharing;
use rpc_proto::method::Method;
use rpc_proto::wire::{Buffer, Hadoop, Native};
use rpc_proto::{RemoteError, message, service};

use crate::loopback::written;

#[message]
#[derive(Clone, Debug, PartialEq)]
struct Upload {
    parts: Vec<Bytes>,
    checksum: Option<Bytes>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Blob {
    #[prost(bytes = "bytes", required, tag = 1)]
    bytes: Bytes,
}

#[service]
trait Store {
    fn put(&self, head: &Bytes, upload: Upload) -> Result<(), ()>;
}

#[service(wires(protobuf))]
trait Java {
    fn get(&self, request: ()) -> Result<Blob, RemoteError>;
}

fn is_inside(part: &Bytes, frame: &Bytes) -> bool {
    frame.as_ptr_range().contains(&part.as_ptr())
}

#[test]
fn large_bytes_are_sent_from_where_they_are_and_received_in_place() {
    let [head, part] = [1, 2].map(|byte| Bytes::from(vec![byte; 1 << 20]));
    let upload = Upload { parts: vec![part.clone(), part.clone()], checksum: Some("small".into()) };
    let args = (rpc_proto::body::Lent::Borrowed(&head), upload.clone());
    let encode = |out: &mut rpc_proto::wire::Writer<'_>| store_methods::Put::encode_args(Native, &args, out);

    let mut buffer = Vec::new();
    let mut withheld = sharing::Withheld::default();
    sharing::withhold(&mut buffer.writer(), &mut withheld, encode).unwrap();
    let pieces = withheld.interleave(buffer);
    assert_eq!([1, 3, 5].map(|index| pieces[index].as_ptr()), [head.as_ptr(), part.as_ptr(), part.as_ptr()]);
    let frame = Bytes::from(pieces.concat());
    assert!(frame == written(encode).unwrap());

    let (first, rest) = sharing::lend(&frame, || store_methods::Put::decode_args_in(Native, &frame)).unwrap();
    assert!(*first == head && rest == upload);
    assert!([&*first, &rest.parts[0], &rest.parts[1]].iter().all(|part| is_inside(part, &frame)));
    assert!(!is_inside(&rest.checksum.unwrap(), &frame), "a small one would keep the frame alive");
}

#[test]
fn a_protobuf_messages_bytes_are_received_in_place() {
    let blob = Blob { bytes: vec![7; 1 << 20].into() };
    let frame = Bytes::from(written(|out| java_methods::Get::encode_ok(Hadoop, &blob, out)).unwrap());
    let read = sharing::lend(&frame, || java_methods::Get::decode_ok_in(Hadoop, &frame)).unwrap();
    assert!(read == blob && is_inside(&read.bytes, &frame));
}
