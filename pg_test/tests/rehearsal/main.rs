//! `docs/inherited-cluster.md`, step by step, by a DBA who knows no password, while clients keep
//! logging in.

mod dba;
mod drivers;
mod site;
mod traffic;

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use pg_test::sharing::wait_for_records;
use pg_test::{NONE, wait_until};

use dba::{Dba, sorted_columns, sql};
use site::{Credentials, Site};
use traffic::Try;

/// PgBouncer's `server_login_retry` here, and the tick at which it looks again.
const POOLER_RETRY: Duration = Duration::from_millis(1500);
const ACCEPTED: &str = "accept = [{ code = 'reads_secrets', role = 'pooler', reason = 'It runs auth_query.', until = 2999-01-01 }]";

/// Why the roles that rehash at login cannot move stay behind.
const NOT_READY: [&str; 5] =
    ["by_node|waiting", "filed|held", "job|waiting", "leaver|declined", "queried|held"];
const ROTATED: [&str; 8] =
    ["by_node", "filed", "leaver", "queried", "weak1", "weak2", "weak3", "weak4"];
const REPLACED: [&str; 2] = ["job", "old_admin"];

/// A time in which a server is down.
type Outage = Range<Instant>;

fn outage(work: impl FnOnce()) -> Outage {
    let start = Instant::now();
    work();
    start..Instant::now()
}

fn start_tracking(site: &Site, dba: &mut Dba) -> Outage {
    dba.shell(site.primary(), "pg_dumpall");
    site.both().iter().for_each(|server| server.enable_tls());
    dba.configure("ssl = on");
    dba.configure("shared_preload_libraries");
    let restart = outage(|| site.restart());
    assert!(dba.run(site.primary(), &sql("CREATE EXTENSION")).contains("md5_secret"));
    site.primary().admin().fails("SELECT scram.gate('medium', false)", "23514");
    dba.wait_for(site.primary(), &sql("FROM scram.servers"), &[1], &["f", "t"]);
    site.both().iter().for_each(|server| drop(dba.run(server, &sql("md5_default"))));
    restart
}

/// The guide's 35 days stay in force, so that no client ages out of the record. Only this step takes the
/// time since the restart in their place.
fn retire_unused_roles(site: &Site, dba: &mut Dba) {
    let mut db = site.primary().admin();
    let mut unused = site::unused_roles();
    unused.sort();
    let unseen = "SELECT role_name FROM scram.activity
        WHERE role_name NOT IN (SELECT role_name FROM scram.cluster_logins WHERE logins > 0) ORDER BY 1";
    wait_until("the rarest job has run", || db.rows(unseen) == unused);
    let watched = pg_test::recording::watched(&mut db, "unused1").ceil();
    wait_until("a whole second is reached", || {
        pg_test::recording::watched(&mut db, "unused1") > watched
    });
    wait_for_records(&mut db, &[site.standby()]);
    dba.run(
        site.primary(),
        &format!("SET pg_scram.unused_after = '{watched}s' \\g\n{}", sql("unused_role")),
    );
    assert_eq!(db.rows("SELECT role_name FROM scram.roles WHERE NOT can_login ORDER BY 1"), unused);
}

/// Returns the failover, and how many roles were moved.
fn rehash_at_login(site: &Site, dba: &mut Dba) -> (Outage, usize) {
    dba.configure("rehash_at_login = 'all'");
    let not_ready = sql("state <> 'ready'");
    let mut with_open_sessions = [&NOT_READY[..], &["pool|waiting", "replicator|waiting"]].concat();
    with_open_sessions.sort_unstable();
    dba.wait_for(site.primary(), &not_ready, &[0, 1], &with_open_sessions);

    let rehash = sql("scram.rehash_learned()");
    let mut rows = vec![dba.run(site.primary(), &rehash)];
    assert!(rows[0].contains("reports|rehashed"));
    site.standby().catch_up_with(&mut site.primary().admin());

    // The open sessions end here, so their roles are learned on the new primary.
    let failover = outage(|| site.fail_over());
    dba.wait_for(site.primary(), &not_ready, &[0, 1], &NOT_READY);
    rows.push(dba.run(site.primary(), &rehash));
    let rows = rows.join("\n");
    assert_eq!(sorted_columns(&rows, &[1]), ["rehashed"]);
    (failover, rows.lines().count())
}

