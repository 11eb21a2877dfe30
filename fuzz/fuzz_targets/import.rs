//! Any JSON is refused with a short plain message, or gives records that can be stored and exported.
#![no_main]

use scram_core::base::json::Json;
use scram_core::logins::learning::known;
use scram_core::logins::networks::Networks;
use scram_core::logins::servers::export::Export;
use scram_core::logins::servers::file::{self, Depth};
use scram_core::logins::servers::imports::Imports;
use scram_core::logins::servers::parse::parse;
use scram_core::logins::servers::record::Size;
use scram_core::logins::tags::TagKey;
use scram_core::logins::tracking::Tracking;
use serde_json::Value;

/// In the year 2031.
const NOW: i64 = 1_000_000_000_000_000;

fn to_value(json: Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(value) => value.into(),
        Json::Text(value) => value.into(),
        Json::Array(_, elements) => elements.map(to_value).collect(),
        Json::Object(members) => members.into_iter().map(|(key, v)| (key, to_value(v))).collect(),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(value) = serde_json::from_slice::<Value>(input) else { return };
    let key = &TagKey::new(&[1; 32], &[2; 32]);
    let mut export: Export = match parse(&value, NOW, Some(key)) {
        Ok(export) => export,
        Err(error) => {
            let is_plain = error.message.bytes().all(|byte| matches!(byte, b' '..=b'~'));
            return assert!(is_plain && error.message.len() < 1000);
        }
    };
    let again = parse(&to_value(export.clone().into_json()), NOW, None).unwrap();
    assert!(again.servers.iter().map(|r| r.size()).eq(export.servers.iter().map(|r| r.size())));

    let tracking = Tracking::default();
    let mut imports = Imports::default();
    imports.merge(export.servers.clone(), &tracking, NOW, Size::LIMIT);
    imports.quiet_by_role(&tracking, NOW);
    let bytes = file::write(&imports, tracking.server);
    assert_eq!(file::read(&bytes, tracking.server, key, Depth::Whole), Ok(imports));

    let networks = Networks::parse(b"10.0.0.0/8, ::/0").unwrap();
    export.servers.iter_mut().for_each(|record| networks.group(&mut record.clients));
    known::by_role(&export.servers, 0);
});
