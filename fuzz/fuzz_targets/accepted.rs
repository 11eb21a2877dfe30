//! Every error must name a line, and a UTF-8 file must give the same when saved as UTF-16.
#![no_main]

use scram_core::audit::parse_accepted_file;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let read = |bytes: &[u8]| parse_accepted_file(bytes, str::to_owned);
    let outcome = read(file);
    match &outcome {
        Ok(entries) => assert!(entries.iter().all(|entry| entry.last_day().abs() < 3_000_000)),
        Err(fault) => assert!(fault.starts_with("line ")),
    }
    // With a NUL it was read as UTF-16 in the first place.
    if let Some(text) = str::from_utf8(file).ok().filter(|text| !text.contains('\0')) {
        let utf16: Vec<u8> =
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read(&utf16), outcome);
    }
});
