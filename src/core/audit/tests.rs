//! Tests the edge cases of the rules on snapshots that a real server would need days or thousands
//! of roles to reach.

use crate::audit::accepted::file::parse_accepted_file;
use crate::audit::finding::Severity;
use crate::audit::reports::gate::check_gate;
use crate::audit::rules::table::Code;
use crate::audit::run::run_rules;
use crate::audit::settings::configuration::Configuration;
use crate::audit::snapshot::Snapshot;
use crate::audit::usage::{Limits, Usage};
use crate::audit::verdict::RuleState;
use crate::base::time::DAY;
use crate::clients::tests::{clients_since, records, session};
use crate::cluster::{Role, RoleIterations, Roles};
use crate::hba::{HbaFile, MapsFault, Transport};
use crate::record::tests::{SampleRecord, attempt};
use crate::record::{Networks, Outcome, RecordLock};
use crate::scram::{Dialect, Secret};

const SECOND: u64 = 1_000_000;
const NONE: [&str; 0] = [];

fn md5(oid: u32, name: &str) -> Role {
    let secret = Secret::parse(format!("md5{oid:032}").as_bytes(), Dialect::Strsep);
    Role { secret: Some(secret), ..Role::sample(oid, name) }
}

fn snapshot(roles: Vec<Role>, rules: &str) -> Snapshot {
    Snapshot {
        now: 0,
        version: 150_000,
        minimums: vec![1; roles.len()],
        roles: Roles::new(roles),
        role_iterations: RoleIterations::default(),
        search: Default::default(),
        exposures: Vec::new(),
        stored_passwords: Vec::new(),
        databases: vec!["db".into()],
        sessions: Default::default(),
        uncopied: Default::default(),
        hba: HbaFile::sample(rules),
        maps: Err(MapsFault::Unreadable),
        maps_are_loaded: true,
        hba_is_loaded: true,
        settings: Configuration::default(),
        in_recovery: false,
        usage: None,
        rehash_at_login: Default::default(),
        roles_asked: 0,
    }
}

fn subjects(snapshot: &Snapshot, code: Code) -> Vec<String> {
    let audit = run_rules(snapshot);
    audit.verdict(code).findings().iter().map(|f| f.subject().unwrap_or_default().into()).collect()
}

fn detail(snapshot: &Snapshot, code: Code) -> String {
    run_rules(snapshot).verdict(code).findings()[0].detail.to_string()
}

fn state(snapshot: &Snapshot, code: Code) -> RuleState {
    run_rules(snapshot).verdict(code).state()
}

#[test]
fn a_role_needs_no_password_where_a_network_line_lets_it_in() {
    for (first, expected) in
        [("host all all 10.0.0.0/8 trust", &[][..]), ("local all all peer", &["r"])]
    {
        let roles = vec![Role::sample(10, "boot"), Role::sample(11, "r")];
        let snapshot = snapshot(roles, &format!("{first}\nhost all all all md5"));
        assert_eq!(subjects(&snapshot, Code::NoPassword), expected);
    }
}

#[test]
fn roles_that_cannot_log_in_anyway_hold_up_no_change() {
    let roles = vec![
        Role { can_login: false, creates_roles: true, ..md5(1, "group") },
        Role { is_expired: true, ..md5(2, "past") },
    ];
    let mut snapshot = snapshot(roles, "local all all scram-sha-256\nhost all all all md5");
    assert_eq!(subjects(&snapshot, Code::HbaPartialLockout), NONE);
    assert_eq!(subjects(&snapshot, Code::ReadsSecrets), NONE);
    assert!(detail(&snapshot, Code::HbaMd5).contains("scram-sha-256 now"));
    snapshot.roles[0].is_expired = true;
    assert_eq!(subjects(&snapshot, Code::EnumerableRoles), NONE);
}

#[test]
fn a_line_behind_a_host_name_is_reported_as_in_doubt() {
    for (first, is_in_doubt) in [("db.test", true), ("10.1.0.0/16", false)] {
        let rules = format!("host all all {first} reject\nhost all all 10.0.0.1/32 trust");
        let detail = detail(&snapshot(vec![], &rules), Code::HbaTrust);
        assert_eq!(detail.starts_with("If it is in force"), is_in_doubt);
    }
}

#[test]
fn no_rule_that_reads_pg_hba_passes_on_a_file_that_may_not_be_loaded() {
    use crate::audit::rules::table::Code::*;
    let mut snapshot = snapshot(vec![md5(1, "r")], "local all all peer");
    for (is_loaded, expected) in [(true, RuleState::Passed), (false, RuleState::NotChecked)] {
        snapshot.hba_is_loaded = is_loaded;
        for code in [
            NoPassword,
            HbaLockout,
            HbaPartialLockout,
            HbaTrust,
            HbaCleartext,
            HbaMd5,
            StoredPassword,
            EnumerableRoles,
        ] {
            assert_eq!(state(&snapshot, code), expected, "{code:?}");
        }
    }
}

