//! Each mistake with the attributes gets a message that says what to do. After changing a message,
//! run this with `TRYBUILD=overwrite` and read the difference.

#[test]
fn mistakes_are_explained() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
