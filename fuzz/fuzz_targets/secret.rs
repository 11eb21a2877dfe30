//! Whatever is read as a verifier must read the same when written out plainly.
#![no_main]

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use scram_core::scram::{Dialect, Secret, Verifier};

fn plainly(verifier: &Verifier) -> String {
    let [salt, stored, server] = [&verifier.salt[..], &verifier.stored_key, &verifier.server_key]
        .map(|bytes| STANDARD.encode(bytes));
    format!("SCRAM-SHA-256${}:{salt}${stored}:{server}", verifier.count)
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    for dialect in [Dialect::Strtok, Dialect::Strsep] {
        let secret = Secret::parse(text, dialect);
        let is_password =
            !text.is_empty() && secret.kind() == "plaintext" && secret.problem().is_none();
        assert_eq!(Secret::require_password(text, dialect).is_ok(), is_password);
        if let Some(plain) = secret.verifier().map(plainly) {
            assert_eq!(
                Secret::parse(plain.as_bytes(), dialect).verifier().map(plainly),
                Some(plain)
            );
        }
    }
});