#[test]
fn an_object_that_leaves_lines_unnamed_accepts_nothing() {
    for (lines, expected) in [(10, RuleState::Accepted), (11, RuleState::Failed)] {
        let rules: String = (0..lines).map(|n| format!("local all r{n} md5\n")).collect();
        let snapshot = snapshot(vec![], &rules);
        let object = &subjects(&snapshot, Code::HbaMd5)[0];
        let file =
            format!("[[accept]]\ncode='hba_md5'\nobject='{object}'\nreason='r'\nuntil=2999-01-01");
        let mut audit = run_rules(&snapshot);
        audit.accept(parse_accepted_file(file.as_bytes(), str::to_owned), 0);
        assert_eq!(audit.verdict(Code::HbaMd5).state(), expected);
    }
}

#[test]
fn the_gate_fails_at_its_severity_and_not_above() {
    let audit = run_rules(&snapshot(vec![], "local all all password"));
    let fails = Severity::ALL.map(|severity| check_gate(&audit, severity).is_err());
    assert_eq!(fails, [false, false, true, true, true]);
}

fn track(region: &mut SampleRecord, seconds: u64, is_standby: bool) {
    for second in 0..=seconds {
        region.now.steady += second.min(1) * SECOND;
        region.with(|record| record.tick(true, is_standby, [].into_iter()));
    }
}

/// Both limits are ten seconds.
fn with_record(roles: Vec<Role>, region: &mut SampleRecord, now: i64, busy: &[u32]) -> Snapshot {
    let limits = Limits { unused_after: 10 * SECOND, max_password_age: 10 * SECOND };
    let mut records = records(region, now);
    let sessions = busy.iter().map(|&role| session(attempt(role, 1).key, Transport::Plain));
    records.add_sessions(&sessions.collect::<Vec<_>>(), &Networks::default());
    let snapshot = snapshot(roles, "local all all peer");
    let clients = clients_since(0, &records, &snapshot.roles);
    Snapshot { usage: Some(Usage::new(&clients, &snapshot.hba, &[], limits)), ..snapshot }
}

#[test]
fn failures_count_for_a_day() {
    let region = &mut SampleRecord::new(4);
    for outcome in [Outcome::Login, Outcome::Failure, Outcome::Hangup, Outcome::Failure] {
        region.with(|record| record.note(&attempt(1, 1), outcome));
    }
    for (now, expected) in [(DAY, &["r1"][..]), (DAY + 100, &[])] {
        let snapshot = with_record(vec![md5(1, "r1")], region, now, &[]);
        assert_eq!(subjects(&snapshot, Code::LoginFailing), expected);
    }
}

#[test]
fn a_role_is_unused_only_where_the_record_can_tell() {
    let roles = |oids: &[u32]| oids.iter().map(|&oid| md5(oid, &format!("r{oid}"))).collect();
    let region = &mut SampleRecord::new(1);
    region.with(|record| [3, 4, 10].into_iter().for_each(|role| record.track_role(role, b"r")));
    for role in [1, 2] {
        region.with(|record| record.note(&attempt(role, 1), Outcome::Login));
    }
    track(region, 10, false);
    // 4 has a session, 5 is too new to be tracked, and 10 is the bootstrap superuser.
    let snapshot = with_record(roles(&[2, 3, 4, 5, 10]), region, 0, &[4]);
    assert_eq!(subjects(&snapshot, Code::UnusedRole), ["r2", "r3"]);
    assert!(run_rules(&snapshot).unchecked().is_empty());
    // The login of 2 has pushed out that of 1.
    assert_eq!(
        state(&with_record(roles(&[1]), region, 0, &[]), Code::UnusedRole),
        RuleState::NotChecked
    );
    region.with(|record| (100..3000).for_each(|role| record.track_role(role, b"r")));
    assert_eq!(
        state(&with_record(roles(&[5]), region, 0, &[]), Code::UnusedRole),
        RuleState::NotChecked
    );
}

#[test]
fn a_password_ages_only_on_a_primary() {
    let region = &mut SampleRecord::new(1);
    region.with(|record| record.track_role(1, b"r"));
    track(region, 30, true);
    let judged = |region: &mut SampleRecord| with_record(vec![md5(1, "r")], region, 0, &[]);
    track(region, 9, false);
    assert_eq!(state(&judged(region), Code::StalePassword), RuleState::Off);
    track(region, 1, false);
    assert!(detail(&judged(region), Code::StalePassword).contains("in 10 seconds"));
    let standby = Snapshot { in_recovery: true, ..judged(region) };
    assert_eq!(state(&standby, Code::StalePassword), RuleState::Off);
}
