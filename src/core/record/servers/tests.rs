//! Checks merging, the export's format and the handing over of the watch.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::SqlState;
use crate::base::time::{DAY, SECOND};
use crate::hba::Transport;
use crate::record::attempt::{Attempt, Outcome};
use crate::record::client_id::ClientId;
use crate::record::files::imports_file::{self, Depth};
use crate::record::key::{ClientKey, FixedName};
use crate::record::servers::answer::{Answer, SignedAnswer};
use crate::record::servers::export::Export;
use crate::record::servers::imports::{Imports, MAX_CLOCK_SKEW};
use crate::record::servers::server_record::{ServerRecord, Size};
use crate::record::servers::succession::inherit_tracking;
use crate::record::tables::RecordLock;
use crate::record::tests::{SampleRecord, attempt, key};
use crate::record::tracking::{ServerId, Tracking};

const NOW: i64 = 1000 * DAY;
/// The id of the server that imports.
const OWN: u64 = 0;

fn parse(json: &Value, now: i64) -> crate::Result<Export> {
    Export::parse(json.to_string().as_bytes(), now, None)
}

fn record(id: u64, as_of: i64, clients: u8) -> ServerRecord {
    let sample = &mut SampleRecord::new(9);
    sample.with(|record| record.clear(Tracking::after_reset(ServerId(id))));
    (0..clients).for_each(|host| sample.note(&attempt(1, host), Outcome::Login));
    ServerRecord::new(&mut sample.contents(), FixedName::new(b"db:5432"), as_of, key(1).id())
}

fn merged(exports: &[Vec<ServerRecord>], room: Size) -> Imports {
    let mut imports = Imports::default();
    for export in exports {
        imports.merge(export.clone(), &Tracking::after_reset(ServerId(OWN)), NOW, room);
    }
    imports
}

fn exported(record: &ServerRecord) -> Value {
    serde_json::from_str(&Export::new(record.clone(), vec![]).unwrap().0.into_json()).unwrap()
}

fn exports() -> impl Strategy<Value = Vec<Vec<ServerRecord>>> {
    let record = (0..5_u64, 0..4_i64, 0..3_u8).prop_map(|(id, age, n)| record(id, NOW - age, n));
    prop::collection::vec(prop::collection::vec(record, 0..4), 0..6)
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn merging_depends_on_neither_order_nor_repetition(
        (exports, shuffled) in exports().prop_flat_map(|exports| {
            let twice = [exports.clone(), exports.clone()].concat();
            (Just(exports), Just(twice).prop_shuffle())
        }),
        servers in 1..6_usize,
    ) {
        let room = Size { servers, ..Size::LIMIT };
        let imports = merged(&exports, room);
        prop_assert_eq!(&imports, &merged(&shuffled, room));
        prop_assert_eq!(&imports, &merged(&[exports.concat()], room));

        let all = exports.concat();
        let newest = |id| all.iter().filter(|r| r.server.id.0 == id).map(|r| r.server.as_of).max();
        let mut expected: Vec<i64> = (OWN + 1..5).filter_map(newest).collect();
        expected.sort_by(|a, b| b.cmp(a));
        expected.truncate(servers);
        prop_assert_eq!(imports.records().map(|r| r.server.as_of).collect::<Vec<_>>(), expected);

        let bytes = imports_file::write(&imports, ServerId(OWN));
        prop_assert_eq!(imports_file::read(&bytes, ServerId(OWN), &key(1), Depth::Whole), Ok(imports));
    }

    #[test]
    fn an_export_carries_any_name_and_any_address(
        name in prop::collection::vec(1..=255_u8, 1..64),
        address in any::<std::net::IpAddr>(),
        prefix in 0..=128_u8,
    ) {
        let network = ipnet::IpNet::new(address, prefix).unwrap_or(address.into());
        let (tag_key, key) = (key(1), ClientKey::new(1, Some(&name), None).at(network));
        let name = FixedName::new(&name);
        let sample = &mut SampleRecord::new(9);
        let attempt = Attempt { key, role_name: name, application_name: name, ..attempt(1, 1) };
        sample.note(&attempt, Outcome::Login);
        let mut record = ServerRecord::new(&mut sample.contents(), name, NOW, tag_key.id());
        record.clients[0].sequence = 1;
        record.roles[0].was_reset = prefix % 2 == 0;
        record.server.promoted_at = prefix.into();
        let client = ClientId::new(key, Transport::Tls);
        record.answers.push(SignedAnswer { client, answer: Answer::Left, tag: [prefix; 16] });
        let value = exported(&record);
        prop_assert!(value.to_string().is_ascii());
        prop_assert_eq!(parse(&value, NOW).unwrap().servers, [record.clone()]);

        record.server.id = ServerId(OWN + 1);
        let imports = merged(&[vec![record]], Size::LIMIT);
        let bytes = imports_file::write(&imports, ServerId(OWN));
        prop_assert_eq!(imports_file::read(&bytes, ServerId(OWN), &tag_key, Depth::Whole), Ok(imports));
    }
}

