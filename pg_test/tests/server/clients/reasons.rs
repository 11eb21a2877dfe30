//! What `failures` says of each client, and when the audit reports guessing.

use pg_test::recording::{all_that_is_stored, carry};
use pg_test::rotation::force_rotation;
use pg_test::{Cluster, Login, NONE, Session, recorded, start_recording};

fn failure(db: &mut Session, role: &str, columns: &str) -> String {
    db.value(&format!("SELECT {columns} FROM scram.failures WHERE role_name = '{role}'"))
}

fn guess(cluster: &Cluster, role: &str, address: &str, times: u32) {
    (0..times).for_each(|_| assert!(!Login::new(role, "guess").via(address).at(cluster).is_in));
}

#[test]
fn each_failure_has_its_reason_and_says_what_to_do() {
    let (cluster, mut db) = start_recording("");
    let roles = [
        "expired",
        "nologin",
        "no_connect",
        "no_password",
        "hangup",
        "rejected",
        "no_line",
        "needs_scram",
    ];
    roles.iter().for_each(|role| db.md5_role(role, "pw"));
    db.run(
        "ALTER ROLE expired VALID UNTIL '2001-01-01'; ALTER ROLE nologin NOLOGIN; ALTER ROLE no_password PASSWORD NULL;
         ALTER ROLE no_connect CONNECTION LIMIT 0; CREATE ROLE \"all\" ROLE app, new, expired, nologin, no_connect, no_password, hangup",
    );
    cluster.set_hba("host all rejected all reject\nhost all needs_scram all scram-sha-256\nhost all +all all md5");
    for role in roles {
        let login =
            Login { password: (role != "hangup").then(|| "pw".into()), ..Login::new(role, "") };
        assert!(!login.at(&cluster).is_in);
        assert_eq!(
            db.value("SELECT role_name, reason, failures FROM scram.failures LIMIT 1"),
            format!("{role}|{role}|1")
        );
    }
    assert!(
        failure(&mut db, "needs_scram", "detail").ends_with("The client met pg_hba.conf line 3.")
    );

    assert!(cluster.logs_in("app", "pw") && cluster.logs_in("new", "pw"));
    db.run("ALTER ROLE app PASSWORD 'other'");
    guess(&cluster, "app", "127.0.0.1", 3);
    let row = failure(&mut db, "app", "database, address, transport, failures, reason, detail");
    assert!(row.starts_with("postgres|127.0.0.1|plain|3|wrong_password|"), "{row}");
    assert!(row.ends_with("password was changed after this client's last login."), "{row}");
    let finding = db.value("SELECT detail, fix FROM scram.findings WHERE code = 'login_failing'");
    assert!(
        finding.contains("from 127.0.0.1, with the reason wrong_password.|The view scram.failures"),
        "{finding}"
    );

    let twin = force_rotation(&mut db, "new");
    assert!(!cluster.logs_in("new", "pw"));
    assert!(
        failure(&mut db, "new", "detail")
            .ends_with(&format!("logs in as its twin \"{}\".", twin.name))
    );
}

#[test]
fn names_that_are_no_roles_share_a_row_and_are_not_kept() {
    let (cluster, mut db) = start_recording("");
    let standby = cluster.standby();
    for (server, name, place) in [
        (&cluster, "typo1", "127.0.0.2"),
        (&cluster, "typo2", "127.0.0.2"),
        (&standby, "typo3", "socket"),
    ] {
        assert!(!Login::new(name, "pw").via(place).to(Some(name)).at(server).is_in);
    }
    carry(&standby, &cluster);
    assert_eq!(
        db.rows("SELECT split_part(server, ':', 2), role_name IS NULL, address, failures, reason FROM scram.failures"),
        [format!("{}|t||1|unknown_role", standby.port), format!("{}|t|127.0.0.2|2|unknown_role", cluster.port)]
    );
    cluster.stop();
    assert!(!String::from_utf8_lossy(&all_that_is_stored(&cluster)).contains("typo"));
    cluster.launch("");
    assert_eq!(cluster.admin().value("SELECT sum(failures) FROM scram.failures"), "3");
}

#[test]
fn twenty_wrong_passwords_from_one_address_are_guessing_under_any_names() {
    let (cluster, mut db) = start_recording("pg_scram.client_networks = '127.1.0.0/16'");
    // These send no password.
    let silent = Login { password: None, ..Login::new("app", "").via("127.0.0.2") };
    (0..30).for_each(|_| assert!(!silent.at(&cluster).is_in));
    guess(&cluster, "postgres", "127.0.0.2", 7);
    guess(&cluster, "nobody", "127.0.0.2", 6);
    guess(&cluster, "app", "127.0.0.2", 6);
    assert_eq!(db.findings("password_guessing"), NONE);
    guess(&cluster, "app", "127.0.0.2", 1);
    assert!(
        cluster.logs_in("app", "pw") && Login::new("new", "pw").via("127.0.0.2").at(&cluster).is_in
    );
    assert_eq!(db.findings("password_guessing"), ["medium||127.0.0.2"]);
    assert!(Login::new("app", "pw").via("127.0.0.2").at(&cluster).is_in);
    assert_eq!(db.findings("password_guessing"), NONE);

    (1..=20).for_each(|host| guess(&cluster, "new", &format!("127.1.0.{host}"), 1));
    assert_eq!(db.findings("password_guessing"), ["medium||127.1.0.0/16"]);
}

#[test]
fn a_flood_of_made_up_names_evicts_no_client() {
    let (names, addresses, room) = match std::env::var_os("LONG") {
        Some(_) => (100_000, 10_000, 1000),
        None => (1500, 500, 100),
    };
    let (cluster, mut db) = start_recording(&format!("pg_scram.max_logins = {room}"));
    let place = |net: u32, host: u32| format!("127.{net}.{}.{}", host / 250, host % 250 + 1);
    let real = room - 20;
    (0..real)
        .for_each(|host| assert!(Login::new("app", "pw").via(&place(1, host)).at(&cluster).is_in));
    let shared_memory = "SELECT sum(size) FROM pg_shmem_allocations WHERE name ~ 'pg_scram'";
    let before = db.value(shared_memory);
    // Under this method the server derives no key for a name that is no role.
    cluster.set_hba("host all all 127.0.0.0/8 password");
    (0..names)
        .for_each(|name| guess(&cluster, &format!("name{name}"), &place(2, name % addresses), 1));
    assert_eq!(recorded(&mut db, "logins"), vec!["1"; real as usize]);
    assert_eq!(db.value(shared_memory), before);
    assert_eq!(db.value("SELECT count(*) BETWEEN 1 AND 20 FROM scram.failures"), "t");
    assert_eq!(
        db.value("SELECT state FROM scram.checks WHERE code = 'password_guessing'"),
        "not_checked"
    );
}
