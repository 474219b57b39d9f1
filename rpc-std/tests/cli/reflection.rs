//! The bytes of reflection, which `docs/wire.md` shows too.

use std::collections::BTreeMap;

use rpc_smol::builtin::{
    Catalog, Description, EvolutionService, Page, ReflectionProxy, SchemasService, Served, evolution_methods,
    health_methods, reflection_methods, schemas_methods,
};
use rpc_smol::method::{Key, Method};
use rpc_smol::wire::Target;
use rpc_smol::{ErrorKind, Server, message, service};
use rpc_std::Client;

use crate::services::{CalcService, Handler, serve};

fn specified(hex: &str) -> Vec<u8> {
    assert!(include_str!("../../../docs/wire.md").contains(&format!("`{hex}`")), "docs/wire.md lacks {hex}");
    hex::decode(hex.replace(' ', "")).unwrap()
}

/// A server that describes `served` alone, and a client of it.
fn describing(served: Served) -> (Server, Client) {
    let server = Server::builder().service(Description([served])).bind("127.0.0.1:0").unwrap();
    let client = Client::connect(server.local_addr()).unwrap();
    (server, client)
}

#[test]
fn the_keys_are_as_specified() {
    let bytes = |Key { protocol, version, method, shape }| {
        [&protocol.to_le_bytes()[..], &[version as u8], &method.to_le_bytes(), &shape.to_le_bytes()].concat()
    };
    assert_eq!(bytes(reflection_methods::Describe::INFO.key.unwrap()), specified("b911 01 4395 009e948e"));
    assert_eq!(bytes(health_methods::Check::INFO.key.unwrap()), specified("3c57 01 5fda 33557f35"));
    assert_eq!(bytes(schemas_methods::Describe::INFO.key.unwrap()), specified("b911 02 4395 c59e5cc8"));
    assert_eq!(bytes(evolution_methods::Compare::INFO.key.unwrap()), specified("891c 01 f32c 9de887bb"));
    assert_eq!(
        bytes(rpc_sans_io::callback::tunnels_methods::Offer::INFO.key.unwrap()),
        specified("68e2 01 580c b306775e")
    );
}

#[test]
fn the_types_of_version_2_are_as_specified() {
    let mut catalog = Catalog::default();
    catalog.add::<SchemasService<Catalog>>().unwrap();
    catalog.add::<EvolutionService<Catalog>>().unwrap();
    let schema = catalog.schema();
    assert_eq!(schema.definitions.len(), 11);
    for definition in &schema.definitions {
        let line = format!(" {} {}\n", definition.name, schema.view(&definition.content));
        assert!(include_str!("../../../docs/wire.md").contains(&line), "docs/wire.md lacks{line}");
    }
}

#[test]
fn the_description_and_its_pages_are_as_specified() {
    let (_server, client) = describing(Served::of(&CalcService(Handler::new())));
    let whole = specified(
        "0e436c69656e7450726f746f636f6c 01 01 03616464 00 01 d726 d593 c978ee67 7b02 0161 09 0162 09 09 3d 0b52656d6f74654572726f72 2802 0f 0f",
    );
    for (offset, limit) in [(0, u16::MAX), (0, 0), (50, 100), (7, 1), (u32::MAX, 9)] {
        let page = ReflectionProxy::new(&client).describe(offset, limit).unwrap();
        assert!(page.bytes.iter().eq(whole.iter().skip(offset as usize).take(limit.into())));
    }
    let answer = client.raw(Target::Key(reflection_methods::Describe::INFO.key.unwrap()), vec![1, 4]);
    assert_eq!(*answer.body, specified("39 adada3db08 04 436c6965"));
}

#[message]
enum T {
    A,
    B([u8; 4]),
    C { m: BTreeMap<String, Option<Vec<f64>>> },
}

#[service]
trait Types {
    fn get(&self) -> Result<(T, (bool, u8, u16, u32, u64, u128), (i8, i16, i32, i64, i128, f32)), char>;
}

impl Types for () {
    fn get(&self) -> Result<(T, (bool, u8, u16, u32, u64, u128), (i8, i16, i32, i64, i128, f32)), char> {
        Err('x')
    }
}

#[test]
fn types_are_described_as_specified() {
    let (_server, client) = describing(Served::of(&TypesService(())));
    let page = ReflectionProxy::new(client).describe(0, Page::CAPACITY).unwrap();
    let example = specified("3d 0154 7c03 0141 2800 0142 2801 2a04 02 0143 7b01 016d 3a 0f 3f 5b 0d");
    assert!(page.bytes.ends_with(
        &[&example[..], b"(\x06\x01\x02\x03\x04\x05\x06(\x06\x07\x08\x09\x0a\x0b\x0c\x0e"].concat()
    ));
}

#[test]
fn an_authorizer_can_refuse_reflection() {
    let (server, _) = serve(|server| server.authorize(|call| call.protocol != "trunkline.Reflection"));
    let reflection = ReflectionProxy::new(Client::connect(server.local_addr()).unwrap());
    assert_eq!(reflection.describe(0, 100).unwrap_err().kind(), ErrorKind::Denied);
}
