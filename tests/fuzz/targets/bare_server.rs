//! Firmware's server machine on any bytes: no call before a hello, and one readable answer to each call.
#![no_main]

use rpc_sans_io::server::{Event, Server};
use rpc_sans_io::wire::{Buffer, Dialect, Framer, Hello, Inbox, MAX_FRAME, Request, Response};
use trunkline_fuzz::{CalcService, Calculator, written};

fn serve<B: Buffer + Default>(wire: Dialect, mut bytes: &[u8], piece: usize) {
    let (mut server, mut inbox) = (Server::new(wire, 1).with_max_frame(4096), Inbox::<B>::default());
    let mut is_greeted = false;
    while !bytes.is_empty() {
        let taken = inbox.extend(&bytes[..bytes.len().min(piece)]);
        assert!(taken > 0, "the inbox is stuck");
        bytes = &bytes[taken..];
        while let Some(event) = server.handle_input(&mut inbox, &mut B::default()).transpose() {
            match event {
                Ok(Event::Hello(_)) => is_greeted = true,
                Ok(Event::Call(call)) => {
                    assert!(is_greeted, "a call came before any hello");
                    let (id, is_one_way, mut out) = (call.header.id, call.header.one_way, B::default());
                    call.serve(&CalcService(Calculator), &mut out);
                    assert_eq!(answered(wire, out), if is_one_way { vec![] } else { vec![id] });
                }
                Ok(_) => assert!(is_greeted),
                Err(_) => {
                    assert_ne!(wire, Dialect::Line, "a line cannot be closed");
                    return assert!(server.handle_input(&mut inbox, &mut B::default()).is_err());
                }
            }
        }
    }
}

/// The ids of the calls that `out` answers.
fn answered(wire: Dialect, out: impl Buffer) -> Vec<u64> {
    let (framer, mut inbox) = (Framer { wire, limit: MAX_FRAME, tag: 0 }, Inbox::new(out));
    let mut input = inbox.input();
    let frames = std::iter::from_fn(|| framer.next_frame(&mut input).unwrap());
    let ids = frames.map(|frame| match framer.read_response(frame.bytes).unwrap().0 {
        Response::Reply { to, .. } | Response::Fatal { to: Some(to), .. } => to.id,
        other => panic!("a call was answered with {other:?}"),
    });
    ids.collect()
}

/// A hello, and then the native frames of `bytes` as `wire` frames them: no fuzzer would guess a line's CRC.
fn behind_hello(wire: Dialect, bytes: &[u8]) -> Vec<u8> {
    let (native, mut inbox) =
        (Framer { wire: Dialect::Native, limit: 4096, tag: 0 }, Inbox::new(bytes.to_vec()));
    let (framer, mut input) = (Framer { wire, limit: MAX_FRAME, tag: 0 }, inbox.input());
    let sent = written(|out| {
        framer.write_preamble(out)?;
        framer.write_request(&Request::Hello(Hello::default()), out, |_| Ok(()))?;
        while let Ok(Some(frame)) = native.next_frame(&mut input)
            && let Ok((request, body_len)) = native.read_request(frame.bytes)
        {
            let _ = framer.write_request(&request, out, |out| {
                out.put(&frame.bytes[frame.bytes.len() - body_len..]);
                Ok(())
            });
        }
        Ok(())
    });
    [&sent.unwrap(), bytes].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(server) = Server::for_opening(bytes, 1) {
        serve::<Vec<u8>>(server.wire(), bytes, 13);
    }
    for wire in [Dialect::Native, Dialect::Line] {
        let bytes = behind_hello(wire, bytes);
        serve::<Vec<u8>>(wire, &bytes, usize::MAX);
        serve::<heapless::Vec<u8, 96>>(wire, &bytes, 5);
    }
});
