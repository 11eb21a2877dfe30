//! Checks the login record against a plain model of its rules, and its file against damage.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::hba::{Method, Transport};
use crate::record::attempt::{Attempt, Outcome};
use crate::record::changes::apply_change;
use crate::record::contents::{Contents, copy_contents};

use crate::record::credential::Credential;
use crate::record::entries::Change;
use crate::record::files::record_file::{self, Origin};
use crate::record::key::{ClientKey, FixedName};
use crate::record::tables::{Now, Record, RecordLock, Storage};
use crate::record::tags::{KEY_BYTES, TagKey};
use crate::record::tracking::{ServerId, Tracking};

pub(crate) fn key(number: u8) -> TagKey {
    TagKey::new(&[number; KEY_BYTES], &[0; 32])
}

pub(crate) fn origin() -> Origin {
    let server_name = FixedName::new(b"db:5432");
    Origin {
        system_identifier: 1,
        inode: 2,
        is_final: true,
        saved_at: 3,
        server_name,
        key: key(1).id(),
    }
}

fn save(lock: &mut impl RecordLock) -> Vec<u8> {
    record_file::write(&copy_contents(lock), origin())
}

fn read(bytes: &[u8]) -> Result<Contents, &'static str> {
    record_file::read(bytes, ServerId(0), &key(1)).map(|(contents, _)| contents)
}

pub(crate) struct SampleRecord {
    words: Vec<u64>,
    max_clients: usize,
    pub now: Now,
}

impl RecordLock for SampleRecord {
    fn with<T>(&mut self, work: impl FnOnce(&mut Record) -> T) -> T {
        Record::open(&mut self.words, self.max_clients, self.now, work)
    }
}

impl SampleRecord {
    pub(crate) fn new(max_clients: usize) -> Self {
        let words = vec![0; Record::words(max_clients)];
        let mut region = Self { words, max_clients, now: Now { time: 1, steady: 1 } };
        region.with(|record| record.note_loaded());
        region
    }

    /// Each attempt comes a microsecond after the last.
    pub(crate) fn note(&mut self, attempt: &Attempt, outcome: Outcome) {
        self.now.time += 1;
        if !Record::post(&mut self.words, self.now, attempt, outcome) {
            crate::record::counting::note_attempt(self, attempt, outcome);
        }
    }

    pub(crate) fn contents(&mut self) -> Contents {
        let mut contents = copy_contents(self);
        contents.clients.sort_by_key(|client| client.sequence);
        contents
    }

    /// The key, the logins and the failed attempts of each client, oldest first.
    fn clients(&mut self) -> Vec<(ClientKey, u64, u64)> {
        self.contents()
            .clients
            .iter()
            .map(|client| (client.key, client.logins, u64::from(client.failures + client.hangups)))
            .collect()
    }
}

pub(crate) fn attempt(role: u32, host: u8) -> Attempt {
    Attempt {
        failure: Default::default(),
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
    let (mut region, mut clients, mut latest) = (SampleRecord::new(max), Vec::new(), HashMap::new());
    for (role, host, action) in steps {
        let attempt = attempt(role, host);
        match action {
            0 => {
                apply_change(&mut region, &Change::Drop { role });
                clients.retain(|client: &(ClientKey, _, _)| client.0.role != role);
            }
            1 => {
                let bytes = save(&mut region);
                region.with(|record| record.restore(read(&bytes).unwrap()));
            }
            _ => {
                let outcome = [Outcome::Failure, Outcome::Hangup].get(action - 2).copied();
                region.note(&attempt, outcome.unwrap_or(Outcome::Login));
                expected(&mut clients, &mut latest, max, (attempt.key, outcome.is_none()));
            }
        }
        prop_assert_eq!(&region.clients(), &clients);
    }
}

}

#[test]
fn any_damage_to_the_file_shows() {
    let region = &mut SampleRecord::new(2);
    region.note(&attempt(1, 1), Outcome::Login);
    let whole = save(region);
    assert_eq!(read(&whole).unwrap().clients, region.contents().clients);
    for at in 0..whole.len() {
        assert!(read(&whole[..at]).is_err(), "cut at {at}");
        for bit in 0..8 {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << bit;
            assert!(read(&flipped).is_err(), "bit {bit} at {at}");
        }
    }
}

