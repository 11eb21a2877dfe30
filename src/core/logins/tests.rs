//! Checks the login record against a plain model of its rules, and its file against damage.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use bytemuck::Zeroable;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::cluster::roles::{Role, Roles};
use crate::hba::file::File;
use crate::hba::listeners::Transport;
use crate::hba::method::Method;
use crate::hba::model::Model;
use crate::logins::attempt::{Attempt, Outcome};
use crate::logins::contents::Contents;
use crate::logins::dry_run::DryRun;
use crate::logins::entries::{Change, ClientKey, Credential, FixedName};
use crate::logins::file::{self, Origin};
use crate::logins::reason::Reason;
use crate::logins::record::{Now, Record, Storage};
use crate::scram::hmac::HmacKey;
use crate::scram::secret::parse::Dialect;
use crate::scram::secret::types::Secret;

const ORIGIN: Origin = Origin { system_identifier: 1, inode: 2, is_final: 1 };

pub struct Region {
    words: Vec<u64>,
    max_clients: usize,
    pub now: Now,
}

impl Region {
    pub fn new(max_clients: usize) -> Self {
        Self {
            words: vec![0; Record::words(max_clients)],
            max_clients,
            now: Now { time: 1, steady: 1 },
        }
    }

    pub fn with<T>(&mut self, work: impl FnOnce(&mut Record) -> T) -> T {
        self.now.time += 1;
        Record::open(&mut self.words, self.max_clients, self.now, work)
    }

    pub fn contents(&mut self) -> Contents {
        self.with(|record| {
            let [roles, clients] = record.sizes();
            let (roles, clients) =
                (vec![Zeroable::zeroed(); roles], vec![Zeroable::zeroed(); clients]);
            let mut contents = Contents { roles, clients, ..Contents::default() };
            assert!(record.copy_roles(&mut contents) && record.copy_clients(&mut contents));
            contents.clients.sort_by_key(|client| client.sequence);
            contents
        })
    }

    /// The key, the logins and the failed attempts of each client, oldest first.
    fn clients(&mut self) -> Vec<(ClientKey, u64, u64)> {
        self.contents()
            .clients
            .iter()
            .map(|client| (client.key, client.logins, client.failures + client.hangups))
            .collect()
    }
}

pub fn attempt(role: u32, host: u8) -> Attempt {
    Attempt {
        key: ClientKey::new(role, Some(b"db"), Some(Ipv4Addr::new(10, 0, 0, host).into())),
        database_exists: true,
        transport: Transport::Plain,
        method: Method::Md5,
        credential: Credential::default(),
        role_name: FixedName::new(format!("r{role}").as_bytes()),
        application_name: FixedName::new(b"app"),
    }
}

/// The rules of eviction as the manual has them, in the plainest way.
fn expected(
    clients: &mut Vec<(ClientKey, u64, u64)>,
    latest: &mut HashMap<u32, ClientKey>,
    max: usize,
    (key, is_login): (ClientKey, bool),
) {
    if is_login {
        latest.insert(key.role, key);
    }
    let mut client = (key, 0, 0);
    if let Some(at) = clients.iter().position(|client| client.0 == key) {
        if !is_login && clients[at].1 > 0 {
            return clients[at].2 += 1;
        }
        client = clients.remove(at);
    } else if clients.len() == max {
        let rank = |client: &(ClientKey, u64, u64)| {
            (client.1 > 0, client.1 > 0 && latest[&client.0.role] == client.0)
        };
        let oldest = (0..max).min_by_key(|&at| rank(&clients[at])).unwrap();
        if !is_login && clients[oldest].1 > 0 {
            return;
        }
        clients.remove(oldest);
    }
    clients.push((key, client.1 + u64::from(is_login), client.2 + u64::from(!is_login)));
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_record_follows_its_rules_through_drops_and_restarts(
        max in 1..9_usize,
        steps in prop::collection::vec((1..6_u32, 0..4_u8, 0..12_usize), 0..120),
    ) {
        let (mut region, mut clients, mut latest) = (Region::new(max), Vec::new(), HashMap::new());
        for (role, host, action) in steps {
            let attempt = attempt(role, host);
            match action {
                0 => {
                    region.with(|record| record.apply(&Change::Drop { role }));
                    clients.retain(|client: &(ClientKey, _, _)| client.0.role != role);
                }
                1 => {
                    let (contents, mut bytes) = (region.contents(), Vec::new());
                    file::write(&contents, ORIGIN, &mut bytes).unwrap();
                    prop_assert_eq!(file::read(&bytes), Ok((contents.clone(), ORIGIN)));
                    region.with(|record| record.restore(contents));
                }
                _ => {
                    let outcome = [Outcome::Failure, Outcome::Hangup].get(action - 2).copied();
                    region.with(|record| record.note(&attempt, outcome.unwrap_or(Outcome::Login)));
                    expected(&mut clients, &mut latest, max, (attempt.key, outcome.is_none()));
                }
            }
            prop_assert_eq!(&region.clients(), &clients);
        }
    }

    #[test]
    fn any_damage_to_the_file_shows(at in 0..472_usize, bit in 0..8_u8, is_cut: bool) {
        let (mut region, mut bytes) = (Region::new(1), Vec::new());
        region.with(|record| record.note(&attempt(1, 1), Outcome::Login));
        file::write(&region.contents(), ORIGIN, &mut bytes).unwrap();
        if is_cut { bytes.truncate(at) } else { bytes[at] ^= 1_u8 << bit }
        prop_assert!(file::read(&bytes).is_err());
    }
}