#[test]
fn the_oldest_servers_go_when_their_clients_have_no_room() {
    let records = vec![record(1, NOW - 2, 2), record(2, NOW, 2), record(3, NOW - 1, 2)];
    let imports = merged(&[records], Size { clients: 5, ..Size::LIMIT });
    assert!(imports.records().map(|record| record.server.id.0).eq([2, 3]));
}

#[test]
fn a_record_from_the_future_is_refused_and_a_stored_one_loses() {
    let ahead = record(1, NOW + MAX_CLOCK_SKEW + 1, 1);
    assert!(parse(&exported(&ahead), NOW).unwrap_err().message.contains("in the future"));
    assert!(parse(&exported(&ahead), NOW + 1).is_ok());

    let (passed_on, left_out) = Export::new(record(2, NOW, 1), vec![ahead.clone()]).unwrap();
    assert_eq!((passed_on.servers.len(), left_out), (1, vec![ahead.server]));
    let sound = record(1, NOW - DAY, 1);
    assert!(merged(&[vec![ahead], vec![sound.clone()]], Size::LIMIT).records().eq([&sound]));
}

#[test]
fn each_wrong_value_is_refused_with_its_place() {
    let good = exported(&record(1, NOW, 2));
    for (pointer, value, message) in [
        ("/version", json!(3), "newer than ours"),
        ("/format", json!("other"), "is not ours"),
        ("/servers", json!({}), "expected a sequence"),
        ("/servers/0/id", json!("12"), "server 1: an id"),
        ("/servers/0/key_id", json!("12"), "server 1: an id"),
        ("/servers/0/as_of", json!("infinity"), "server 1: a time"),
        ("/servers/0/name", json!("a%00b"), "server 1: a name"),
        ("/servers/0/roles/0/name", json!("a".repeat(64)), "role 1: a name"),
        ("/servers/0/roles/0/oid", json!(1_u64 << 32), "role 1: invalid value"),
        ("/servers/0/clients/1/address", json!("10.0.0.1/33"), "client 2: its address"),
        ("/servers/0/clients/1/address", Value::Null, "client 2: its transport"),
        ("/servers/0/clients/1/method", json!("none"), "client 2: its method"),
        ("/servers/0/clients/1/logins", json!(u64::MAX), "client 2: invalid value"),
        ("/servers/0/clients/1/logins", json!(-1), "client 2: a count"),
        ("/servers/0/clients/1/flags", json!(["x"]), "client 2: flag 1"),
        ("/servers/0/clients/1/hangups", json!("a\n"), "string \"a\\n\""),
        ("/servers/0/name", json!("\u{e9}"), "not ASCII"),
    ] {
        let mut bad = good.clone();
        *bad.pointer_mut(pointer).unwrap() = value;
        let error = parse(&bad, NOW).unwrap_err();
        assert_eq!(error.sqlstate, SqlState::InvalidParameterValue);
        assert!(error.message.contains(message), "{pointer}: {}", error.message);
    }
}

#[test]
fn any_damage_to_the_file_of_imports_shows() {
    let whole =
        imports_file::write(&merged(&[vec![record(1, NOW, 1)]], Size::LIMIT), ServerId(OWN));
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 4;
        for damaged in [&flipped[..], &whole[..at]] {
            for depth in [Depth::RolesOnly, Depth::Whole] {
                assert!(
                    imports_file::read(damaged, ServerId(OWN), &key(1), depth).is_err(),
                    "{at}"
                );
            }
        }
    }
}

