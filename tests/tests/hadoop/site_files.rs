//! Reading a cluster's XML files as Hadoop does.

use std::fs;

use rpc_std::hadoop::Configuration;
use tempfile::TempDir;
use trunkline_tests::hadoop::peer;

use crate::support::succeeds;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/hadoop/site");
const JAVAS_READING: &str = include_str!("../../hadoop/site/expected.txt");

/// A directory in which `core-site.xml` has these bytes.
fn core_site(bytes: impl AsRef<[u8]>) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("core-site.xml"), bytes).unwrap();
    directory
}

#[test]
fn every_form_of_a_site_file_reads_as_in_java() {
    let conf = Configuration::read(SAMPLE, &["core-site.xml", "hdfs-site.xml", "absent.xml"]).unwrap();
    let line = |key| format!("{key}={}\n", conf.get(key).unwrap().unwrap().replace('\n', "\\n"));
    assert_eq!(conf.keys().map(line).collect::<String>(), JAVAS_READING);
}

#[test]
#[ignore = "needs Java"]
fn the_recorded_reading_is_javas() {
    assert_eq!(succeeds(&mut peer(&["configuration", SAMPLE])), JAVAS_READING);
}

#[test]
fn a_file_may_have_a_byte_order_mark_or_be_utf_16() {
    let text = "\u{feff}<configuration><property name='a' value='é'/></configuration>";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let conf = Configuration::read(core_site(bytes), &["core-site.xml"]).unwrap();
        assert_eq!(conf.get("a").unwrap().unwrap(), "é");
    }
}

#[test]
fn a_broken_file_is_named_with_its_fault() {
    for (text, cause) in [
        ("", "not valid XML"),
        ("<configuration>\n<property></configuration>", "not valid XML: 2:"),
        ("<configuration/><property name='a' value='b'/>", "not valid XML"),
        ("<configuration><include href='absent.xml'/></configuration>", "absent.xml, which does not exist"),
        ("<configuration><include href='core-site.xml'/></configuration>", "nest more than 16 deep"),
        ("<configuration><include href='http://127.0.0.1:1/a'/></configuration>", "only local files"),
        ("<!DOCTYPE c [<!ENTITY a SYSTEM 'a.xml'>]><configuration>&a;</configuration>", "external entities"),
    ] {
        let error = Configuration::read(core_site(text), &["core-site.xml"]).unwrap_err().to_string();
        assert!(error.contains("core-site.xml: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn keys_that_refer_to_each_other_are_an_error() {
    let site = core_site("<c><property name='a' value='${b}'/><property name='b' value='${a}'/></c>");
    let error = Configuration::read(site, &["core-site.xml"]).unwrap().get("a").unwrap_err().to_string();
    assert!(error.starts_with("a in ") && error.contains("core-site.xml: its variables refer"), "{error}");
}
