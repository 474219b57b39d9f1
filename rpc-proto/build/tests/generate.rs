//! The text that is generated. `tests/hadoop/recipe` and `tests/hadoop/clients` compile it and call Java with it.

use std::fs;

use prost::Message;
use rpc_proto_build::Builder;

const CALC: &str = "
    package calc;
    message Terms { optional int32 a = 1; }
    service Calc {
        rpc getURL(Terms) returns (Terms) { option idempotency_level = NO_SIDE_EFFECTS; }
        rpc Add(Terms) returns (Terms) { option idempotency_level = IDEMPOTENT; }
        rpc reset(Terms) returns (Terms);
        rpc New(Terms) returns (Terms);
    }";

/// The code for `package`, with single spaces, or the error.
fn generate(builder: Builder, package: &str, proto: &str) -> Result<String, String> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.proto"), format!("syntax = 'proto2';\n{proto}")).unwrap();
    builder
        .out_dir(directory.path())
        .compile(&["a.proto"], &[&directory])
        .map_err(|error| error.to_string())?;
    let code = fs::read_to_string(directory.path().join(format!("{package}.rs"))).unwrap();
    Ok(code.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[track_caller]
fn check(code: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(code.contains(part), "{part} is not in {code}"));
}

#[test]
fn methods_keep_their_exact_names_and_the_files_markings() {
    let code = generate(Builder::new(), "calc", CALC).unwrap();
    check(
        &code,
        &[r#"name = "calc.Calc""#, "version = 1", r#"#[idempotent] #[java_name = "getURL"] fn get_url("#],
    );
    check(&code, &[r#"#[idempotent] #[java_name = "Add"] fn add("#, r#"`reset`. #[java_name = "reset"]"#]);
    check(&code, &[r#"#[java_name = "New"] fn new_("#]);
}

#[test]
fn the_builder_names_selects_and_marks() {
    let builder = Builder::new()
        .runtime("rpc-smol")
        .protocol("calc.Calc", "com.example.Calc", 7)
        .only(&["calc.Calc.Add"])
        .method_attribute("calc.Calc.Add", "#[at_most_once]");
    let code = generate(builder, "calc", CALC).unwrap();
    check(&code, &["::rpc_smol::service", r#"name = "com.example.Calc""#, "version = 7", "#[at_most_once]"]);
    assert!(!code.contains("idempotent") && !code.contains("reset"), "{code}");
}

#[test]
fn hadoops_own_service_gets_its_protocols_name_and_markings() {
    let proto = "package hadoop.hdfs; message M {} service ClientNamenodeProtocol {
        rpc delete(M) returns (M); rpc getEZForPath(M) returns (M); rpc addedLater(M) returns (M); }";
    let code = generate(Builder::new(), "hadoop.hdfs", proto).unwrap();
    check(&code, &[r#"name = "org.apache.hadoop.hdfs.protocol.ClientProtocol""#, "ClientNamenodeProtocolPB"]);
    check(
        &code,
        &[r#"#[at_most_once] #[java_name = "delete"]"#, r#"only reads. #[idempotent] #[java_name = "getEZ"#],
    );
    check(&code, &["`addedLater`. #[java_name"]);
}

#[test]
fn a_mistake_is_named() {
    for (builder, proto, cause) in [
        (Builder::new().only(&["Calc"]), CALC, "there is no `Calc`; the services are calc.Calc"),
        (Builder::new().protocol("calc.calc", "a", 1), CALC, "there is no `calc.calc`"),
        (
            Builder::new().method_attribute("calc.Calc.add", "#[deferred]"),
            CALC,
            "there is no `calc.Calc.add`",
        ),
        (
            Builder::new(),
            "message M {} service S { rpc m(M) returns (stream M); }",
            "S.m: Hadoop's wire has no streams",
        ),
        (Builder::new(), "message M {", "a.proto"),
        (Builder::new(), "import 'absent.proto';", "absent.proto"),
    ] {
        check(&generate(builder, "calc", proto).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_descriptor_set_must_be_one_and_have_its_imports() {
    let file = prost_types::FileDescriptorProto { dependency: vec!["b.proto".into()], ..Default::default() };
    let partial = prost_types::FileDescriptorSet { file: vec![file] }.encode_to_vec();
    for (bytes, cause) in [(CALC.as_bytes(), "not a descriptor set"), (&partial, "lacks b.proto")] {
        let path = tempfile::NamedTempFile::new().unwrap();
        fs::write(&path, bytes).unwrap();
        check(&Builder::new().compile_descriptor_set(&path).unwrap_err().to_string(), &[cause]);
    }
}