/// A server whose record began at [`NOW`], with roles 1 to 3.
fn server(id: u64, is_standby: bool) -> SampleRecord {
    let mut sample = SampleRecord::new(9);
    sample.now.time = NOW;
    sample.with(|record| {
        record.clear(Tracking::beginning(ServerId(id), NOW));
        record.tick(true, is_standby, [].into_iter());
        (1..=3).for_each(|role| record.track_role(role, b"name"));
        record.trust_names();
    });
    sample
}

fn pass(sample: &mut SampleRecord, seconds: u64, is_standby: bool) {
    for _ in 0..seconds {
        sample.now.time += SECOND as i64;
        sample.now.steady += SECOND;
        sample.with(|record| record.tick(true, is_standby, [].into_iter()));
    }
}

fn snapshot(sample: &mut SampleRecord) -> ServerRecord {
    ServerRecord::new(&mut sample.contents(), FixedName::new(b""), sample.now.time, key(1).id())
}

/// The watched seconds of the server, and then the quiet ones of each role.
fn watch_after(sample: &mut SampleRecord, record: Option<ServerRecord>) -> Vec<u32> {
    sample.with(|record| record.note_recovery(false));
    inherit_tracking(sample, &merged(&[record.into_iter().collect()], Size::LIMIT));
    let ServerRecord { server, roles, .. } = snapshot(sample);
    [server.watched_seconds]
        .into_iter()
        .chain(roles.iter().map(|role| role.quiet_seconds))
        .collect()
}

#[test]
fn a_promotion_takes_over_the_former_primarys_watch_or_starts_from_zero() {
    let primary = &mut server(1, false);
    pass(primary, 70, false);
    primary.note(&attempt(1, 1), Outcome::Login);
    pass(primary, 30, false);
    let former = snapshot(primary);
    let promoted = |record: Option<ServerRecord>, delay: i64| {
        let standby = &mut server(2, true);
        pass(standby, 80, true);
        standby.note(&attempt(2, 1), Outcome::Login);
        pass(standby, 20, true);
        standby.now.time += delay;
        watch_after(standby, record)
    };
    assert_eq!(promoted(Some(former.clone()), 0), [100, 30, 20, 100]);
    assert_eq!(promoted(Some(former.clone()), DAY - 9), [100, 30, 20, 100]);
    assert_eq!(promoted(Some(former.clone()), DAY + 9), [0; 4]);
    assert_eq!(promoted(None, 0), [0; 4]);
    for (is_primary, is_from_backup) in [(false, false), (true, true)] {
        let mut other = former.clone();
        other.server.is_primary = is_primary;
        other.server.is_from_backup = is_from_backup;
        assert_eq!(promoted(Some(other), 0), [0; 4]);
    }

    // The import may come after the promotion, and its effect lasts until the next time as a standby.
    let late = &mut server(2, true);
    assert_eq!(watch_after(late, None), [0; 4]);
    pass(late, 5, false);
    assert_eq!(watch_after(late, Some(former.clone())), [105, 35, 105, 105]);
    assert_eq!(watch_after(late, None), [105, 35, 105, 105]);
    pass(late, 5, true);
    assert_eq!(watch_after(late, None), [0; 4]);

    // A record that began as a primary's follows only one that had ended by then.
    assert_eq!(watch_after(&mut server(3, false), Some(former.clone())), [0; 4]);
    let mut upgraded = former;
    upgraded.server.as_of = NOW - 1;
    assert_eq!(watch_after(&mut server(3, false), Some(upgraded)), [100, 30, 100, 100]);
}

#[test]
fn a_use_elsewhere_grows_older_only_while_this_server_watches() {
    let tracking = |clock| Tracking { clock, ..Tracking::default() };
    let mut imports = Imports::default();
    imports.merge(vec![record(1, NOW - 7, 1)], &tracking(100), NOW, Size::LIMIT);
    let quiet = |clock, now| imports.quiet_by_role(&tracking(clock), now)[&1];
    assert_eq!([quiet(100, NOW), quiet(103, NOW + 3), quiet(103, NOW + DAY)], [7, 10, 10]);
}