fn replace_remaining_passwords(site: &Site, dba: &mut Dba) {
    let primary = site.primary();
    // The superuser has been told, and waits for the new password.
    let mut superuser = site.credentials["old_admin"].lock().unwrap();
    let remaining = dba.run(primary, &(sql("TABLE remaining") + &sql("start_rotation")));
    let named = |flag: &str| -> Vec<&str> {
        let rows = remaining.lines().map(|row| row.splitn(3, '|').collect::<Vec<_>>());
        rows.filter(|row| row[1] == flag && row[2].ends_with('.')).map(|row| row[0]).collect()
    };
    assert_eq!((named("t"), named("f")), (ROTATED.into(), REPLACED.into()), "{remaining}");
    site.standby().catch_up_with(&mut primary.admin());
    assert_eq!(primary.admin().rows("SELECT DISTINCT state FROM scram.rotations"), ["moving"]);

    for line in fs::read_to_string(primary.path("new_logins.csv")).unwrap().lines() {
        let [role, login, password, verifier] = line.split(',').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        assert!(!primary.log().contains(password));
        if role == "filed" {
            site.add_to_auth_file(login, verifier);
        }
        let new = Credentials { login: login.into(), password: password.into() };
        match role {
            "old_admin" => *superuser = new,
            _ => *site.credentials[role].lock().unwrap() = new,
        }
    }
    drop(superuser);
    dba.wait_for(primary, &sql("detail FROM scram.rotations"), &[1], &["ready"]);
    dba.run(primary, &sql("finish_rotation"));
    assert_eq!(primary.admin().rows("TABLE scram.rotations"), NONE);
}

fn move_pg_hba(site: &Site, dba: &mut Dba) {
    // Both servers have the same file.
    let old_hba = fs::read_to_string(site.primary().path("data/pg_hba.conf")).unwrap();
    let new_hba = old_hba.replace("md5", "scram-sha-256");
    site.primary().write("pg_hba.new", &new_hba);
    let dry_run = sql("pg_hba.new");
    dba.wait_for(
        site.primary(),
        &dry_run,
        &[0, 3],
        &["pool|method_changed", "replicator|method_changed"],
    );
    traffic::renew_pool(site);
    dba.run(site.primary(), &sql("pg_stat_replication"));
    dba.wait_for(site.primary(), &dry_run, &[0], &[]);
    for server in site.both() {
        server.write("data/pg_hba.conf", &new_hba);
        server.reload();
    }
}

fn keep_it_clean(site: &Site, dba: &mut Dba) {
    site.both().iter().for_each(|server| drop(server.write("data/accepted.toml", ACCEPTED)));
    dba.configure("pg_scram.policy");
    for server in site.both() {
        dba.shell(server, "scram.gate");
        assert_eq!(
            server.admin().rows("TABLE pg_hba_file_rules").concat().matches("md5").count(),
            0
        );
    }
    site.primary().admin().fails("ALTER ROLE app1 PASSWORD 'postgres'", "22023");
}

/// Every role in use logs in once more under the final configuration.
fn let_all_clients_return(site: &Site) {
    let mut db = site.primary().admin();
    let now = db.value("SELECT now()");
    let seen = format!(
        "SELECT count(DISTINCT role_name) FROM scram.cluster_logins WHERE last_login > '{now}'"
    );
    // The DBA is among them.
    let in_use = site.credentials.len() - site::unused_roles().len() + 1;
    wait_until("all clients have returned", || db.value(&seen) == in_use.to_string());
}

fn is_during(login: &Try, outage: &Outage) -> bool {
    let is_pooled = ["filed", "queried"].contains(&login.client);
    login.end >= outage.start && login.start <= outage.end + POOLER_RETRY * u32::from(is_pooled)
}

#[test]
fn one_dba_makes_an_inherited_cluster_sound_with_no_client_locked_out() {
    let site = &Site::inherit();
    let dba = &mut Dba::new(site);
    let ((outages, moved), logins) = traffic::during(site, || {
        let restart = start_tracking(site, dba);
        retire_unused_roles(site, dba);
        let (failover, moved) = rehash_at_login(site, dba);
        replace_remaining_passwords(site, dba);
        move_pg_hba(site, dba);
        keep_it_clean(site, dba);
        let_all_clients_return(site);
        ([restart, failover], moved)
    });

    let failed: Vec<&Try> = logins.iter().filter(|login| login.error.is_some()).collect();
    let unexplained =
        failed.iter().filter(|login| !outages.iter().any(|outage| is_during(login, outage)));
    let (declined, others): (Vec<&&Try>, _) =
        unexplained.partition(|login| login.client == "leaver");
    assert_eq!(others.iter().map(|login| (login.client, &login.error)).collect::<Vec<_>>(), []);
    assert!(declined.len() <= site.both().len(), "{} logins were declined", declined.len());
    assert_eq!(moved, site.credentials.len() - site::unused_roles().len() - NOT_READY.len());
    assert!(dba.statements <= 30, "{} statements", dba.statements);
    let summary = format!(
        "The rehearsal took {} statements, and rehashed {moved} roles. Of {} logins, {} failed in the restart or the failover, and {} declined.",
        dba.statements,
        logins.len(),
        failed.len() - declined.len(),
        declined.len()
    );
    writeln!(std::io::stderr(), "{summary}").unwrap();
}
