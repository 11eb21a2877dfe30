//! Whether the pg_hba on disk is the one in force.

use std::fs;
use std::os::unix::fs::symlink;

use pg_test::{Cluster, Login, Session};

use crate::NONE;

const TRUST: &str = "host all all 127.0.0.1/32 trust\n";
const SCRAM: &str = "host all all 127.0.0.1/32 scram-sha-256\n";
const ADMIN: &str = "local all postgres peer map=tests\n";

/// File times are coarser than the server's clock.
fn tick() {
    std::thread::sleep(std::time::Duration::from_millis(30));
}

/// `change` takes a loaded `trust` line off the disk. Until a reload, `hba_trust` must not pass.
#[track_caller]
fn assert_doubts(cluster: &Cluster, idle: &mut Session, change: impl FnOnce()) {
    cluster.reload();
    tick();
    change();
    let passed = "SELECT scram.report()->'passed' ? 'hba_trust'";
    assert!(Login::new("postgres", "").at(cluster).is_in);
    for db in [&mut *idle, &mut cluster.admin()] {
        assert_eq!(db.value(passed), "f");
        assert!(
            db.value("SELECT detail FROM scram.findings WHERE code = 'not_checked'")
                .ends_with("A reload clears this.")
        );
        db.run("TABLE scram.hba_access");
        assert!(db.notices().concat().ends_with("may have changed after the last reload"));
    }
    cluster.reload();
    assert_eq!(idle.value(passed), "t");
    assert_eq!(idle.findings("not_checked"), NONE);
    assert!(!Login::new("postgres", "").at(cluster).is_in);
}

#[test]
fn no_change_on_disk_passes_until_it_is_loaded() {
    let cluster = Cluster::start("");
    let (mut idle, hba) = (cluster.admin(), cluster.path("data/pg_hba.conf"));
    assert_eq!(idle.findings("not_checked"), NONE);
    let older = cluster.write("data/older", [ADMIN, SCRAM].concat());
    cluster.set_hba(TRUST);
    assert_doubts(&cluster, &mut idle, || fs::rename(older, &hba).unwrap());

    cluster.write("data/people", "postgres");
    cluster.set_hba("host all nobody all reject\nhost all nobody,@people 127.0.0.1/32 trust");
    assert_doubts(&cluster, &mut idle, || drop(cluster.write("data/people", "# postgres")));

    // As Kubernetes swaps a mounted ConfigMap, but back to an older one.
    for (folder, rule) in [("a", SCRAM), ("b", TRUST)] {
        fs::create_dir(cluster.path(folder)).unwrap();
        cluster.write(&format!("{folder}/hba"), [ADMIN, rule].concat());
    }
    fs::remove_file(&hba).unwrap();
    symlink(cluster.path("now/hba"), &hba).unwrap();
    symlink("b", cluster.path("now")).unwrap();
    assert_doubts(&cluster, &mut idle, || {
        fs::remove_file(cluster.path("now")).unwrap();
        symlink("a", cluster.path("now")).unwrap();
    });
    // A folder that is moved into place keeps the times of what is in it.
    fs::remove_file(&hba).unwrap();
    symlink(cluster.path("b/hba"), &hba).unwrap();
    assert_doubts(&cluster, &mut idle, || {
        fs::rename(cluster.path("b"), cluster.path("c")).unwrap();
        fs::rename(cluster.path("a"), cluster.path("b")).unwrap();
    });
    fs::remove_file(&hba).unwrap();

    if cluster.can_test("include in pg_hba", 16) {
        fs::create_dir(cluster.path("data/hba.d")).unwrap();
        let comment_out: fn(&str) = |path| fs::write(path, format!("# {TRUST}")).unwrap();
        let remove: fn(&str) = |path| fs::remove_file(path).unwrap();
        for (directive, change) in [
            ("include hba.d/a.conf", comment_out),
            ("include_dir hba.d", remove),
            ("include_if_exists hba.d/a.conf", remove),
        ] {
            let path = cluster.write("data/hba.d/a.conf", TRUST);
            cluster.set_hba(directive);
            assert_doubts(&cluster, &mut idle, || change(&path));
        }
    }
}

#[test]
fn without_a_worker_to_ask_an_old_connection_is_in_doubt() {
    let cluster = Cluster::start("max_worker_processes = 0\npg_scram.audit_databases = ''");
    let mut old = cluster.admin();
    cluster.set_hba(SCRAM);
    assert_eq!(old.findings("not_checked"), ["medium||pg_hba.conf", "medium||pg_ident.conf"]);
    assert_eq!(cluster.admin().findings("not_checked"), NONE);
}

#[test]
fn a_setting_that_the_auditors_own_value_hides_is_in_doubt() {
    let cluster = Cluster::start("log_statement = ddl");
    let mut db = cluster.session_with("postgres", "postgres", "-c log_statement=none");
    tick();
    cluster.configure("log_statement = none");
    let passed = "SELECT scram.report()->'passed' ? 'password_logging'";
    assert_eq!(db.value(passed), "f");
    cluster.reload();
    assert_eq!(db.value(passed), "t");
}
