//! `docs/inherited-cluster.md`, step by step, by a DBA who knows no password, while clients keep
//! logging in.
//!
//! Where the guide says to wait, the test watches the views itself, and sets the servers' clock ahead.

mod dba;
mod drivers;
mod site;
mod traffic;

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use pg_test::recording::watched;
use pg_test::sharing::wait_for_records;
use pg_test::{NONE, PgBouncer, checkout, reference_verifier, wait_until};

use dba::{Dba, Outage, PAGE};
use site::{Credentials, SOUND_PASSWORD, Site, WEAK_PASSWORD, kind_of, replace_in, roles_of};
use traffic::{PLAIN_NETWORK, PODS, Try};

/// PgBouncer's `server_login_retry` here, and the tick at which it looks again.
const POOLER_RETRY: Duration = Duration::from_millis(1500);
const PERSONS_NEW_PASSWORD: &str = "chosen by a person";

/// Only these need anybody but the DBA.
fn rotated_roles() -> Vec<String> {
    roles_of(&["leaver", "pooled_weak", "weak"])
}

#[track_caller]
fn wait_for_rows(site: &Site, sql: &str, expected: &[String]) {
    let (mut db, mut shown) = (site.primary().admin(), Vec::new());
    wait_until(&format!("{sql} gives {expected:?}"), || {
        let rows = db.rows(sql);
        if rows != shown && rows.len() < 10 {
            // Only a test that fails shows this.
            println!("{rows:?}");
        }
        shown = rows;
        shown == expected
    });
}

fn let_every_client_log_in(site: &Site) {
    let now = site.primary().admin().value("SELECT now()");
    let seen = format!(
        "SELECT DISTINCT replace(role_name, '_twin', '') COLLATE \"C\" FROM scram.cluster_logins
         WHERE last_login > '{now}' AND role_name NOT IN ('postgres', 'pooler', 'replicator1') ORDER BY 1"
    );
    wait_for_rows(site, &seen, &traffic::roles_with_clients());
}

/// Returns once every role has been asked that can be without a further step.
fn let_clients_be_asked(site: &Site) {
    let_every_client_log_in(site);
    site.primary().let_time_pass(120);
    let_every_client_log_in(site);
    wait_for_records(&mut site.standby().admin(), &[site.primary()]);
    let held = "SELECT role_name FROM scram.learned WHERE state = 'held'";
    wait_for_rows(site, held, &roles_of(&["pooled", "pooled_weak"]));
}

fn watch_and_ask(site: &Site, dba: &mut Dba) {
    dba.shell(site.primary(), "pg_dumpall", &[]);
    let settings = dba.block(
        "ini",
        "shared_preload_libraries",
        &[("10.42.0.0/16", PODS), ("10.8.0.0/24", PLAIN_NETWORK)],
    );
    site.both().iter().for_each(|server| dba.edit(|| server.configure(&settings)));
    [site.standby(), site.primary()]
        .iter()
        .for_each(|server| dba.restart(|| site::restart(server)));
    dba.sql(site.primary(), "CREATE EXTENSION", &[]);
    site.primary().admin().fails("SELECT scram.gate('medium', false)", "23514");
    let_clients_be_asked(site);
}

/// The guide's 35 days stay in force, so that no client ages out of the record. Only this step takes the
/// time since the restart in their place.
fn lock_unused_roles(site: &Site, dba: &mut Dba) {
    let mut db = site.primary().admin();
    let seconds = watched(&mut db, "unused1").ceil();
    wait_until("a whole second is reached", || watched(&mut db, "unused1") > seconds);
    wait_for_records(&mut db, &[site.standby()]);
    let shorter = format!("SET pg_scram.unused_after = '{seconds}s' \\g\nSELECT");
    dba.sql(site.primary(), "unused_role", &[("SELECT", &shorter)]);
    let locked = db.rows(
        "SELECT role_name FROM scram.roles WHERE NOT can_login ORDER BY role_name COLLATE \"C\"",
    );
    assert_eq!(locked, roles_of(&["locked", "unused"]));
}

fn pass_passwords_on(site: &Site, dba: &mut Dba) {
    let host = site.first_host();
    let examples = checkout().join("examples");
    dba.shell(
        host,
        "check_password.py",
        &[("examples", examples.to_str().unwrap()), ("/usr/local/bin", ".")],
    );
    dba.edit(|| PgBouncer::write_pam_service(host, site.primary().port));
    let lines = dba.block("ini", "auth_type = pam", &[]);
    dba.edit(|| PgBouncer::use_pam(host, &lines, true));
    dba.restart(|| site.restart_pooler());
    wait_for_rows(site, "SELECT role_name FROM scram.learned WHERE state = 'held'", &[]);
}

/// Returns how many roles were rehashed, and the list of those that still need something.
fn store_verifiers(site: &Site, dba: &mut Dba) -> (usize, String) {
    dba.sql(site.primary(), "pg_stat_replication", &[]);
    let left = ["job1|waiting", "leaver1|declined", "postgres|waiting"].map(String::from);
    wait_for_rows(site, "SELECT role_name, state FROM scram.learned WHERE state <> 'ready'", &left);
    wait_for_records(&mut site.primary().admin(), &[site.standby()]);
    let stored = dba.sql(site.primary(), "scram.rehash_learned()", &[]);
    assert!(stored.lines().all(|row| row.ends_with("|rehashed")), "{stored}");
    (stored.lines().count(), dba.sql(site.primary(), "scram.audit_passwords()", &[]))
}

fn put_pooler_back(site: &Site, dba: &mut Dba) {
    let lines = pg_test::manual::block(PAGE, "ini", "auth_type = pam");
    dba.edit(|| PgBouncer::use_pam(site.first_host(), &lines, false));
    dba.restart(|| site.restart_pooler());
}

