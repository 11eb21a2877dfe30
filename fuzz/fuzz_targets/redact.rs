//! Any text must be maskable as a statement and as each field of an entry, and stay valid UTF-8 if it was.
#![no_main]

use scram_core::redact::{
    Fields, LogEntry, RunningStatement, Strings, Suspicion, Syntax, mask_entry,
    secrets_of_statement, setting_shows_secret, without_copy,
};

const FORMATS: [&str; 4] = ["", "AUDIT: %s", "plan:\n%s", "parameter \"%s\""];
const SQLSTATES: [&[u8; 5]; 4] = [b"00000", b"42601", b"42883", b"40P01"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choices, text @ ..] = input else { return };
    let choice = |shift: u8, mask: u8| usize::from(choices >> shift & mask);
    let strings = [Strings::Standard, Strings::WithEscapes][choice(0, 1)];
    let syntax = Syntax { strings, has_had_other_strings: text.len() % 2 == 0, ..Syntax::DEFAULT };
    let entry = LogEntry {
        texts: Fields::<()>::default().map(|()| text),
        format: FORMATS[choice(1, 3)].as_bytes(),
        sqlstate: *SQLSTATES[choice(3, 3)],
        is_error: true,
        position: Some(text.len() / 2).filter(|_| choice(5, 1) == 1),
        internal_position: None,
    };
    let secrets = &secrets_of_statement(without_copy(text, syntax), syntax, Suspicion::None);
    let statement = RunningStatement {
        secrets,
        has_parsed: choice(6, 1) == 1,
        has_handled_secret: choice(7, 1) == 1,
    };
    let masked = mask_entry(&entry, statement, syntax).texts;
    if str::from_utf8(text).is_ok() {
        let all = [masked.statement.clone()].into_iter().chain(masked.of_report());
        assert!(all.flatten().all(|text| String::from_utf8(text).is_ok()));
    }
    setting_shows_secret(text, text);
});
