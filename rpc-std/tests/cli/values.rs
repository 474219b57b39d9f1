//! Every kind of type, from JSON through the server's own types and back.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rpc_smol::{Server, message, service};

use crate::run;

#[message]
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    x: i16,
    label: Option<String>,
}

#[message]
#[derive(Debug)]
enum Shape {
    Empty,
    Circle(f32),
    Line(Point, Point),
    Polygon { points: Vec<Point> },
}

#[message]
#[derive(Debug)]
struct Marker;

#[message]
#[derive(Debug)]
struct Meters(u32);

#[message]
#[derive(Debug)]
struct Pair(u8, Marker);

#[message]
#[derive(Debug)]
struct Node {
    r#type: u8,
    #[serde(default)]
    children: Vec<Node>,
    #[message(serde)]
    extra: Option<BTreeMap<String, (i64, f32)>>,
}

/// A service with a method for each type, which gives its argument and how Rust shows it.
macro_rules! mirror {
    ($($name:ident: $ty:ty,)*) => {
        #[service]
        trait Mirror {
            $(fn $name(&self, value: $ty) -> Result<($ty, String), ()>;)*
        }

        impl Mirror for () {
            $(fn $name(&self, value: $ty) -> Result<($ty, String), ()> {
                let shown = format!("{value:?}").replace('"', "'");
                Ok((value, shown))
            })*
        }
    };
}

mirror! {
    unsigned: (u8, u16, u32, u64, u128),
    signed: (i8, i16, i32, i64, i128),
    single: f32,
    double: f64,
    flag: bool,
    letter: char,
    text: String,
    maybe: Option<String>,
    shape: Shape,
    bytes: Vec<u8>,
    array: [u16; 3],
    nothing: (),
    nested: Option<Option<u8>>,
    shapes: Vec<Shape>,
    named: (Meters, Pair, Duration, IpAddr),
    outcome: Result<u8, String>,
    by_name: BTreeMap<String, bool>,
    by_number: BTreeMap<i64, ()>,
    by_point: BTreeMap<Point, u8>,
    socket: SocketAddr,
    tree: Node,
}

fn serve() -> Server {
    Server::builder().service(MirrorService(())).bind("127.0.0.1:0").unwrap()
}

