//! An address that parses is printed as text that parses to the same address.
#![no_main]

use rpc_sans_io::transport::Address;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Address>() {
        Ok(address) => assert_eq!(address.to_string().parse(), Ok(address)),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
    assert!(Address::parse_list(text).ok().is_none_or(|(list, _)| !list.is_empty()));
});
