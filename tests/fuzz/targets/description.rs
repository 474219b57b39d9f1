//! Descriptions in both versions: neither parser panics, and what one accepts can be shown, sent on and compared.
#![no_main]

use rpc_sans_io::schema::Schema;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for schema in [Schema::decode_version_1(bytes), Schema::decode(bytes)].into_iter().flatten() {
        for definition in &schema.definitions {
            let view = schema.view(&definition.content);
            let _ = view.of(view.content()).to_string();
        }
        // Version 1 allows deeper types than the decoder of version 2 does.
        assert!(Schema::decode(&schema.encode()).ok().is_none_or(|again| again == schema));
        let mut other = schema.clone();
        other
            .protocols
            .iter_mut()
            .flat_map(|protocol| &mut protocol.methods)
            .for_each(|method| method.key.shape ^= 1);
        let _ = schema.changes_to(&other);
    }
});
