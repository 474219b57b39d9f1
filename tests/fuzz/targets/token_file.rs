//! Token files in both formats, and the identifiers inside them.
#![no_main]

use rpc_sans_io::security::sasl::{DelegationIdentifier, TokenFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = DelegationIdentifier::parse(bytes);
    match TokenFile::parse(bytes) {
        Ok(file) => {
            assert!(file.tokens().len() <= bytes.len());
            for token in file.tokens().iter().take(8) {
                let _ = (DelegationIdentifier::parse(token.identifier()), file.find(token.service()));
            }
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
});