/// Fills a record with this many clients of role 1.
fn crowd(clients: u32) -> SampleRecord {
    let mut region = SampleRecord::new(clients as usize);
    (0..clients).for_each(|number| region.note(&numbered(number), Outcome::Login));
    region
}

fn numbered(number: u32) -> Attempt {
    let key = ClientKey::new(1, Some(b"db"), Some(Ipv4Addr::from_bits(number).into()));
    Attempt { key, ..attempt(1, 1) }
}

/// Lets `between` work on the record each time that its lock is released.
struct Contended<F>(SampleRecord, F);

impl<F: FnMut(&mut SampleRecord)> RecordLock for Contended<F> {
    fn with<T>(&mut self, work: impl FnOnce(&mut Record) -> T) -> T {
        let result = self.0.with(work);
        self.1(&mut self.0);
        result
    }
}

#[test]
fn work_in_steps_is_right_while_logins_evict_clients() {
    let mut next = 0;
    // Each of these logins evicts a client that will soon come back in another slot.
    let churn = |region: &mut SampleRecord| {
        for _ in 0..300 {
            next = (next + 1) % 1300;
            region.note(&numbered(next), Outcome::Login);
        }
    };
    let lock = &mut Contended(crowd(1000), churn);
    let distinct = |clients: &[crate::record::entries::ClientEntry]| {
        clients.iter().map(|client| client.key).collect::<std::collections::HashSet<_>>().len()
    };
    for _ in 0..10 {
        let copied = copy_contents(lock).clients;
        assert_eq!(distinct(&copied), copied.len());
    }

    // A file of version 2 may hold a client twice.
    let mut saved = copy_contents(lock);
    saved.clients.truncate(10);
    saved.clients.extend_from_within(..5);
    let mut restored = SampleRecord::new(1000);
    restored.with(|record| record.restore(saved));
    assert_eq!(restored.contents().clients.len(), 10);
}

#[test]
fn a_change_reaches_every_client_and_a_reset_restarts_a_copy() {
    let region = &mut crowd(1000);
    apply_change(region, &Change::Password { role: 1, tag: 9, is_known_to_differ: true });
    let clients = region.contents().clients;
    assert!(clients.iter().all(|client| client.credential.has(Credential::IS_OUTDATED)));
    apply_change(region, &Change::Drop { role: 1 });
    assert_eq!((region.contents().roles.len(), region.contents().clients.len()), (0, 0));

    let mut turns = 0;
    let reset = |region: &mut SampleRecord| {
        turns += 1;
        if turns == 4 {
            region.with(|record| record.clear(Tracking::after_reset(ServerId(2))));
        }
    };
    assert_eq!(copy_contents(&mut Contended(crowd(1000), reset)).clients, []);
}

#[test]
fn only_time_under_watch_counts() {
    let mut region = SampleRecord::new(1);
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
    let mut region = SampleRecord::new(2);
    region.with(|record| (1..3000).for_each(|role| record.track_role(role, b"name")));
    for role in 5000..9000 {
        region.with(|record| record.note(&attempt(role, 1), Outcome::Login));
    }
    assert!(
        region.clients().iter().map(|client| client.0.role).eq([8998, 8999])
            && region.contents().is_crowded
    );
    let bytes = Record::words(10_000) * 8;
    assert!(bytes < 5_000_000, "{bytes}");
}

#[test]
fn a_loaded_oid_with_another_name_inherits_nothing_and_a_torn_write_is_a_loss() {
    let mut region = SampleRecord::new(4);
    region.with(|record| (1..3).for_each(|role| record.note(&attempt(role, 1), Outcome::Login)));
    let contents = region.contents();
    region.with(|record| {
        record.restore(contents);
    });
    apply_change(&mut region, &Change::Track { role: 1, name: FixedName::new(b"r1") });
    region.note(&Attempt { role_name: FixedName::new(b"other"), ..attempt(2, 2) }, Outcome::Login);
    assert_eq!(region.clients(), [(attempt(1, 1).key, 1, 0), (attempt(2, 2).key, 1, 0)]);
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| region.with(|_| panic!())))
            .is_err()
    );
    assert_eq!(region.contents().storage, Storage::NotLoaded);
    assert!(region.clients().is_empty() && region.contents().tracking.last_loss > 0);
}
