//! Both SASL layers: given any bytes, and talking to each other while their packets are edited.
#![no_main]

use arbitrary::{Arbitrary, Unstructured};
use rpc_sans_io::security::sasl::{ClientSasl, Protection, Secret, ServerSasl, Token};
use rpc_sans_io::security::{Acceptor, Connector, Layer, Peer, Progress};
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::wire::hadoop::PREAMBLE;

const MESSAGE: &[u8] = b"a message of some blocks";

/// Overwrites a packet's bytes from a position on, or inserts them there.
#[derive(Arbitrary)]
struct Edit<'a> {
    at: u16,
    inserts: bool,
    bytes: &'a [u8],
}

fn layers(client: Protection, server: Protection, password: &str) -> [Box<dyn Layer>; 2] {
    let client = ClientSasl::new(client).token(Token::new("identifier", password));
    let server = ServerSasl::new(server).tokens(|_: &[u8]| Ok(Secret::new("alice", "password")));
    let peer = Peer { host: "localhost", address: None };
    [client.connect(Dialect::Hadoop, &peer).unwrap(), server.accept().unwrap()]
}

/// The two layers take turns, and each sends [`MESSAGE`] in every turn after its handshake.
fn converse(input: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let levels = [Protection::Authentication, Protection::Integrity, Protection::Privacy];
    let (client, server, is_impostor) =
        (*input.choose(&levels)?, *input.choose(&levels)?, input.ratio(1, 8)?);
    let mut layers = layers(client, server, if is_impostor { "guess" } else { "password" });
    let (mut packet, mut sent, mut received) = (Vec::new(), [vec![], vec![]], [vec![], vec![]]);
    for turn in 0..9 {
        let (side, mut output) = (turn % 2, Vec::new());
        let layer = &mut layers[side];
        let has_failed = layer.receive(&packet, &mut received[side], &mut output).is_err();
        assert!(!is_impostor || layer.identity().is_none(), "a wrong password proved a name");
        if layer.identity().is_some() && [client, server][side] > Protection::Authentication {
            assert_eq!(layer.progress(), Progress::Transforming, "the protection was lowered");
            let plain = received[side].strip_prefix(&PREAMBLE).unwrap_or(&received[side]);
            let theirs = sent[1 - side].strip_prefix(&PREAMBLE).unwrap_or(&sent[1 - side]);
            assert!(theirs.starts_with(plain), "changed bytes were accepted");
        }
        if has_failed {
            break;
        }
        if layer.progress() != Progress::Handshaking {
            let plain = if side == 0 && sent[0].is_empty() { &PREAMBLE } else { MESSAGE };
            layer.send(plain, &mut output).unwrap();
            sent[side].extend(plain);
        }
        packet = output;
        for Edit { at, inserts, bytes } in input.arbitrary::<Vec<Edit<'_>>>()? {
            let at = usize::from(at) % (packet.len() + 1);
            let end = if inserts { at } else { packet.len().min(at + bytes.len()) };
            packet.splice(at..end, bytes.iter().copied());
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for mut layer in layers(Protection::Authentication, Protection::Authentication, "password") {
        let mut pieces = [&[][..]].into_iter().chain(bytes.chunks(61));
        let _ = pieces.try_for_each(|piece| layer.receive(piece, &mut Vec::new(), &mut Vec::new()));
        assert_eq!(layer.identity(), None, "bytes that cannot know the nonce proved a name");
    }
    let _ = converse(&mut Unstructured::new(bytes));
});
