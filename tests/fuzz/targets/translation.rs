//! Plans between any two sets of types, run on any bytes: nothing panics, a plan from types to themselves changes
//! nothing, and what a plan writes is a value of the reader's type.
#![no_main]

use arbitrary::{Result, Unstructured};
use rpc_sans_io::body::Decoder;
use rpc_sans_io::method::{Key, MethodKind, Repeat};
use rpc_sans_io::schema::{Definition, Member, Method, Plan, Schema, Type};
use rpc_sans_io::{ErrorKind, RpcError};

const DEFINITIONS: u32 = 3;
/// So few that the two sides often share them.
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

fn ty(input: &mut Unstructured<'_>, depth: u8) -> Result<Type> {
    let kind = input.int_in_range(0..=if depth == 0 { 2 } else { 11 })?;
    let mut boxed = || ty(input, depth - 1).map(Box::new);
    Ok(match kind {
        0 | 1 => Decoder::only(&[input.int_in_range(0..=15)?]).map_or(Type::Cbor, Type::Scalar),
        2 => Type::Named(input.int_in_range(0..=DEFINITIONS - 1)?),
        3 => Type::Option(boxed()?),
        4 => Type::Seq(boxed()?),
        5 => Type::Map(boxed()?, boxed()?),
        6 => Type::Tuple(vec![*boxed()?, *boxed()?]),
        7 => Type::Array(input.int_in_range(0..=3)?, Box::new(ty(input, depth - 1)?)),
        8 | 9 => Type::Struct(members(input, depth - 1)?),
        _ => Type::Enum(members(input, depth - 1)?),
    })
}

fn members(input: &mut Unstructured<'_>, depth: u8) -> Result<Vec<Member>> {
    let count = input.int_in_range(0..=4)?;
    let mut member = || {
        let mut member = Member::new(input.choose(&NAMES)?, ty(input, depth)?);
        let flags: u8 = input.arbitrary()?;
        member.aliases.extend((flags & 7 == 7).then(|| NAMES[usize::from(flags >> 6)].into()));
        // A zero is a value of each of these types.
        let is_zeroable = matches!(member.ty, Type::Option(_) | Type::Seq(_) | Type::Map(..));
        member.default = is_zeroable.then(|| vec![0]);
        member.is_hint = flags & 8 != 0;
        member.is_other = flags & 16 != 0;
        Ok(member)
    };
    (0..count).map(|_| member()).collect()
}

fn schema(input: &mut Unstructured<'_>) -> Result<Schema> {
    let definition = |_| Ok(Definition { name: "T".into(), content: ty(input, 3)? });
    Ok(Schema {
        protocols: Vec::new(),
        definitions: (0..DEFINITIONS).map(definition).collect::<Result<_>>()?,
    })
}

/// `body` as a request from `writer` to `reader`, and as a result.
fn translate(writer: &Schema, reader: &Schema, body: &[u8]) -> [std::result::Result<Vec<u8>, RpcError>; 2] {
    let echo = Method {
        name: "echo".into(),
        kind: MethodKind::Unary,
        repeat: Repeat::Never,
        high_priority: false,
        key: Key { protocol: 0, version: 0, method: 0, shape: 0 },
        args: vec![Member::new("value", Type::Named(0))],
        ok: Type::Named(0),
        err: Type::Tuple(Vec::new()),
    };
    let mut result = Vec::new();
    [
        Plan::new(writer, &echo, reader, &echo).and_then(|plan| plan.request(body)),
        Plan::new(reader, &echo, writer, &echo)
            .and_then(|plan| plan.result(body, &mut result))
            .map(|()| result),
    ]
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Unstructured::new(bytes);
    let (Ok(writer), Ok(reader)) = (schema(&mut input), schema(&mut input)) else { return };
    // A huge count of empty values takes the translator's whole budget, so few inputs may have long varints.
    let mask = if input.len().is_multiple_of(32) { 0xff } else { 0x7f };
    let body: &[u8] = &input.take_rest().iter().map(|byte| byte & mask).collect::<Vec<_>>();
    for unchanged in translate(&writer, &writer, body).into_iter().flatten() {
        assert_eq!(unchanged, body);
    }
    for translated in translate(&writer, &reader, body).into_iter().flatten() {
        let [again, _] = translate(&reader, &reader, &translated);
        // The reader's type may have parts that no plan takes, or be deeper than the limit.
        let is_excused = |error: &RpcError| {
            error.kind() == ErrorKind::ChangedTypes
                || ["deep", "too much"].iter().any(|word| error.to_string().contains(word))
        };
        assert!(again.as_ref().map_or_else(is_excused, |again| *again == translated), "{again:?}");
    }
});