/// Returns the new passwords.
fn deal_with_the_rest(site: &Site, dba: &mut Dba, list: &str) -> Vec<String> {
    let named = |is_wanted: &dyn Fn(&str) -> bool| {
        let rows = list.lines().filter(|row| is_wanted(row));
        Vec::from_iter(rows.map(|row| row.split('|').next().unwrap()).collect::<BTreeSet<_>>())
    };
    let is_unused = |row: &str| row.contains("no known client uses");
    let (unused, people) = (named(&is_unused), named(&|row| row.starts_with("person")));
    let rotated = named(&|row| !is_unused(row) && !row.starts_with("person"));
    assert!(
        unused == ["job1", "postgres"] && people == ["person_weak1"] && rotated == rotated_roles(),
        "{list}"
    );
    dba.sql(site.primary(), "PASSWORD NULL", &[("postgres, cron_jobs", &unused.join(","))]);

    let mut person = site.credentials[people[0]].lock().unwrap();
    let verifier = reference_verifier(PERSONS_NEW_PASSWORD, 4096, b"sixteen of salt.");
    let change = format!("ALTER USER {} PASSWORD '{verifier}'", person.login);
    drivers::psql(site.primary().port, (&person.login, &person.password), &change).unwrap();
    person.password = PERSONS_NEW_PASSWORD.into();
    drop(person);

    let logins = dba.sql(site.primary(), "start_rotation", &[("erp, shop", &rotated.join(","))]);
    let hand_over = |row: &str| {
        let [role, login, password] = row.split('|').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        *site.credentials[role].lock().unwrap() =
            Credentials { login: login.into(), password: password.into() };
        password.to_owned()
    };
    let passwords = logins.lines().map(hand_over).collect();
    dba.repeat_until_no_row(site.primary(), "finish_rotation");
    passwords
}

fn keep_it_clean(site: &Site, dba: &mut Dba) {
    site.standby().catch_up_with(&mut site.primary().admin());
    let (accepted, settings) =
        (dba.block("toml", "accept", &[]), dba.block("ini", "pg_scram.policy", &[]));
    for server in site.both() {
        dba.edit(|| replace_in(server, "data/pg_hba.conf", "md5", "scram-sha-256"));
        dba.edit(|| drop(server.write("data/accepted.toml", &accepted)));
        dba.edit(|| {
            replace_in(server, "data/postgresql.conf", "\npg_scram.rehash_", "\n#");
            server.configure(&settings);
        });
        dba.shell(server, "scram.gate", &[]);
        assert_eq!(
            server.admin().rows("SELECT rolname FROM pg_authid WHERE rolpassword ~ '^md5'"),
            NONE
        );
    }
    dba.shell(site.first_host(), "rm roles.sql", &[]);
    site.primary().admin().fails("ALTER ROLE app1 PASSWORD 'postgres'", "22023");
}

fn is_during(login: &Try, outage: &Outage) -> bool {
    let is_pooled = login.role.starts_with("pooled");
    login.end >= outage.start && login.start <= outage.end + POOLER_RETRY * u32::from(is_pooled)
}

#[test]
fn one_dba_makes_an_inherited_cluster_sound_with_no_client_locked_out() {
    let site = &Site::inherit();
    let dba = &mut Dba::default();
    let ((rehashed, mut passwords), logins) = traffic::during(site, || {
        watch_and_ask(site, dba);
        lock_unused_roles(site, dba);
        dba.suffer(|| site.fail_over());
        let_clients_be_asked(site);
        pass_passwords_on(site, dba);
        let (rehashed, list) = store_verifiers(site, dba);
        let_every_client_log_in(site);
        put_pooler_back(site, dba);
        let passwords = deal_with_the_rest(site, dba, &list);
        keep_it_clean(site, dba);
        let_every_client_log_in(site);
        (rehashed, passwords)
    });

    let failed: Vec<&Try> = logins.iter().filter(|login| login.error.is_some()).collect();
    let unexplained =
        failed.iter().filter(|login| !dba.outages.iter().any(|outage| is_during(login, outage)));
    let unexplained: Vec<_> =
        unexplained.map(|login| (kind_of(&login.role), &login.error)).collect();
    assert!(matches!(unexplained[..], [("leaver", _)]), "{unexplained:?}");

    let twins = "SELECT replace(rolname, '_twin', '') FROM pg_roles WHERE rolname ~ '_twin$' ORDER BY rolname";
    assert_eq!(site.primary().admin().rows(twins), rotated_roles());
    let pooler_log = fs::read_to_string(site.first_host().path("pgbouncer.log")).unwrap();
    let logs = site.both().map(|server| server.log()).concat() + &pooler_log;
    assert!(logs.contains("statement: ALTER USER person_weak1 PASSWORD <redacted>"));
    passwords.extend(
        [SOUND_PASSWORD, WEAK_PASSWORD, PERSONS_NEW_PASSWORD, "SCRAM-SHA-256$"].map(String::from),
    );
    assert_eq!(passwords.iter().find(|password| logs.contains(*password)), None);
    assert_eq!(dba.unused_blocks(), NONE);
    assert!(dba.steps <= 30, "{} steps", dba.steps);
    pg_test::tell(&format!(
        "On PostgreSQL {}, the rehearsal took {} steps, rehashed {rehashed} roles and rotated {}. Of {} logins, {} failed in a \
         restart or the failover, and 1 declined.",
        site.primary().major(),
        dba.steps,
        rotated_roles().len(),
        logins.len(),
        failed.len() - 1,
    ));
}