#[test]
fn every_kind_of_value_arrives_exactly_and_prints_as_it_was_written() {
    let server = serve();
    let unsigned = (u8::MAX, u16::MAX, u32::MAX, u64::MAX, u128::MAX);
    let signed = (i8::MIN, i16::MIN, i32::MIN, i64::MIN, i128::MIN);
    let [unsigned, signed] = [format!("{unsigned:?}"), format!("{signed:?}")];
    let array = |tuple: &str| tuple.replace('(', "[").replace(')', "]").replace(' ', "");
    for (method, json, in_rust) in [
        ("unsigned", &*array(&unsigned), &*unsigned),
        ("signed", &array(&signed), &signed),
        ("single", "0.1", "0.1"),
        ("single", "\"-inf\"", "-inf"),
        ("double", "-1e-7", "-1e-7"),
        ("double", "-0.0", "-0.0"),
        ("double", "1.7976931348623157e308", "1.7976931348623157e308"),
        ("double", "\"NaN\"", "NaN"),
        ("flag", "true", "true"),
        ("letter", "\"🦀\"", "'🦀'"),
        ("text", "\"héllo, 世界\"", "'héllo, 世界'"),
        ("text", r#""\n\u001b\u009b\u202e""#, r"'\\n\\u{1b}\\u{9b}\\u{202e}'"),
        ("bytes", "[0,255]", "[0, 255]"),
        ("array", "[1,2,300]", "[1, 2, 300]"),
        ("nothing", "null", "()"),
        ("nested", "null", "None"),
        ("nested", "[null]", "Some(None)"),
        ("nested", "[7]", "Some(Some(7))"),
        (
            "shapes",
            r#"["Empty",{"Circle":2.5},{"Line":[{"x":1,"label":null},{"x":-2,"label":"b"}]},{"Polygon":{"points":[]}}]"#,
            "[Empty, Circle(2.5), Line(Point { x: 1, label: None }, Point { x: -2, label: Some('b') }), Polygon { points: [] }]",
        ),
        (
            "named",
            r#"[5,[1,null],{"secs":1,"nanos":500000000},{"V4":{"octets":[127,0,0,1]}}]"#,
            "(Meters(5), Pair(1, Marker), 1.5s, 127.0.0.1)",
        ),
        ("socket", r#"{"V6":{"ip":{"octets":[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1]},"port":80}}"#, "[::1]:80"),
        (
            "tree",
            r#"{"type":1,"children":[{"type":2,"children":[],"extra":null}],"extra":{"a":[-3,0.5]}}"#,
            "Node { type: 1, children: [Node { type: 2, children: [], extra: None }], extra: Some({'a': (-3, 0.5)}) }",
        ),
        ("outcome", r#"{"Err":"no"}"#, "Err('no')"),
        ("by_name", r#"{"1":true,"b":false}"#, "{'1': true, 'b': false}"),
        ("by_number", r#"{"-9223372036854775808":null}"#, "{-9223372036854775808: ()}"),
        ("by_point", r#"[[{"x":1,"label":null},2]]"#, "{Point { x: 1, label: None }: 2}"),
    ] {
        assert_eq!(run("call", server.local_addr(), &[method, json]).ok(), format!("[{json},\"{in_rust}\"]"));
    }
}

#[test]
fn shorter_forms_are_taken_too() {
    let server = serve();
    for (method, json, printed) in [
        ("bytes", "\"hi\"", "[[104,105],"),
        ("double", "3", "[3.0,"),
        ("tree", r#"{"type":1}"#, r#"[{"type":1,"children":[],"extra":null},"#),
        ("by_point", r#"[[{"x":1},2]]"#, r#"[[[{"x":1,"label":null},2]],"#),
        ("by_name", r#"[["a",true]]"#, r#"[{"a":true},"#),
    ] {
        assert!(run("call", server.local_addr(), &[method, json]).ok().starts_with(printed), "{json}");
    }
}

#[test]
fn a_word_that_is_no_json_is_a_string_exactly_as_typed() {
    let server = serve();
    let call = |method, word| run("call", server.local_addr(), &[method, word]).ok();
    for word in ["hello", " two words ", "", "/a/b", "[::1]:80", "007", "-5x", " -5x", "1.2.3"] {
        assert_eq!(call("text", word), format!("[\"{word}\",\"'{word}'\"]"));
    }
    for (method, word, printed) in [
        ("letter", "é", r#"["é","'é'"]"#),
        ("maybe", "hello", r#"["hello","Some('hello')"]"#),
        ("maybe", "null", r#"[null,"None"]"#),
        ("shape", "Empty", r#"["Empty","Empty"]"#),
        ("double", "NaN", r#"["NaN","NaN"]"#),
    ] {
        assert_eq!(call(method, word), printed);
    }
}

#[test]
fn a_wrong_value_is_named_by_its_path_and_its_type() {
    let server = serve();
    for (method, json, cause) in [
        (
            "unsigned",
            "[0,0,0,18446744073709551616,0]",
            "`value[3]`: expected u64, but got 18446744073709551616",
        ),
        ("unsigned", "[-1,0,0,0,0]", "`value[0]`: expected u8, but got -1"),
        ("single", "1e39", "expected f32"),
        ("letter", "\"ab\"", "expected char"),
        ("text", "42", "expected String, but got 42: quote it, as in '\"42\"'"),
        ("maybe", "true", "expected String, but got true: quote it"),
        ("text", "\"open", "expected String, but `\"open` is not JSON"),
        ("letter", "ab", "expected char"),
        ("bytes", "hello", "expected Vec<u8>, but `hello` is not JSON"),
        ("shape", "Square", "no variant `Square`"),
        ("shape", "{Circle:1}", "expected Shape, but `{Circle:1}` is not JSON"),
        ("array", "[1,2]", "expected [u16; 3], but got [1,2]"),
        ("nested", "7", "expected Option<Option<u8>>, which is null or a value in brackets"),
        ("shapes", r#"["Square"]"#, "no variant `Square`, only Empty, Circle, Line, Polygon"),
        ("shapes", r#"["Circle"]"#, "`value[0].Circle`: expected f32"),
        (
            "shapes",
            r#"[{"Polygon":{"points":[{"x":true}]}}]"#,
            "`value[0].Polygon.points[0].x`: expected i16",
        ),
        ("by_point", r#"[[{"x":1,"y":2},2]]"#, "expected Point, which has no field `y`, only x, label"),
        ("by_point", "[[{},2]]", "its field `x: i16` is missing"),
        ("by_number", r#"{"a":null}"#, "`value[\"a\"]`: expected i64"),
        ("bytes", &"[".repeat(10_000), "expected Vec<u8>"),
    ] {
        run("call", server.local_addr(), &[method, json]).fails(2, cause);
    }
}

#[test]
fn list_defines_each_named_type_once() {
    let listing = run("list", serve().local_addr(), &[]).ok();
    for line in [
        "fn outcome(value: Result<u8, String>) -> Result<(Result<u8, String>, String), ()>;",
        "fn by_point(value: Map<Point, u8>)",
        "enum Shape { Empty, Circle(f32), Line(Point, Point), Polygon { points: Vec<Point> } }",
        "struct Point { x: i16, label: Option<String> }",
        "struct Node { type: u8, children: Vec<Node>, extra: Option<Cbor> }",
        "struct Meters(u32);",
        "struct Pair(u8, Marker);",
        "struct Marker;",
    ] {
        assert_eq!(listing.matches(line).count(), 1, "{line} in {listing}");
    }
}
