//! Any JSON is refused with a short plain message, or gives records that can be stored and exported.
#![no_main]

use scram_core::clients::{Clients, Period, Records, Scope, Show, failed_clients};
use scram_core::cluster::Roles;
use scram_core::record::imports_file::{self, Depth};
use scram_core::record::{Contents, Export, FixedName, Imports, Networks, Size, TagKey, Tracking};
use scram_core::sharing::{Greeting, Offer};

/// In the year 2031.
const NOW: i64 = 1_000_000_000_000_000;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let key = &TagKey::new(&[1; 32], &[2; 32]);
    // The messages of an exchange are as untrusted.
    let _ = (Greeting::parse(input), Offer::parse(input, NOW, Some(key)));
    let mut export = match Export::parse(input, NOW, Some(key)) {
        Ok(export) => export,
        Err(error) => {
            let is_plain = error.message.bytes().all(|byte| matches!(byte, b' '..=b'~'));
            return assert!(is_plain && error.message.len() < 1000);
        }
    };
    let again = Export::parse(export.clone().into_json().as_bytes(), NOW, None).unwrap();
    assert!(again.servers.iter().map(|r| r.size()).eq(export.servers.iter().map(|r| r.size())));

    let tracking = Tracking::default();
    let mut imports = Imports::default();
    imports.merge(export.servers.clone(), &tracking, NOW, Size::LIMIT);
    imports.quiet_by_role(&tracking, NOW);
    let bytes = imports_file::write(&imports, tracking.server);
    assert_eq!(imports_file::read(&bytes, tracking.server, key, Depth::Whole), Ok(imports));

    let networks = Networks::parse(b"10.0.0.0/8, ::/0").unwrap();
    export.servers.iter_mut().for_each(|record| networks.group(&mut record.clients));
    let show = Show { name: |name| name.escape_ascii().to_string(), time: |time| time.to_string() };
    let mut records = Records::new(Contents::default(), FixedName::new(b""), NOW, key.id(), show);
    records.imports.merge(export.servers, &tracking, NOW, Size::LIMIT);
    let roles = Roles::new(Vec::new());
    assert!(failed_clients(&records, &roles).iter().all(|client| client.failures > 0));
    let clients = Clients::new(&records, &roles, key, Period::ALL_TIME);
    clients.gaps(Scope::Cluster);
    assert!(clients.all().iter().all(|client| !clients.neighbours(client).is_empty()));
});
