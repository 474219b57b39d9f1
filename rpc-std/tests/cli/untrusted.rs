//! Descriptions and replies from a server that does not keep to the rules.

use rpc_smol::builtin::{Page, Reflection, ReflectionService};
use rpc_smol::method::Key;
use rpc_smol::wire::Target;
use rpc_smol::{Answer, ErrorKind, Outcome, RpcError, Server};

use crate::{Ran, run};

struct Pages<F>(F);

impl<F: Fn(u32) -> Page> Reflection for Pages<F> {
    fn describe(&self, offset: u32, _: u16) -> Result<Page, ()> {
        Ok(self.0(offset))
    }
}

fn page(length: u32, digest: u32, bytes: &[u8]) -> Page {
    Page { length, digest, bytes: bytes.iter().copied().take(Page::CAPACITY.into()).collect() }
}

/// A server that describes itself by `pages` in version 1 alone, and answers any other call with `reply`.
fn serve(pages: impl Fn(u32) -> Page + Send + Sync + 'static, reply: Vec<u8>) -> Server {
    let builder =
        Server::builder().reflection(false).service(ReflectionService(Pages(pages))).fallback(move |call| {
            let answer = match call.target() {
                Target::Key(Key { version: 2, .. }) => {
                    Err(RpcError::new(ErrorKind::VersionMismatch, Outcome::NotRun)).into()
                }
                _ => Answer { body: reply.clone().into(), ..Ok(()).into() },
            };
            async move { call.reply(&answer) }
        });
    builder.bind("127.0.0.1:0").unwrap()
}

fn describing(bytes: Vec<u8>, reply: &[u8]) -> Server {
    serve(move |offset| page(bytes.len() as u32, 0, &bytes[offset as usize..]), reply.into())
}

/// The description of a method `P.m` with no arguments, whose result is `ty`.
fn returning(ty: &[u8]) -> Vec<u8> {
    [b"\x01P\x01\x01\x01m\0\0\0\0\0\0\0\0\0\0{\0", ty, b"(\0"].concat()
}

fn call(ty: &[u8], reply: &[u8]) -> Ran {
    run("call", describing(returning(ty), reply).local_addr(), &["P.m"])
}

#[test]
fn a_malformed_description_is_refused() {
    let huge = b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f";
    for (ty, cause) in [
        (vec![b'?'; 100_000], "nested more than 128 deep"),
        ([b"(", &huge[..]].concat(), "cut short"),
        ([b"*", &huge[..], b"\x01"].concat(), "an array is too long"),
        ([b"=", &huge[..]].concat(), "longer than 1,024 bytes"),
        ([&b"("[..], &[0xff; 20]].concat(), "more than 64 bits"),
        (b"=\x01\xff\x01".into(), "not UTF-8"),
        (b"\0".into(), "unknown tag"),
    ] {
        call(&ty, b"").fails(3, cause);
    }
    let whole = returning(b"\x01");
    for len in 1..whole.len() {
        run("list", describing(whole[..len].into(), b"").local_addr(), &[]).fails(3, "cut short");
    }
}

#[test]
fn pages_that_do_not_belong_together_are_refused() {
    type Pager = fn(u32) -> Page;
    let cases: [(Pager, _); 4] = [
        (|_| page(u32::MAX, 0, b"x"), "longer than 4 MiB"),
        (|offset| page(9, offset, b"x"), "changed while it was being read"),
        (|_| page(9, 0, b""), "do not add up"),
        (|_| page(1, 0, b"xx"), "do not add up"),
    ];
    for (pages, cause) in cases {
        run("list", serve(pages, Vec::new()).local_addr(), &[]).fails(3, cause);
    }
    let trickle = serve(|_| page(4 << 20, 0, b"x"), Vec::new());
    run("list", trickle.local_addr(), &["--timeout", "300ms"]).fails(3, "timed out");
}

#[test]
fn a_reply_that_does_not_fit_its_type_is_refused() {
    assert_eq!(call(b"\x01", b"\x01").ok(), "true");
    for (ty, reply, cause) in [
        (&b"\x01"[..], &b"\x02"[..], "does not fit its type"),
        (b"\x01", b"\x01\x01", "bytes follow"),
        (b"[\x02", b"\xff\xff\xff\xff\x0f", "ends inside a value"),
        (b"|\0", b"\0", "no such variant"),
        (b"[(\0", b"\xff\xff\xff\xff\xff\xff\x0f", "far more than was sent"),
        (b"*\xff\xff\xff\xff\x0f{\0", b"", "far more than was sent"),
        (b"\x10", b"\0", "its layout is not described"),
    ] {
        let ran = call(ty, reply);
        assert_eq!(ran.out, "");
        ran.fails(3, cause);
    }
}

#[test]
fn a_servers_names_stay_text() {
    let server = describing(returning(b"=\x03\x1b[J{\x01\x04a\n\xc2\x9b\x01"), b"\x01");
    let listing = run("list", server.local_addr(), &[]).ok();
    assert!(listing.ends_with(r"struct \u{1b}[J { a\n\u{9b}: bool }"), "{listing}");
    assert_eq!(run("call", server.local_addr(), &["m"]).ok(), r#"{"a\n\u009b":true}"#);
    call(b"=\x03\x1b[J\x01", b"").fails(3, r"the reply is no \u{1b}[J");
}
