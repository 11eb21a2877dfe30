//! Every word must be usable, and a UTF-8 file must give the same words when saved as UTF-16.
#![no_main]

use scram_core::scram::{Banned, check_password_length};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(list) = Banned::parse(file.to_vec().into()) else { return };
    assert_eq!(list.words().count(), list.count());
    for word in list.words() {
        assert!(!word.is_empty() && !word.contains(&b'\n') && !word.contains(&b'\r'));
        assert!(check_password_length(word).is_ok());
    }
    if let Ok(text) = str::from_utf8(file) {
        let marked = format!("\u{feff}{}", text.strip_prefix('\u{feff}').unwrap_or(text));
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let words = |list: &Banned| list.words().map(|word| word.to_vec()).collect::<Vec<_>>();
        assert_eq!(words(&Banned::parse(utf16.into()).unwrap()), words(&list));
    }
});