#[test]
fn only_time_under_watch_counts() {
    let mut region = Region::new(1);
    let mut pass = |seconds: u64, jump: i64, is_tracking| {
        region.now =
            Now { time: region.now.time + jump, steady: region.now.steady + seconds * 1_000_000 };
        region.with(|record| record.tick(is_tracking, false, [].into_iter()));
        region.contents().tracking.clock / 1_000_000
    };
    const YEAR: i64 = 31_536_000_000_000;
    let clocks = [
        pass(9, 0, true),
        pass(1, YEAR, true),
        pass(1, -YEAR, false),
        pass(4, 0, true),
        pass(99_999, 0, true),
    ];
    assert_eq!(clocks, [0, 1, 2, 2, 7]);
}

#[test]
fn a_crowd_of_roles_never_keeps_out_a_login_and_the_default_fits_5_mb() {
    let mut region = Region::new(2);
    region.with(|record| (1..3000).for_each(|role| record.track_role(role, b"name")));
    for role in 5000..9000 {
        region.with(|record| record.note(&attempt(role, 1), Outcome::Login));
    }
    assert!(
        region.clients().iter().map(|client| client.0.role).eq([8998, 8999])
            && region.contents().is_crowded
    );
    assert!(Record::words(10_000) * 8 < 5_000_000);
}

#[test]
fn a_loaded_oid_with_another_name_inherits_nothing_and_a_torn_write_is_a_loss() {
    let mut region = Region::new(4);
    region.with(|record| (1..3).for_each(|role| record.note(&attempt(role, 1), Outcome::Login)));
    let contents = region.contents();
    region.with(|record| {
        record.restore(contents);
        record.note_loaded();
        record.track_role(1, b"r1");
        record.track_role(2, b"other");
    });
    assert_eq!(region.clients(), [(attempt(1, 1).key, 1, 0)]);
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| region.with(|_| panic!())))
            .is_err()
    );
    assert_eq!(region.contents().storage, Storage::NotLoaded);
    assert!(region.clients().is_empty() && region.contents().tracking.last_loss > 0);
}

#[test]
fn a_client_is_replayed_with_what_it_has_shown() {
    let verifier = format!("SCRAM-SHA-256$1:c2FsdA==${0}=:{0}=", "A".repeat(43));
    let role = Role {
        secret: Some(Secret::parse(verifier.as_bytes(), Dialect::Strsep)),
        ..Role::sample(1, "r1")
    };
    let tag_key = &HmacKey::new(b"key");
    let tag = Secret::tag(role.secret.as_ref(), tag_key);
    let roles = &Roles::new(vec![role]);
    let reasons = |region: &mut Region, rules: &str| {
        let file = File::sample(rules);
        let model = &Model::new(&file, roles, &[]);
        let dry_run =
            DryRun { model, roles, tag_key, refusal: &|_, _| None, maps_changed_since: &|_| false };
        dry_run.run(&region.contents().clients, 0).iter().map(|row| row.reason).collect::<Vec<_>>()
    };
    let (region, md5) = (&mut Region::new(4), "host all all all md5");
    region.with(|record| record.note(&attempt(1, 1), Outcome::Login));
    assert_eq!(reasons(region, md5), [Reason::OTHER_SECRET]);
    region.with(|record| record.apply(&Change::Rehash { role: 1, old: 0, new: tag }));
    assert_eq!(reasons(region, md5), [Reason::NEW_TO_SCRAM]);
    let credential = Credential { secret_tag: tag, ..Credential::default() };
    region.with(|record| {
        record.note(&Attempt { method: Method::Scram, credential, ..attempt(1, 1) }, Outcome::Login)
    });
    for (rules, expected) in [
        (md5, &[][..]),
        ("host all all db.test trust\nhost all all all md5", &[]),
        ("host all all db.test reject\nhost all all all md5", &[Reason::BY_NAME]),
        ("host all all all ldap", &[Reason::METHOD_CHANGED]),
        ("host all all all md5 clientcert=verify-ca", &[Reason::NO_CERTIFICATE]),
        ("hostssl all all all md5", &[Reason::NO_LINE]),
    ] {
        assert_eq!(reasons(region, rules), expected, "{rules}");
    }
}
