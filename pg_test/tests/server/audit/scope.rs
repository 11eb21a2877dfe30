//! What the audit says about things that would otherwise pass in silence.

use pg_test::{Cluster, NONE, wait_until};
use scram_core::audit::known::SETTINGS;

#[test]
fn a_session_lingers_until_it_is_ended() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let roles = ["dropped", "expired", "locked", "sound"];
    roles.iter().for_each(|role| db.run(&format!("CREATE ROLE {role} LOGIN")));
    let _sessions = roles.map(|role| cluster.session(role));
    let oid = db.value("SELECT 'dropped'::regrole::oid");
    db.run(
        "DROP ROLE dropped; ALTER ROLE expired VALID UNTIL '2001-01-01'; ALTER ROLE locked NOLOGIN",
    );
    let expected = [&*format!("medium||dropped role {oid}"), "medium|locked|", "low|expired|"];
    assert_eq!(db.findings("lingering_session"), expected);
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'expired'").contains("pooler")
    );
    for sql in
        db.rows("SELECT substring(fix, 'SELECT.*') FROM scram.findings WHERE code ~ 'linger'")
    {
        db.run(&sql);
    }
    wait_until("they have ended", || db.findings("lingering_session").is_empty());
}

#[test]
fn a_word_list_of_another_shape_is_not_checked_and_none_of_it_is_quoted() {
    let cluster = Cluster::start("pg_scram.banned_passwords_file = 'words'");
    let mut db = cluster.admin();
    db.scram_role("r", "Winter2026", 1);
    cluster.write("data/words", "     12 Winter2026\r\n      3 Summer2026\r\n");
    let row = db.value("SELECT code, detail, fix FROM scram.audit_passwords()");
    assert!(
        row.starts_with("not_checked|") && row.contains("uniq -c") && !row.contains("2026"),
        "{row}"
    );
    cluster.write("data/words", "Winter2026\r\nSummer2026\r\n");
    assert_eq!(db.rows("SELECT code FROM scram.audit_passwords()"), ["banned_password"]);
    assert_eq!(db.notices(), NONE);
}

#[test]
fn every_setting_that_names_code_counts_as_a_way_to_the_secrets() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let names = db.rows(
        "SELECT name FROM pg_settings WHERE vartype = 'string' AND context <> 'internal' \
         AND name ~ 'librar|_command$|provider|^extension_|^hosts_file$'",
    );
    assert!(names.len() >= 10 && names.iter().all(|name| SETTINGS.contains(&&**name)), "{names:?}");
    if !cluster.can_test("GRANT ALTER SYSTEM", 15) {
        return;
    }
    for name in names {
        db.run(&format!("BEGIN; CREATE ROLE r LOGIN; GRANT ALTER SYSTEM ON PARAMETER {name} TO r"));
        assert_eq!(db.findings("reads_secrets"), ["medium|r|"], "{name}");
        db.run("ROLLBACK");
    }
}
