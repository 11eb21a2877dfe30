//! Whatever has a right checksum must load, and leave a record that can be used and saved again.
#![no_main]

use scram_core::hba::listeners::Transport;
use scram_core::hba::method::Method;
use scram_core::logins::attempt::{Attempt, Outcome};
use scram_core::logins::contents::Contents;
use scram_core::logins::entries::Change;
use scram_core::logins::file;
use scram_core::logins::record::{Now, Record};
use sha2::{Digest, Sha256};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let _any_answer = file::read(body);
    let Ok((contents, origin)) = file::read(&[body, &Sha256::digest(body)].concat()) else {
        return;
    };
    let (mut region, mut copy) = (vec![0; Record::words(3)], contents.clone());
    Record::open(&mut region, 3, Now { time: 1, steady: 1 }, |record| {
        record.restore(contents.clone());
        assert!(record.copy_roles(&mut copy) && record.copy_clients(&mut copy));
        for (client, outcome) in
            copy.clients.iter().zip([Outcome::Login, Outcome::Failure, Outcome::Hangup])
        {
            let (key, credential, role_name) = (client.key, client.credential, client.role_name);
            let (transport, method) = (Transport::Tls, Method::Md5);
            let attempt = Attempt {
                key,
                database_exists: true,
                transport,
                method,
                credential,
                role_name,
                application_name: role_name,
            };
            record.note(&attempt, outcome);
        }
        contents
            .roles
            .iter()
            .for_each(|activity| record.apply(&Change::Drop { role: activity.role }));
        assert_eq!(record.sizes(), [0, 0]);
    });
    let mut saved = Vec::new();
    file::write(&copy, origin, &mut saved).unwrap();
    assert_eq!(file::read(&saved), Ok((Contents { is_crowded: false, ..copy }, origin)));
});
