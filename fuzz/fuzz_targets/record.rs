//! Whatever has a right checksum must load, and leave a record that can be used and saved again.
#![no_main]

use scram_core::clients::{Records, Show, failing_by_role};
use scram_core::hba::{Method, Transport};
use scram_core::record::imports_file::{self as imports_file, Depth};
use scram_core::record::{
    Attempt, Change, Networks, Now, Outcome, Record, RecordLock, ServerId, ServerRecord, TagKey,
    Tracking, apply_change, copy_contents, note_attempt, record_file,
};
use sha2::{Digest, Sha256};

const ID: ServerId = ServerId(1);

struct Region(Vec<u64>);

impl RecordLock for Region {
    fn with<T>(&mut self, work: impl FnOnce(&mut Record) -> T) -> T {
        Record::open(&mut self.0, 3, Now { time: 1, steady: 1 }, work)
    }
}

/// The input as blocks with right checksums. The bytes `||` end a block.
fn blocks(mut input: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !input.is_empty() {
        let length = input.windows(2).position(|pair| pair == b"||").unwrap_or(input.len());
        let block = [&(length as u32).to_le_bytes(), &input[..length]].concat();
        bytes.extend([&block[..], &Sha256::digest(&block)].concat());
        input = input.get(length + 2..).unwrap_or_default();
    }
    bytes
}

fn load_and_use(bytes: &[u8], key: &TagKey) {
    let Ok((loaded, origin)) = record_file::read(bytes, ID, key) else { return };
    ServerRecord::new(&mut loaded.clone(), origin.server_name, origin.saved_at, origin.key);
    let region = &mut Region(vec![0; Record::words(3)]);
    region.with(|record| record.restore(loaded.clone()));
    let mut copy = copy_contents(region);
    for (client, outcome) in
        copy.clients.iter().zip([Outcome::Login, Outcome::Failure, Outcome::Hangup])
    {
        let attempt = Attempt {
            failure: Default::default(),
            key: client.key,
            database_exists: true,
            transport: Transport::Tls,
            method: Method::Md5,
            credential: client.credential,
            role_name: client.role_name,
            application_name: client.role_name,
        };
        note_attempt(region, &attempt, outcome);
    }
    for activity in &loaded.roles {
        apply_change(region, &Change::Drop { role: activity.role });
    }
    let emptied = copy_contents(region);
    assert!(emptied.roles.is_empty() && emptied.clients.is_empty());

    let (again, _) = record_file::read(&record_file::write(&copy, origin), ID, key).unwrap();
    assert_eq!((again.tracking, again.clients.len()), (copy.tracking, copy.clients.len()));
    Networks::parse(b"0.0.0.0/1, ::/1").unwrap().group(&mut copy.clients);
    let show = Show { name: |_| String::new(), time: |_| String::new() };
    failing_by_role(&Records::new(copy, origin.server_name, 1, origin.key, show));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let key = &TagKey::new(&[1; 32], &[2; 32]);
    load_and_use(input, key);
    // Version 1 has one checksum, at its end.
    load_and_use(&[input, &Sha256::digest(input)].concat(), key);
    for header in [b"pg_scram_log\x02\0\0\0", b"pg_scram_log\x03\0\0\0"] {
        load_and_use(&[&header[..], &blocks(input)].concat(), key);
    }
    for header in [b"pg_scram_imp\x01\0\0\0", b"pg_scram_imp\x02\0\0\0"] {
        let read = |bytes: &[u8]| imports_file::read(bytes, ID, key, Depth::Whole);
        if let Ok(imports) = read(&[&header[..], &blocks(input)].concat()) {
            imports.quiet_by_role(&Tracking::default(), 1);
            assert!(read(&imports_file::write(&imports, ID)).is_ok());
        }
    }
});
