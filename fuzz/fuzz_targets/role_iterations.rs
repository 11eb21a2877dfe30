//! Whatever parses must parse the same with every name in quotes.
#![no_main]

use scram_core::base::DatabaseText;
use scram_core::cluster::{RoleIterations, RoleList};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    assert_eq!(RoleList::parse(text).map(drop), RoleList::check(text));
    let Ok(parsed) = RoleIterations::parse(text) else { return };
    let entries = parsed.0.iter().map(|entry| {
        let plus = if entry.roles.members { "+" } else { "" };
        format!(
            "{plus}\"{}\"={}",
            DatabaseText::new(&entry.roles.name[..]).to_string().replace('"', "\"\""),
            entry.count
        )
    });
    let quoted = entries.collect::<Vec<_>>().join(", ");
    assert_eq!(RoleIterations::parse(&DatabaseText::of_message(&quoted)), Ok(parsed));
});
