//! Frames, headers and openings of all three wires. How the bytes are split changes no frame, and a native
//! header survives being written.
#![no_main]

use rpc_sans_io::wire::hadoop::Opening;
use rpc_sans_io::wire::{Buffer, Dialect, Framer, Inbox, MetadataBuf, Request, Response};
use trunkline_fuzz::written;

fn frames(
    framer: Framer<Dialect>,
    storage: impl Buffer,
    mut bytes: &[u8],
    piece: usize,
) -> Vec<(u32, Vec<u8>)> {
    let (mut inbox, mut frames) = (Inbox::new(storage), Vec::new());
    while !bytes.is_empty() {
        let taken = inbox.extend(&bytes[..bytes.len().min(piece)]);
        assert!(taken > 0, "the inbox is stuck");
        bytes = &bytes[taken..];
        let mut input = inbox.input();
        while let Some(frame) = framer.next_frame(&mut input).transpose() {
            let Ok(frame) = frame else { return frames };
            frames.push((frame.tag, frame.bytes.to_vec()));
        }
    }
    frames
}

/// Checks that a call's metadata can be kept, and leaves it out: its bytes also hold fields of the header.
fn without_metadata(mut request: Request<'_>) -> Request<'_> {
    if let Request::Call(call) = &mut request {
        let metadata = std::mem::take(&mut call.metadata);
        let kept = MetadataBuf::from(metadata);
        assert_eq!(kept.view().caller_context(), metadata.caller_context());
        assert_eq!(kept.view().state_id(), metadata.state_id());
        assert!(kept.view().entries().eq(metadata.entries()));
    }
    request
}

fn read_headers(wire: Dialect, frame: &[u8]) {
    let framer = Framer { wire, limit: u32::MAX, tag: 0 };
    if let Ok((request, body_len)) = framer.read_request(frame) {
        assert!(body_len < frame.len());
        let request = without_metadata(request);
        if wire == Dialect::Native && request != Request::Unknown {
            let again = written(|out| framer.write_request(&request, out, |_| Ok(()))).unwrap();
            let (again, _) = framer.read_request(&again[4..]).unwrap();
            assert_eq!(without_metadata(again), request);
        }
    }
    if let Ok((response, body_len)) = framer.read_response(frame) {
        assert!(body_len < frame.len());
        if wire == Dialect::Native && response != Response::Unknown {
            let again = written(|out| framer.write_response(&response, out, |_| Ok(()))).unwrap();
            assert_eq!(framer.read_response(&again[4..]), Ok((response, 0)));
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for wire in [Dialect::Native, Dialect::Line, Dialect::Hadoop] {
        let framer = Framer { wire, limit: 500, tag: 0 };
        let _ = framer.read_server_preamble(&mut Inbox::new(bytes.to_vec()).input());
        let mut whole = frames(framer, Vec::new(), bytes, usize::MAX);
        // A line's limit bounds what waits in the inbox, so a longer frame's fate depends on the split.
        if wire != Dialect::Line || bytes.split(|&byte| byte == 0).all(|run| run.len() < 500) {
            assert!(whole.iter().all(|(_, frame)| frame.len() <= 500));
            assert_eq!(frames(framer, Vec::new(), bytes, 1), whole);
            assert_eq!(frames(framer, heapless::Vec::<u8, 600>::new(), bytes, 97), whole);
        }
        frames(framer, heapless::Vec::<u8, 32>::new(), bytes, 7);
        whole.push((0, bytes.to_vec()));
        whole.iter().for_each(|(_, frame)| read_headers(wire, frame));
    }
    if let Some(&preamble) = bytes.first_chunk() {
        let _ = Opening::read(preamble, &mut heapless::Vec::<u8, 64>::new().writer());
        let _ = Opening::read(preamble, &mut Vec::new().writer());
    }
});
