//! Everything that rehash at login reads from outside: a client's reply, a ticket, a key and a mark.
#![no_main]

use scram_core::record::TagKey;
use scram_core::rehash::mark::{self, Mark};
use scram_core::rehash::{Ticket, read_reply};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut rest = input;
    if let Ok(password) = read_reply(&mut rest) {
        let length = (password.len() as u32 + 5).to_be_bytes();
        assert_eq!([b"p", &length[..], &password, b"\0", rest].concat(), input);
        assert!(!password.contains(&0));
    }
    assert!(Ticket::open(input, &TagKey::new(&[1; 32], &[2; 32])).is_err());
    if let Some(key) = TagKey::from_file(input, &[2; 32]) {
        assert!(key.to_file().trim().as_bytes().eq_ignore_ascii_case(input.trim_ascii()));
    }
    if let Some(client) = mark::client_in(1, input) {
        assert_eq!(
            mark::client_in(1, &mark::content(&client)).map(|again| again.transport()),
            Some(client.transport())
        );
    }
    if let Some(mark) = str::from_utf8(input).ok().and_then(Mark::from_file_name) {
        assert_eq!(mark.file_name().as_bytes(), input);
    }
});
